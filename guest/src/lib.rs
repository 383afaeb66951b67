//! The guest: Lua 5.4 and the `airsstack` modules, behind the interfaces in `wit/`.
//!
//! Nothing here is trusted. The host checks every grant and limit again.

mod allocator;
mod chunk;
mod failure;
mod image;
mod libc;
mod modules;
mod patterns;
mod platform;
mod require;
mod sandbox;
mod state;
mod stop;
mod streams;
mod values;
mod vm;
mod zones;

/// Implements the exported interfaces.
struct Component;
