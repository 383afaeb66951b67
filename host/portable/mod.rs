//! The sandbox for other wasm hosts.
//!
//! There the host's WASI context takes the place of a policy's grants, and only the language
//! surface, the instruction limit and the memory limit travel with the component.

mod data;
mod pack;

pub use self::pack::Pack;

/// The component that exports `airsl:wasm/sandbox`, `extended` and `bulk`, and imports only WASI 0.2 and
/// `airsl:wasm/embedder`.
pub static COMPONENT: &[u8] = include_bytes!("../component/portable.wasm");

/// The WIT package of [`COMPONENT`], as the names and contents of its files.
pub static WIT: &[(&str, &str)] = &[
    ("extended.wit", include_str!("../../wit/extended.wit")),
    ("portable.wit", include_str!("../../wit/portable.wit")),
    ("sandbox.wit", include_str!("../../wit/sandbox.wit")),
];
