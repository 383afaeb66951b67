//! What a run used.

use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::ResourceLimits;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It finished, or exited with code 0.
    Ok,
    /// It failed without reaching a limit.
    Error,
    /// It reached the instruction limit.
    Instructions,
    /// It reached the fuel limit, or emptied its account.
    Fuel,
    /// It reached the memory limit.
    Memory,
    /// It reached the time limit.
    Timeout,
    /// It reached the output limit.
    Output,
    /// It reached the disk limit.
    Disk,
    /// It was cancelled.
    Cancelled,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Instructions => "instructions",
            Self::Fuel => "fuel",
            Self::Memory => "memory",
            Self::Timeout => "timeout",
            Self::Output => "output",
            Self::Disk => "disk",
            Self::Cancelled => "cancelled",
        })
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// A run's account of itself. It serializes to the object that `--report` writes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// How it ended.
    pub outcome: Outcome,
    /// All its work, host calls included. The host measures this: it is the figure to bill on.
    pub fuel: u64,
    /// Lua VM instructions, as the guest counted them.
    pub instructions: u64,
    /// The largest size of the Lua heap, as the guest measured it.
    pub peak_memory_bytes: u64,
    /// From start to finish, waiting included.
    #[serde(rename = "wall_ms", serialize_with = "milliseconds")]
    pub wall: Duration,
    /// Written to stdout and stderr.
    pub output_bytes: u64,
    /// Written to files.
    pub disk_bytes: u64,
    /// Calls from the guest to the host.
    pub host_calls: u64,
    /// The limits in force.
    pub limits: ResourceLimits,
}

impl Usage {
    /// The usage of a run that ended before any Lua ran.
    pub fn none(outcome: Outcome, limits: ResourceLimits) -> Self {
        Self {
            outcome,
            fuel: 0,
            instructions: 0,
            peak_memory_bytes: 0,
            wall: Duration::ZERO,
            output_bytes: 0,
            disk_bytes: 0,
            host_calls: 0,
            limits,
        }
    }
}

fn milliseconds<S: Serializer>(wall: &Duration, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_f64(wall.as_micros() as f64 / 1000.0)
}
