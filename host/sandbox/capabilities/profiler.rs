//! Attributing fuel to the Lua stack that burnt it, and counting the lines that run.

use crate::sandbox::wit::profiler;
use crate::sandbox::{CALL, Host, NAME_BYTE, Profile, VALUE_BYTE, per};

const SAMPLE_FUEL: u64 = 100_000;
const MAX_TRACEBACK_BYTES: usize = 32 * 1024;

impl profiler::Host for Host {
    /// Free while profiling, so that the profile shows the script's fuel and not the profiler's.
    fn due(&mut self) -> wasmtime::Result<bool> {
        wasmtime::ensure!(
            self.gate.blueprint.options.profile.is_some(),
            "the profiler is off"
        );
        let fuel = self.gate.meter().fuel();
        // An uneven interval, so that it cannot fall into step with a loop.
        let interval = SAMPLE_FUEL / 2 + self.sampled_fuel.wrapping_mul(0x9e37_79b9) % SAMPLE_FUEL;
        self.unsampled_fuel = fuel.saturating_sub(self.sampled_fuel);
        Ok(self.unsampled_fuel >= interval)
    }

    fn sample(&mut self, traceback: String) -> wasmtime::Result<()> {
        let Some(profile) = &self.gate.blueprint.options.profile else {
            wasmtime::bail!("the profiler is off");
        };
        wasmtime::ensure!(
            traceback.len() <= MAX_TRACEBACK_BYTES,
            "the guest sent an oversized traceback"
        );
        profile.add(traceback, std::mem::take(&mut self.unsampled_fuel));
        // What the guest burnt on the traceback is left out.
        self.sampled_fuel = self.gate.meter().fuel();
        Ok(())
    }

    fn add_file(&mut self, name: String, lines: Vec<u32>) -> wasmtime::Result<u32> {
        let bytes = per(NAME_BYTE, name.len()).saturating_add(per(VALUE_BYTE, lines.len()));
        self.gate.charge(CALL.saturating_add(bytes))?;
        let Some(file) = self.line_profile()?.add_file(name, &lines) else {
            wasmtime::bail!("there are too many files and lines to count");
        };
        Ok(file)
    }

    /// Free, as `due` is.
    fn count_line(&mut self, file: u32, line: u32) -> wasmtime::Result<()> {
        self.line_profile()?.count_line(file, line);
        Ok(())
    }
}

impl Host {
    fn line_profile(&self) -> wasmtime::Result<&Profile> {
        let Some(profile) = &self.gate.blueprint.options.line_profile else {
            wasmtime::bail!("the profiler is off");
        };
        Ok(profile)
    }
}
