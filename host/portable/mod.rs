//! The sandbox for other wasm hosts.
