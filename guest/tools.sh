# Sourced by build.sh: installs the pinned tools on first use and says where they are.

rust_version=1.95.0
zig_version=0.16.0
binaryen_version=121

tools=${AIRSL_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/airsl-wasm-tools}
conda=$tools/conda-rust-$rust_version-binaryen-$binaryen_version
zig=$tools/zig-$zig_version/ziglang
libc=$tools/libc-$zig_version
rust_library=$conda/lib/rustlib/src/rust/library
wasm_opt=$conda/bin/wasm-opt

fail() { echo "guest/build.sh: $*" >&2; exit 1; }

[[ $(rustc --version) == "rustc $rust_version "* ]] ||
  fail "the component is pinned to Rust $rust_version; set RUSTUP_TOOLCHAIN=$rust_version"

if [ ! -e "$conda/complete" ]; then
  command -v micromamba >/dev/null || fail "micromamba is needed to install rust-src and binaryen"
  rm -rf "$conda"
  micromamba create --quiet --yes --prefix "$conda" --channel conda-forge \
    "rust-src=$rust_version" "binaryen=$binaryen_version"
  touch "$conda/complete"
fi

if [ ! -e "$zig/complete" ]; then
  python3 -m pip install --quiet --upgrade --target "$(dirname "$zig")" "ziglang==$zig_version"
  touch "$zig/complete"
fi

# Zig builds wasi-libc on demand; linking an empty file makes it do so and name the results.
if [ ! -e "$libc/complete" ]; then
  mkdir -p "$libc"
  (
    cd "$libc"
    : >empty.c
    ZIG_GLOBAL_CACHE_DIR=$libc/cache ZIG_LOCAL_CACHE_DIR=$libc/cache "$zig/zig" cc \
      -target wasm32-wasi -O2 -mexec-model=reactor -v empty.c -o empty.wasm 2>link.log
    for library in libc.a libzigc.a libcompiler_rt.a; do
      cp "$(grep -o "[^ ]*/$library" link.log | tail -n 1)" .
    done
    touch complete
  )
fi
