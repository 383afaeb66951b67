//! The words for a run that the sandbox stopped.

use super::host::memory_cap;
use super::meter::{Meter, Stop};
use crate::base::{Breach, Error};
use crate::policy::parts::Limit;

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
            Limit::Instructions,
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
                Error::FuelLimit(self.exceeded(&limit, Limit::Fuel))
            }
            Stop::Memory => {
                Error::MemoryLimit(self.exceeded(&bytes("memory", limits.memory()), Limit::Memory))
            }
            Stop::GuestMemory => {
                let limit = format!(
                    "{} outside its Lua values: with the gaps between them and what modules hold, \
                     the sandbox may take {} bytes",
                    bytes("memory", limits.memory()),
                    memory_cap(limits.memory()),
                );
                Error::MemoryLimit(self.exceeded(&limit, Limit::Memory))
            }
            Stop::Timeout => {
                let limit = format!(
                    "time limit of {}",
                    humantime::format_duration(limits.timeout().unwrap_or_default())
                );
                Error::Timeout(self.exceeded(&limit, Limit::Timeout))
            }
            Stop::Output => {
                Error::OutputLimit(self.exceeded(&bytes("output", limits.output()), Limit::Output))
            }
            Stop::Disk => {
                Error::DiskLimit(self.exceeded(&bytes("disk", limits.disk()), Limit::Disk))
            }
            Stop::Cancelled => Error::Cancelled(self.breach("was cancelled")),
            Stop::Broken(reason) => Error::Sandbox(reason),
        }
    }

    fn exceeded(self, described: &str, limit: Limit) -> Breach {
        let has_manifest = self.has_manifest;
        self.breach(&format!("exceeded its {described}"))
            .of_limit(limit.key(), has_manifest)
    }

    fn breach(self, what: &str) -> Breach {
        Breach::new(format!("script `{}` {what}", self.script), self.traceback)
    }
}
