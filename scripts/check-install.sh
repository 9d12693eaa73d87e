#!/usr/bin/env bash
# Installs the current commit as a user would, into programs outside the checkout,
# and runs them. It needs the full git history and the servers that test.sh installs.
#
# By default it installs all libraries together from git, and takes other modules from
# the local cache. With the argument "cold" it installs each library alone into an empty
# cache: first from git, and then from the module zips that this has made.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

checkout=$PWD
downloads=$(go env GOMODCACHE)/cache/download
work=$(mktemp -d)
server=

cleanup() {
  [ -z "$server" ] || kill "$server"
  rm -rf "$work"
}
trap cleanup EXIT

go build -o "$work/withpostgres" ./scripts/testdata/withpostgres
git init -q --bare --initial-branch=main "$work/repo.git"
git push -q "$work/repo.git" HEAD:refs/heads/main

"${REDIS_SERVER:-redis-server}" --port 0 --unixsocket "$work/redis.sock" --dir "$work" --save '' >"$work/redis.log" &
server=$!

export GOWORK=off GOFLAGS="-modcacherw -trimpath" # so that all module caches share what is compiled
export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
export GIT_CONFIG_KEY_0="url.file://$work/repo.git.insteadOf" GIT_CONFIG_VALUE_0="https://$root"

# try NAME PROGRAM... installs what these programs of testdata import, and runs them.
# Each is named after its module.
try() (
  step "go get, $1"
  mkdir "$work/$1"
  cd "$work/$1"
  export GOMODCACHE="$work/$1-cache"
  go mod init example.com/shop
  for program in "${@:2}"; do
    cp -r "$checkout/scripts/testdata/$program" .
    module=$root/$program
    go get "${module%/delayqueue}"
  done
  go mod tidy # This adds the databases' drivers, and loads what the modules' tests import.
  for program in "${@:2}"; do
    output=$("$work/withpostgres" go run "./$program" "$work/redis.sock")
    echo "$program: $output"
    [ "$output" = "closed order 41" ]

    # Otherwise a newer root could hide that a library requires too old a one.
    [ "$program" = delayqueue ] || grep -F "$(go list -m "$root")" "$checkout/$program/go.mod"
  done
)

if [ "${1:-}" != cold ]; then
  GOPRIVATE=$root GOPROXY="file://$downloads,$(go env GOPROXY)" try together "${libraries[@]}"
  exit
fi

for program in delayqueue "${libraries[@]}"; do
  GOPRIVATE=$root try "git-$program" "$program"
  GOPROXY="file://$work/git-$program-cache/cache/download" GOSUMDB=off GOVCS='*:off' try "zip-$program" "$program"
done

step "a copy of the order service builds, after the steps that its page gives"
git archive HEAD:examples/orderservice --prefix=copy/ | tar -x -C "$work"
cd "$work/copy"
export GOPRIVATE=$root GOMODCACHE="$work/git-sqlitequeue-cache"
grep '^go mod ' "$checkout/docs/order-service.md" | bash -e
go build -o "$work/orderservice" .
