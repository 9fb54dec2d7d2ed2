#!/usr/bin/env bash
# Type-checks the workspace for the given Rust targets, whose standard libraries have to be installed.
# The C libraries are left out, so no cross compiler is needed.
set -euo pipefail
cd "$(dirname "$0")/.."

options=()
for target in "$@"; do
  options+=(--target "$target" --config "target.$target.git2.rustc-link-lib=[]" --config "target.$target.z.rustc-link-lib=[]")
done
cargo check --workspace --locked "${options[@]}"
