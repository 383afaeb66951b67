//! `platform` for hosts that offer only WASI: the same names and signatures, served in the guest.

mod absent;
#[cfg(not(feature = "command"))]
mod bulk;
pub mod files;
pub mod modules;
pub mod time;
pub mod variables;

#[cfg(feature = "command")]
pub use self::absent::embedder;
pub use self::absent::{access, http, kv, output, processes, profiler, signing, tools};
use self::bindings::airsl::host as wit;
pub use self::bindings::airsl::host::types::{Failure, IoFailure};
pub use self::bindings::exports::airsl::wasm::{extended, sandbox};
#[cfg(not(feature = "command"))]
pub use self::bulk::embedder;
pub use self::files::entries;
use crate::vm::vm;

#[allow(unsafe_code)]
mod bindings {
    // The further imports lend their types. Nothing calls them, so the component leaves them out.
    wit_bindgen::generate!({
        path: ["../wit", "../wit/host"],
        inline: "
            package airsl:build;
            world typed {
                include airsl:wasm/portable@0.1.0;
                import airsl:host/files;
                import airsl:host/entries;
                import airsl:host/access;
                import airsl:host/processes;
                import airsl:host/time;
                import airsl:host/http;
                import airsl:host/signing;
            }
        ",
        world: "airsl:build/typed",
        disable_run_ctors_once_workaround: true,
        generate_all,
        // Without this the world's exports are promised even where `export!` is not used.
        pub_export_macro: true,
    });

    #[cfg(not(feature = "command"))]
    use crate::Component;
    #[cfg(not(feature = "command"))]
    export!(Component);
}

/// Ends the instance if its memory may not grow to `size`.
///
/// The Lua ceiling does not count what Rust code holds, and the host may have no limiter. This is
/// called from inside the allocator, so it must not allocate.
pub fn bound_memory(size: u64) {
    if size > 3 * vm().heap_limit.get() as u64 + (64 << 20) {
        #[cfg(feature = "command")]
        crate::command::report_memory_bound();
        wasip2::cli::exit::exit(Err(()));
    }
}
