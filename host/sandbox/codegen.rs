//! The settings that decide what native code the component becomes. `build.rs` uses them too.

use wasmtime::Config;

pub(super) fn config() -> Config {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        // Users see Lua tracebacks, never wasm ones.
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    config
}
