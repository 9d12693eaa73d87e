#!/usr/bin/env bash
# The checks that are too slow for every change. Run them before a release, after .ci/run.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

step "the in-process queue against its model"
go test ./internal/tests/model -steps 2000000 -timeout 0

for store in redisqueue sqlitequeue pgqueue; do
  step "$store: 200 faults in random order"
  go test -C "$store" -timeout 30m -run RandomOrder . -faults 200
done

step "pgqueue through PgBouncer in transaction mode"
PGBOUNCER=pgbouncer go test -C pgqueue -count=1 -parallel 6 .

# The standard library changes between versions, and users build without go.work.
for toolchain in go1.25.10 go1.27.3; do
  for module in . "${libraries[@]}"; do
    step "$module on $toolchain"
    GOWORK=off GOTOOLCHAIN=$toolchain go test -C "$module" -p 2 -parallel 6 ./...
  done
done

step "the benchmarks' own code, with the race detector"
go test -C benchmarks -race '-gcflags=modernc.org/...=-race=false -d=checkptr=0' -p 1 ./...

scripts/check-install.sh cold
