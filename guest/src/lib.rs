//! The guest: Lua 5.4 and the `airsstack` modules, behind the interfaces in `wit/`.
//!
//! Nothing here is trusted. The host checks every grant and limit again.

mod allocator;
mod batch;
mod caught;
mod chunk;
#[cfg(feature = "command")]
mod command;
#[cfg(not(feature = "portable"))]
mod coverage;
mod failure;
#[cfg(not(feature = "portable"))]
mod image;
mod language;
mod libc;
mod libraries;
mod modules;
mod options;
mod patterns;
#[cfg(not(feature = "portable"))]
mod platform;
#[cfg(feature = "portable")]
mod portable;
mod sandbox;
mod state;
mod stop;
#[cfg_attr(feature = "portable", allow(dead_code, reason = "no images"))]
mod streams;
mod text;
mod values;
mod vm;
mod zones;

#[cfg(feature = "portable")]
use self::portable as platform;

/// Implements the exported interfaces.
struct Component;
