#!/usr/bin/env bash
# Checks the formatting, the go.mod files, vet and the linters in every module,
# and that the docs quote real code.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

golangci_version=v2.15.0

step gofmt
unformatted=$(gofmt -l .)
[ -z "$unformatted" ] || { printf 'Run gofmt -w on:\n%s\n' "$unformatted" >&2; exit 1; }

in_each_module go mod tidy -diff
in_each_module go vet ./...

tools="${XDG_CACHE_HOME:-$HOME/.cache}/delayqueue/golangci-lint-$golangci_version-$(go env GOVERSION)"
if [ ! -x "$tools/golangci-lint" ]; then
  step "installing golangci-lint $golangci_version"
  GOBIN=$tools go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$golangci_version"
fi
PATH="$tools:$PATH" in_each_module golangci-lint run

step docs
go run ./internal/doccheck
