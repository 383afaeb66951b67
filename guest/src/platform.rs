//! The generated bindings. The rest of the guest reaches its host only through this module.
#![allow(unsafe_code)]

wit_bindgen::generate!({
    path: "../wit",
    world: "guest",
    // The constructors ran before the snapshot.
    disable_run_ctors_once_workaround: true,
});

pub use self::airsl::wasm::types::{Failure, IoFailure};
pub use self::airsl::wasm::{
    access, embedder, entries, files, http, image_store, kv, modules, processes, profiler, time,
    variables,
};
pub use self::exports::airsl::wasm::{extended, image, sandbox};

use crate::Component;
export!(Component);
