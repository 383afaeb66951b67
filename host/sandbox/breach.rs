//! The words for a run that the sandbox stopped.

use super::meter::{Meter, Stop};
use crate::{Breach, Error};

pub(super) struct Stopped<'a> {
    pub script: &'a str,
    pub meter: &'a Meter,
    pub traceback: String,
    pub has_manifest: bool,
}

impl Stopped<'_> {
    pub fn by_instructions(self) -> Error {
        let limit = self.meter.limits.instructions().unwrap_or_default();
        Error::InstructionLimit(self.exceeded(
            &format!("instruction limit of {limit}"),
            "instruction-limit",
            "instructions",
        ))
    }

    pub fn by(self, stop: Stop) -> Error {
        let limits = self.meter.limits;
        let bytes = |kind, limit: Option<u64>| {
            format!("{kind} limit of {} bytes", limit.unwrap_or(4 << 30))
        };
        match stop {
            Stop::Fuel if self.meter.account_is_empty() => {
                Error::AccountEmpty(self.breach("emptied its fuel account"))
            }
            Stop::Fuel => {
                let limit = format!("fuel limit of {}", limits.fuel().unwrap_or_default());
                Error::FuelLimit(self.exceeded(&limit, "fuel", "fuel"))
            }
            Stop::Memory => Error::MemoryLimit(self.exceeded(
                &bytes("memory", limits.memory()),
                "memory-limit",
                "memory",
            )),
            Stop::Timeout => {
                let limit = format!(
                    "time limit of {}",
                    humantime::format_duration(limits.timeout().unwrap_or_default())
                );
                Error::Timeout(self.exceeded(&limit, "timeout", "timeout"))
            }
            Stop::Output => Error::OutputLimit(self.exceeded(
                &bytes("output", limits.output()),
                "output-limit",
                "output",
            )),
            Stop::Disk => {
                Error::DiskLimit(self.exceeded(&bytes("disk", limits.disk()), "disk-limit", "disk"))
            }
            Stop::Cancelled => Error::Cancelled(self.breach("was cancelled")),
            Stop::Broken(reason) => Error::Sandbox(reason),
        }
    }

    fn exceeded(self, limit: &str, flag: &str, key: &str) -> Breach {
        let manifest = if self.has_manifest {
            "; extension.toml may set a lower one"
        } else {
            ""
        };
        self.breach(&format!(
            "exceeded its {limit} (raise it with --{flag}, or limits.{key} in a policy){manifest}"
        ))
    }

    fn breach(self, what: &str) -> Breach {
        Breach {
            message: format!("script `{}` {what}", self.script),
            traceback: self.traceback,
        }
    }
}
