# shellcheck shell=bash
# Sourced by the other scripts. It leaves the shell at the top of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

step() { printf '\n== %s\n' "$*"; }

# in_each_module COMMAND... runs the command in the folder of each Go module.
in_each_module() {
  local file
  for file in go.mod */go.mod */*/go.mod; do
    step "$(dirname "$file"): $*"
    (cd "$(dirname "$file")" && "$@")
  done
}
