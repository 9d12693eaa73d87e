#!/usr/bin/env bash
# Has every module require its siblings at the current commit, and commits that.
#
# In the checkout, go.work makes each module use the others as they are. Users' builds
# follow the go.mod files instead. So run this before main is pushed, if a module needs
# something new from another.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

[ -z "$(git status --porcelain)" ] || { echo "Commit your changes first." >&2; exit 1; }
version=v0.0.0-$(TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=%cd-%h)

raise() {
  local sibling
  for sibling in $(sed -En "s|^[[:space:]]+(${root}[^ ]*) v.*|\1|p" go.mod); do
    go mod edit -require "$sibling@$version"
  done
}
in_each_module raise
git commit -am "Require the modules at ${version##*-}"
