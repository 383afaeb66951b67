//! The generated bindings. The rest of the guest reaches its host only through this module.
#![allow(unsafe_code)]

wit_bindgen::generate!({
    path: ["../wit", "../wit/host"],
    world: "airsl:host/guest",
    generate_all,
    // The constructors ran before the snapshot.
    disable_run_ctors_once_workaround: true,
});

pub use self::airsl::host::types::{Failure, IoFailure};
pub use self::airsl::host::{
    access, digests, entries, files, http, image_store, kv, modules, output, processes, profiler,
    signing, time, tools, variables,
};
pub use self::airsl::wasm::embedder;
pub use self::exports::airsl::host::image;
pub use self::exports::airsl::wasm::{extended, sandbox};

use crate::Component;
export!(Component);
