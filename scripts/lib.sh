# shellcheck shell=bash
# Sourced by the other scripts. It leaves the shell at the top of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

step() { printf '\n== %s\n' "$*"; }

# modernc is SQLite itself, translated to Go. The race detector would slow it many times over.
unchecked='-gcflags=modernc.org/...=-race=false -d=checkptr=0'

# modules prints the folder of each Go module.
modules() {
  local file
  for file in go.mod */go.mod */*/go.mod; do dirname "$file"; done
}

# in_each_module COMMAND... runs the command in each of them.
in_each_module() {
  local folder
  for folder in $(modules); do
    step "$folder: $*"
    (cd "$folder" && "$@")
  done
}

# use_tool PACKAGE VERSION puts a Go program on the PATH, and installs it first if need be.
use_tool() {
  local name=${1##*/} folder
  folder="${XDG_CACHE_HOME:-$HOME/.cache}/delayqueue/$name-$2-$(go env GOVERSION)"
  if [ ! -x "$folder/$name" ]; then
    step "installing $name $2"
    GOBIN=$folder go install "$1@$2"
  fi
  PATH="$folder:$PATH"
}

# The last release. Programs that were written against it must keep working.
released=bc7cb03

# extract_released FOLDER [PATH...] copies the release, or these paths of it, from git.
extract_released() {
  mkdir -p "$1"
  git archive "$released" "${@:2}" | tar -x -C "$1"
}
