#!/usr/bin/env bash
# Checks the formatting, the go.mod files, vet and the linters in every module,
# and that the docs quote real code.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

step gofmt
unformatted=$(gofmt -l .)
[ -z "$unformatted" ] || { printf 'Run gofmt -w on:\n%s\n' "$unformatted" >&2; exit 1; }

in_each_module go mod tidy -diff

step vet
go vet work

use_tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint v2.15.0
in_each_module golangci-lint run

step docs
go run ./internal/tests/doccheck
