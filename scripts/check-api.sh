#!/usr/bin/env bash
# Fails if a library's API is incompatible with the last release, apart from the
# changes that intended-breaks.txt lists. It needs the full git history.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

use_tool golang.org/x/exp/cmd/apidiff v0.0.0-20261211212107-2c960c75c82f

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive --prefix=released/ "$released" | tar -x -C "$work"

step "the API against $released"
export GOFLAGS="${GOFLAGS:-} -trimpath" # so that the build cache knows the release in any folder
for package in . durable dashboard "${libraries[@]}"; do
  (cd "$work/released/$package" && apidiff -w "$work/api" .)
  (cd "$package" && apidiff -incompatible "$work/api" .) | sed "s|^-|$package:|"
done >"$work/breaks"
sed '/^#/d' scripts/intended-breaks.txt | diff - "$work/breaks"
