#!/usr/bin/env bash
# Rebuilds the committed components from pinned tools.
#
#   guest/build.sh [NAME...]           write host/component/NAME.wasm; all of them by default
#   guest/build.sh --check [NAME...]   lint the guest, test its linker, and fail if a committed component is stale
set -euo pipefail

# Each but `guest` is also the cargo feature that builds it.
all_components=(guest portable command)

check=false
if [ "${1:-}" = --check ]; then
  check=true
  shift
fi
if [ $# -eq 0 ]; then set -- "${all_components[@]}"; fi
for name; do
  if [[ " ${all_components[*]} " != *" $name "* ]]; then
    echo "guest/build.sh: no component \`$name\`; there are: ${all_components[*]}" >&2
    exit 2
  fi
done

cd "$(dirname "$0")"
guest=$(pwd -P)
out=$guest/target/wasm
committed=$guest/../host/component
mkdir -p "$out" "$committed"

source ./tools.sh

crate_directory() {
  cargo metadata --locked --format-version 1 | python3 -c '
import json, os, sys
packages = json.load(sys.stdin)["packages"]
print(next(os.path.dirname(p["manifest_path"]) for p in packages if p["name"] == sys.argv[1]))' "$1"
}
lua_crate=$(crate_directory lua-src)

features=(bulk-memory simd128 nontrapping-fptoint sign-ext)

compile_lua() {
  rm -rf "$out/lua"
  cp -r "$lua_crate/lua-5.4.9" "$out/lua"
  patch --quiet --directory "$out/lua" -p1 <lua/lua.patch
  for unit in lua unwind; do
    # Without the jump-table density, each test for integer-or-float becomes an indirect jump.
    # With hoisting, the interpreter's cases would share one instruction fetch again.
    "$zig/zig" clang --target=wasm32-wasip1 -O3 -DNDEBUG -nostdinc "${features[@]/#/-m}" \
      -isystem "$zig/lib/include" \
      -isystem "$zig/lib/libc/include/wasm-wasi-musl" \
      -isystem "$zig/lib/libc/include/generic-musl" \
      -D_GNU_SOURCE -D_WASI_EMULATED_SIGNAL -D_WASI_EMULATED_PROCESS_CLOCKS \
      -mllvm -jump-table-density=40 -mllvm -simplifycfg-hoist-common=false \
      -Wall -Werror -Wno-unused-function \
      -I lua -I "$out/lua" -c "lua/$unit.c" -o "$out/$unit.o"
  done
}

# Cargo for the wasm target, with the standard library built from source.
wasm_cargo() {
  local flags=(
    -Cpanic=abort
    "-Ctarget-feature=$(IFS=,; echo "${features[*]/#/+}")"
    -Clink-self-contained=no -Clinker=rust-lld -L "$libc"
    "--remap-path-prefix=$(dirname "$lua_crate")=crates"
    "--remap-path-prefix=$rust_library=library"
    "--remap-path-prefix=$guest=guest"
  )
  RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$rust_library AIRSL_LUA_OBJECTS=$out \
    CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f'; echo "${flags[*]}") \
    cargo "$1" --locked --release --package airsl-guest --target wasm32-wasip1 \
    -Zbuild-std=std,panic_abort "${@:2}"
}

linker() { cargo run --quiet --locked --package airsl-linker -- "$@"; }

feature_of() { [ "$1" = guest ] || echo "$1"; }

# build_component NAME writes $out/NAME.wasm.
build_component() {
  local module=$out/$1.core.wasm
  wasm_cargo build --features "$(feature_of "$1")"
  linker unwind target/wasm32-wasip1/release/airsl_guest.wasm "$module"
  # Left to itself, wasm-opt would move the interpreter's slow paths back into its loop.
  # AIRSL_KEEP_NAMES=1 keeps function names, for a native profiler.
  "$wasm_opt" -O2 --one-caller-inline-max-function-size 10 \
    ${AIRSL_KEEP_NAMES:+-g} --strip-producers --strip-target-features \
    --enable-bulk-memory --enable-simd --enable-nontrapping-float-to-int --enable-sign-ext \
    "$module" -o "$module"
  # Other hosts and `pack` get the layout that every tool expects.
  local step=component
  if [ "$1" = guest ]; then step=quick-component; fi
  linker $step "$module" "$out/$1.wasm"
}

compile_lua
if $check; then
  cargo fmt --all --check
  cargo clippy --locked --package airsl-linker --all-targets -- -D warnings
  cargo test --locked --package airsl-linker
fi
for name; do
  build_component "$name"
  if $check; then
    wasm_cargo clippy --features "$(feature_of "$name")" -- -D warnings
    cmp "$out/$name.wasm" "$committed/$name.wasm" ||
      fail "host/component/$name.wasm is stale: run guest/build.sh"
  else
    cp "$out/$name.wasm" "$committed/"
  fi
done
