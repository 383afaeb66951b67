//! From the sandbox's errors to the bus's, in words for a handler's author.

use super::{CANCELLED, DENIED, bad_result};
use crate::Outcome;
use crate::events::error::internal;
use crate::events::{Error, ErrorKind};

/// The name that the driver is loaded under.
const DRIVER: &str = "(events)";

/// Where a handler's limits were set, which is where a breach should send its reader.
#[derive(Clone, Copy)]
pub enum LimitSource {
    Policy,
    /// The time limit is `timeout.event_ms`, and the rest are the policy's.
    AgentFile,
    ShadowLoad,
}

pub fn translate(
    error: crate::Error,
    source: LimitSource,
    raised: impl FnOnce(String) -> Error,
) -> Error {
    let error = error.without_script(DRIVER);
    let (kind, code) = match error.outcome() {
        Outcome::Timeout => (ErrorKind::Timeout, "lua_timeout"),
        Outcome::Instructions | Outcome::Fuel => {
            (ErrorKind::Timeout, "lua_instruction_budget_exceeded")
        }
        Outcome::Memory => (ErrorKind::Timeout, "lua_memory_limit_exceeded"),
        Outcome::Output => (ErrorKind::Timeout, "lua_output_limit_exceeded"),
        Outcome::Disk => (ErrorKind::Timeout, "lua_disk_limit_exceeded"),
        Outcome::Cancelled => (ErrorKind::Conflict, CANCELLED),
        _ => {
            return match error {
                crate::Error::Runtime(error) => raised(error.message),
                crate::Error::Denied(error) => {
                    let lacking = error.refusal().and_then(|refusal| refusal.grant);
                    raised(error.message).with_context(DENIED, lacking.unwrap_or("outright"))
                }
                crate::Error::Conversion(message) => bad_result(message),
                other => internal(other),
            };
        }
    };
    kind.because(describe_breach(&error, source))
        .with_code(code)
}

fn describe_breach(error: &crate::Error, source: LimitSource) -> String {
    let advice = match (source, error.outcome()) {
        (LimitSource::AgentFile, Outcome::Timeout) => {
            Some("raise timeout.event_ms in its agent.yaml")
        }
        (LimitSource::ShadowLoad, _) => Some("a shadow load's limits are fixed"),
        _ => None,
    };
    error
        .breach()
        .map_or_else(|| error.to_string(), |breach| breach.headline(advice))
}
