//! Layer 0: what every other layer speaks in, and what is particular to an operating system.

pub(crate) mod address_space;
pub(crate) mod advice;
mod audit;
mod cancel;
pub(crate) mod children;
mod error;
pub(crate) mod error_report;
mod failure;
mod frame;
mod limits;
pub(crate) mod linux;
pub(crate) mod paths;
mod policy_error;
pub(crate) mod reactor;
pub(crate) mod text;
pub(crate) mod tls;
mod usage;
pub(crate) mod value;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::audit::AuditRecord;
pub(crate) use self::audit::AuditSink;
pub use self::cancel::CancelToken;
pub use self::error::{Error, Result};
pub use self::error_report::ErrorReport;
pub use self::failure::{Breach, Refusal, ScriptError};
pub use self::frame::Frame;
pub(crate) use self::frame::split_position;
pub use self::limits::ResourceLimits;
pub(crate) use self::policy_error::suggestion;
pub use self::policy_error::{Excess, Origin, PolicyError};
pub use self::usage::{Outcome, Usage};
pub use self::value::{Value, Values, Variadic};

/// A panic in another thread leaves these locks' data whole, so poisoning is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
