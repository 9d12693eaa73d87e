#!/usr/bin/env bash
# Tests every module, and the libraries and examples with the race detector. Arguments go to `go test`.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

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

need "${REDIS_SERVER:-redis-server}" redis-server redis
need "${POSTGRES_BIN:+$POSTGRES_BIN/}postgres" postgresql postgresql-server
has google-chrome || need chromium chromium chromium
need "$(go env CC)" "gcc libc6-dev" gcc # for the race detector

# test_module FOLDER ARGUMENTS... prints its output in one piece, as modules run side by side.
test_module() {
  local flags=(-race "$unchecked") output status=0
  # These two run no library code that the others do not. .ci/run checks the benchmarks for races.
  case $1 in benchmarks | sqlitequeue/drivertest) flags[0]=-race=false ;; esac
  # One package at a time, as several start real servers and processes.
  output=$(go test -C "$1" "${flags[@]}" -p 1 -timeout 20m "${@:2}" ./... 2>&1) || status=1
  step "$1"$'\n'"$output"
  return $status
}
export -f test_module step
export unchecked GORACE=atexit_sleep_ms=0 # or each process would wait a second as it ends

echo "Testing three modules at a time. On two cores that takes about ten minutes."
modules | xargs -P 3 -I {} bash -c 'test_module "$@"' - {} "$@"
