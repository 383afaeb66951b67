//! Runs untrusted Lua 5.4 inside WebAssembly, under a [`Policy`] that says what it may reach and
//! how much it may use.
//!
//! ```
//! use airsl_wasm::{Engine, Policy, Script};
//!
//! let engine = Engine::builder().policy(Policy::confined()).build()?;
//! let script = Script::from_source("function price(count) return count * 250 end");
//! engine.eval(&script).result?;
//!
//! let run = engine.call::<i64>("price", (4,));
//! assert!(run.usage.fuel > 0);
//! assert_eq!(run.result?, 1000);
//! # Ok::<(), airsl_wasm::Error>(())
//! ```
//!
//! An [`Engine`] is one Lua state. A [`Plugin`] is a loaded script that survives breaches, or
//! starts afresh for every call. Each call gives a [`Run`]: its result and its [`Usage`].

#[cfg(feature = "agents")]
pub mod agents;
#[cfg(feature = "events")]
pub mod events;
pub mod kv;
pub mod portable;
pub mod replay;

mod account;
mod audit;
mod builder;
mod call;
mod capabilities;
mod code_cache;
mod engine;
mod error;
mod extension;
mod host_module;
mod plugin;
mod policy;
mod profile;
mod reactor;
mod runtime;
mod sandbox;
mod script;
mod text;
mod usage;
mod value;

pub use self::account::FuelAccount;
pub use self::audit::AuditRecord;
pub use self::builder::{EngineBuilder, NoPolicy, Streams};
pub use self::call::{Arguments, Call, CancelToken, Run};
pub use self::engine::Engine;
pub use self::error::{Breach, Error, Result, ScriptError};
pub use self::extension::*;
pub use self::host_module::{HostContext, HostModule, HostResult};
pub use self::plugin::{Lifetime, Plugin};
pub use self::policy::*;
pub use self::profile::{Frame, Profile};
pub use self::runtime::{Runtime, RuntimeBuilder};
pub use self::script::Script;
pub use self::text::printable;
pub use self::usage::{Outcome, Usage};

/// The modules that every script has under its root table.
pub const MODULES: &[&str] = &[
    "json", "path", "fs", "env", "proc", "regex", "hash", "time", "glob", "stdio", "hook", "ext",
    "base64", "http", "kv",
];

/// A panic in another thread leaves these locks' data whole, so poisoning is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
