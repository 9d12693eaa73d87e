#!/usr/bin/env bash
# Tests every module, nearly all with the race detector. Arguments go to `go test`.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

need "${REDIS_SERVER:-redis-server}" redis-server redis
need "${POSTGRES_BIN:+$POSTGRES_BIN/}postgres" postgresql postgresql-server
PATH=$PATH:/usr/sbin need pgbouncer pgbouncer pgbouncer
has google-chrome || need chromium chromium chromium
need "$(go env CC)" "gcc libc6-dev" gcc # for the race detector

# Many tests only wait for a server or a lease, so more run at once than there are cores.
flags=(-p 3 -parallel 6 -timeout 20m "$@")

# These run no library code that the others do not, and would take long under the race detector.
slow="$root/(benchmarks|integration/sqlite)"
all=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' work)

# The package modernc is SQLite itself, translated to Go. Checking it too would slow it many times over.
export GORACE=atexit_sleep_ms=0 # or each process would wait a second as it ends
grep -Ev "^$slow" <<<"$all" | xargs go test -race '-gcflags=modernc.org/...=-race=false -d=checkptr=0' "${flags[@]}"
grep -E "^$slow" <<<"$all" | xargs go test "${flags[@]}"
