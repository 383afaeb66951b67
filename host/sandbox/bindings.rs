//! The host's side of `wit/`, generated.

wasmtime::component::bindgen!({
    path: ["wit", "wit/host"],
    world: "airsl:host/guest",
    imports: {
        "airsl:host/profiler": trappable,
        "airsl:host/output.room": trappable,
        default: async | trappable,
    },
    exports: { default: async },
    trappable_error_type: { "airsl:host/types.failure" => crate::sandbox::Fault },
});

/// The interfaces, under short names.
pub(crate) mod wit {
    pub(crate) use super::airsl::host::*;
    pub(crate) use super::airsl::wasm::embedder;
    pub(crate) use super::exports::airsl::wasm::{extended, sandbox};
}
