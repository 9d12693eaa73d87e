#!/usr/bin/env bash
# Fails if the exported API of a library is incompatible with the last release.
# It needs the full git history.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

use_tool golang.org/x/exp/cmd/apidiff v0.0.0-20261211212107-2c960c75c82f

root=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
extract_released "$work/released"

# changes OLD [NEW] prints what the package in the folder NEW of the checkout
# breaks of the package in the folder OLD of the release. By default NEW is OLD.
changes() {
  (cd "$work/released/$1" && apidiff -w "$work/api" .)
  (cd "${2:-$1}" && apidiff -allow-internal -incompatible "$work/api" .)
}

# without GREP_ARGUMENTS... drops the matching lines. Unlike grep, it succeeds if none is left.
without() { grep -v "$@" || [ $? = 1 ]; }

# apidiff calls it a change when a type becomes an alias of one in another package.
aliases="\
- Codec: changed from Codec[T any] to $root/durable.Codec[T]
- DeadLetter: changed from DeadLetter[T any] to $root/durable.DeadLetter[T]
- Options.Codec: changed from Codec[T] to $root/durable.Codec[T]"

# breaks FOLDER prints the incompatible changes of one released package.
breaks() {
  if [ "$1" = redisqueue ]; then
    changes redisqueue | without -Fxe "$aliases"
    # The aliases are harmless only while durable's types match the released ones.
    changes redisqueue durable | sed -En '/^- (\(\*)?(Codec|DeadLetter)\b/p'
  else
    changes "$1"
  fi
}

# The stores import the internal packages, and Go may pair one with a newer root.
for package in . durable dashboard internal/rules internal/store redisqueue sqlitequeue pgqueue otelqueue; do
  [ -d "$work/released/$package" ] || continue # it is newer than the release
  step "the API of $package against $released"
  # apidiff exits with 0 whatever it finds, so its output decides.
  breaks "$package" | tee -a "$work/breaks"
done
[ ! -s "$work/breaks" ] || { echo "The changes above break programs written against $released." >&2; exit 1; }
