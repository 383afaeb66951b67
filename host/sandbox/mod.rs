//! Layer 2: one instance of the component, all that it can reach, and the accounting around it.

mod account;
mod bindings;
mod blueprint;
mod breach;
mod capabilities;
#[cfg(feature = "precompiled")]
mod carried_code;
mod code_cache;
mod codegen;
mod cost;
mod determinism;
mod gate;
mod host;
mod host_function;
#[cfg(test)]
mod hostile_guest;
mod image;
mod instance;
pub(crate) mod journal;
mod meter;
mod pool;
mod post_mortem;
mod profile;
mod request;
mod run;
mod runtime;
mod script;
mod suspended;
mod toolbox;
mod transport;

pub use self::account::{FuelAccount, FuelGauge};
pub(crate) use self::bindings::{GuestPre, wit};
pub(crate) use self::blueprint::{Blueprint, Options};
pub use self::blueprint::{OutputStream, Streams};
use self::cost::*;
pub use self::determinism::Determinism;
#[cfg(feature = "mcp")]
pub(crate) use self::gate::secrets::echo;
pub(crate) use self::gate::{Additions, Fault, Gate};
use self::host::{Host, linker};
pub(crate) use self::host_function::{
    HostBody, HostFunction, is_calling_any_host, is_calling_host,
};
pub use self::host_function::{HostContext, HostResult};
use self::image::{Image, Memory};
pub(crate) use self::instance::{Checkpoint, Instance, Pristine};
pub(crate) use self::meter::Stop;
pub(crate) use self::pool::Occupant;
pub use self::profile::Profile;
pub(crate) use self::request::{Task, check_event_name, options, policy_options, settings};
pub(crate) use self::run::CallSettings;
pub use self::run::Run;
pub use self::runtime::{Runtime, RuntimeBuilder};
pub(crate) use self::script::ROCKS;
pub use self::script::Script;
pub(crate) use self::suspended::Suspended;
pub use self::toolbox::{ToolCall, Toolbox};
