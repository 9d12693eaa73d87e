# shellcheck shell=bash
# Sourced by the other scripts. It leaves the shell at the top of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

root=$(GOWORK=off go list -m)

# The modules that users import, beside the root.
libraries=(redisqueue sqlitequeue pgqueue otelqueue)

# The last release. Programs that were written against it must keep working.
released=734350a

step() { printf '\n== %s\n' "$*"; }

# modules prints the folder of each module in go.work.
modules() { go list -m -f '{{.Dir}}'; }

# in_each_module COMMAND... runs the command in the folder of each module.
in_each_module() {
  local folder
  modules | while read -r folder; do
    step "${folder##*/}: $*"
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

# has PROGRAM also looks where Debian keeps PostgreSQL's programs, as the tests do.
has() { command -v "$1" >/dev/null || compgen -G "/usr/lib/postgresql/*/bin/$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need PROGRAM DEBIAN_PACKAGES OTHER_PACKAGE installs a program that is missing.
need() {
  has "$1" && return
  echo "The tests need $1, which is missing. Installing it with the system's package manager."
  if has apt-get; then
    as_root apt-get update
    # shellcheck disable=SC2086 # a list of packages
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $2
  elif has dnf; then
    as_root dnf install -y "$3"
  elif has brew; then
    brew install "${3%-server}"
  fi
  has "$1" || { echo "Could not install $1. Put it on the PATH and try again." >&2; exit 1; }
}
