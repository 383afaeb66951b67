//! Links the Lua objects that build.sh compiled.

fn main() {
    println!("cargo::rerun-if-env-changed=AIRSL_LUA_OBJECTS");
    let objects = std::env::var("AIRSL_LUA_OBJECTS").expect("build the guest with guest/build.sh");
    for object in ["lua.o", "unwind.o"] {
        println!("cargo::rerun-if-changed={objects}/{object}");
        println!("cargo::rustc-link-arg={objects}/{object}");
    }
    for argument in ["-lzigc", "-lcompiler_rt", "--export=__wasm_call_ctors"] {
        println!("cargo::rustc-link-arg={argument}");
    }
}
