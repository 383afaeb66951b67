//! The host's implementation of each imported interface. Each call enters through `Gate::call`,
//! and reaches the outside only with a permit from the gate.

mod access;
pub(super) mod batches;
mod descriptor;
mod digests;
mod embedder;
pub(super) mod files;
mod http;
mod kv;
mod modules;
pub(super) mod processes;
mod profiler;
mod signing;
pub(super) mod streams;
mod time;
mod tools;
mod variables;
pub(super) mod wasi;
