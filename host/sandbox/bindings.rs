//! The host's side of `wit/`, generated.

wasmtime::component::bindgen!({
    path: "wit",
    world: "guest",
    imports: {
        "airsl:wasm/profiler": trappable,
        default: async | trappable,
    },
    exports: { default: async },
    trappable_error_type: { "airsl:wasm/types.failure" => crate::sandbox::Fault },
});

/// The interfaces, under short names.
pub(crate) mod wit {
    pub(crate) use super::airsl::wasm::*;
    pub(crate) use super::exports::airsl::wasm::{extended, sandbox};
}
