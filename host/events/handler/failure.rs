//! From the sandbox's errors to the bus's, in words for a handler's author.

use super::{CANCELLED, bad_result};
use crate::Outcome;
use crate::events::error::internal;
use crate::events::{Error, ErrorKind};

/// What a position in the driver starts with.
const DRIVER: &str = "(events):";
/// Where the sandbox starts to say which flag and policy key raise a limit.
const POLICY_ADVICE: &str = " (raise it with ";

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
    let (kind, code) = match error.outcome() {
        Outcome::Timeout => (ErrorKind::Timeout, "lua_timeout"),
        Outcome::Instructions | Outcome::Fuel => {
            (ErrorKind::Timeout, "lua_instruction_budget_exceeded")
        }
        Outcome::Memory => (ErrorKind::Timeout, "lua_memory_limit_exceeded"),
        Outcome::Output => (ErrorKind::Timeout, "lua_output_limit_exceeded"),
        Outcome::Cancelled => (ErrorKind::Conflict, CANCELLED),
        _ => {
            return match error {
                crate::Error::Runtime(error) | crate::Error::Denied(error) => {
                    raised(without_driver_position(&error.message).into())
                }
                crate::Error::Conversion(message) => bad_result(message),
                other => internal(other),
            };
        }
    };
    kind.because(describe_breach(&error, source))
        .with_code(code)
}

fn without_driver_position(message: &str) -> &str {
    let positioned = message
        .strip_prefix(DRIVER)
        .and_then(|rest| rest.split_once(": "));
    positioned.map_or(message, |(_, rest)| rest)
}

fn describe_breach(error: &crate::Error, source: LimitSource) -> String {
    let text = error.to_string();
    let line = without_driver_position(text.lines().next().unwrap_or_default());
    let advice = match (source, error.outcome()) {
        (LimitSource::AgentFile, Outcome::Timeout) => "raise timeout.event_ms in its agent.yaml",
        (LimitSource::ShadowLoad, _) => "a shadow load's limits are fixed",
        _ => return line.into(),
    };
    match line.rsplit_once(POLICY_ADVICE) {
        Some((breach, _)) => format!("{breach} ({advice})"),
        None => line.into(),
    }
}
