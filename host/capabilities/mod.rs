//! The host's implementation of each imported interface. Every call passes the gate.

mod descriptor;
mod embedder;
pub(crate) mod files;
mod http;
mod kv;
mod modules;
pub(crate) mod processes;
mod profiler;
pub(crate) mod streams;
mod time;
mod variables;
pub(crate) mod wasi;
