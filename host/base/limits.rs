//! The budget of one call.

use std::time::Duration;

use serde::ser::{Serialize, SerializeStruct, Serializer};

/// One Lua instruction costs from about 60 fuel to 3,000; this suits all but string-heavy code.
const FUEL_PER_INSTRUCTION: u64 = 200;
const LEAST_DERIVED_FUEL: u64 = 2_000_000_000;

/// What one call may use. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ResourceLimits {
    memory: Option<u64>,
    instructions: Option<u64>,
    /// The outer `None` means that fuel follows the instruction limit.
    fuel: Option<Option<u64>>,
    timeout: Option<Duration>,
    output: Option<u64>,
    disk: Option<u64>,
}

impl ResourceLimits {
    /// No limit of any kind.
    pub const fn none() -> Self {
        Self {
            memory: None,
            instructions: None,
            fuel: None,
            timeout: None,
            output: None,
            disk: None,
        }
    }

    /// Bytes of Lua heap. It also bounds whatever the host buffers for the script.
    pub const fn with_memory(self, bytes: Option<u64>) -> Self {
        Self {
            memory: bytes,
            ..self
        }
    }

    /// Lua VM instructions. Work inside a library function is not among them.
    pub const fn with_instructions(self, instructions: Option<u64>) -> Self {
        Self {
            instructions,
            ..self
        }
    }

    /// Fuel, which counts all work.
    ///
    /// Until this is called, fuel is 200 times the instruction limit and at least 2,000,000,000,
    /// and is unlimited if instructions are.
    pub const fn with_fuel(self, fuel: Option<u64>) -> Self {
        Self {
            fuel: Some(fuel),
            ..self
        }
    }

    /// Wall-clock time, waiting included.
    pub const fn with_timeout(self, timeout: Option<Duration>) -> Self {
        Self { timeout, ..self }
    }

    /// Bytes written to stdout and stderr together.
    pub const fn with_output(self, bytes: Option<u64>) -> Self {
        Self {
            output: bytes,
            ..self
        }
    }

    /// Bytes written to files.
    pub const fn with_disk(self, bytes: Option<u64>) -> Self {
        Self {
            disk: bytes,
            ..self
        }
    }

    /// See [`with_memory`](Self::with_memory).
    pub const fn memory(&self) -> Option<u64> {
        self.memory
    }

    /// See [`with_instructions`](Self::with_instructions).
    pub const fn instructions(&self) -> Option<u64> {
        self.instructions
    }

    /// The fuel in force, whether set or derived. See [`with_fuel`](Self::with_fuel).
    pub fn fuel(&self) -> Option<u64> {
        let derived = |instructions: u64| {
            instructions
                .saturating_mul(FUEL_PER_INSTRUCTION)
                .max(LEAST_DERIVED_FUEL)
        };
        self.fuel.unwrap_or(self.instructions.map(derived))
    }

    /// Whether fuel follows the instruction limit.
    pub(crate) const fn derives_fuel(&self) -> bool {
        self.fuel.is_none()
    }

    /// See [`with_timeout`](Self::with_timeout).
    pub const fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// See [`with_output`](Self::with_output).
    pub const fn output(&self) -> Option<u64> {
        self.output
    }

    /// See [`with_disk`](Self::with_disk).
    pub const fn disk(&self) -> Option<u64> {
        self.disk
    }
}

impl Serialize for ResourceLimits {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut fields = out.serialize_struct("ResourceLimits", 6)?;
        fields.serialize_field("memory", &self.memory)?;
        fields.serialize_field("instructions", &self.instructions)?;
        fields.serialize_field("fuel", &self.fuel())?;
        // Not every format has 128-bit integers.
        let milliseconds = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        fields.serialize_field("timeout_ms", &self.timeout.map(milliseconds))?;
        fields.serialize_field("output", &self.output)?;
        fields.serialize_field("disk", &self.disk)?;
        fields.end()
    }
}
