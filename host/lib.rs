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

// From the lowest layer up. `docs/architecture.md` says what each holds and may import.
mod base;

mod policy;
mod store;

mod sandbox;

mod engine;

mod extension;
#[cfg(any(feature = "worker", feature = "service", feature = "mcp"))]
mod hosting;
mod plumbing;
pub mod portable;
pub mod replay;

#[cfg(feature = "agents")]
pub mod agents;
#[cfg(feature = "events")]
pub mod events;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "service")]
pub mod service;
#[cfg(feature = "worker")]
pub mod worker;

pub use self::base::advice::name_flags;
pub use self::base::children::kill_children;
#[doc(hidden)]
pub use self::base::linux::is_signal_ignored;
pub use self::base::reactor::run_with_tokio;
pub use self::base::text::printable;
pub use self::base::{
    AuditRecord, Breach, CancelToken, Error, ErrorReport, Excess, Frame, Origin, Outcome,
    PolicyError, Refusal, ResourceLimits, Result, ScriptError, Usage, Value, Values, Variadic,
};
pub use self::engine::{
    Arguments, Call, Engine, EngineBuilder, HostModule, LUA_ANNOTATIONS, Lifetime, MODULES,
    NoPolicy, Plugin,
};
pub use self::extension::{
    Approver, Ceiling, DenyAll, Extension, ExtensionError, ExtensionHost, Load, LoadReport,
    Manifest, ManifestApprover, Negotiation, Requested, Verdict,
};
pub use self::policy::{
    Access, Attempt, ChildEnvironment, GrantSet, HostPattern, KvGrant, LanguageSurface,
    LoadedPolicy, LuaFeature, Policy, PolicyLearner, PolicyLoader, PolicyReview, PolicyWarning,
    SecretHeader, SecretSource, ServiceLimits, Setting, TenantDirectory, ToolPattern, units,
};
pub use self::sandbox::{
    FuelAccount, FuelGauge, HostContext, HostResult, OutputStream, Profile, Run, Runtime,
    RuntimeBuilder, Script, Streams, ToolCall, Toolbox,
};
pub use self::store::kv;

/// The version of this crate.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The Rust programs in the manual, which run as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../docs/extensions.md")]
    struct Extensions;
    #[doc = include_str!("../docs/policies.md")]
    struct Policies;
    #[doc = include_str!("../docs/reproducible-runs.md")]
    struct ReproducibleRuns;
    #[cfg(feature = "events")]
    #[doc = include_str!("../docs/events.md")]
    struct Events;
    #[cfg(feature = "agents")]
    #[doc = include_str!("../docs/agents.md")]
    struct Agents;
}
