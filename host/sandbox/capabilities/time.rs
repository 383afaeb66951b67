//! Time zones, sleeping, and the time spent computing.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::policy::Access;
use crate::sandbox::wit::time::{self, ZoneOffset};
use crate::sandbox::{DISK_CHANGE, Fault, Gate, Host, SLEPT_MICROSECOND};

/// How much of a sleep is paid for at a time, when a deadline may cut it short.
const PORTION_MICROSECONDS: u64 = 100_000;

async fn sleep(gate: &Gate, microseconds: u64) -> Result<(), Fault> {
    // With no deadline all is paid first, so that a sleep that cannot finish does not begin.
    let portion = gate
        .meter()
        .deadline
        .map_or(u64::MAX, |_| PORTION_MICROSECONDS);
    let mut left = microseconds;
    while left > 0 {
        let now = left.min(portion);
        gate.charge(now.saturating_mul(SLEPT_MICROSECOND))?;
        gate.wait(async { tokio::time::sleep(Duration::from_micros(now)).await })
            .await?;
        left -= now;
    }
    gate.readings.advance(Duration::from_micros(microseconds));
    Ok(())
}

impl time::Host for Host {
    async fn offset_at(
        &mut self,
        zone: Option<String>,
        unix_seconds: i64,
    ) -> Result<ZoneOffset, Fault> {
        let gate = &self.gate;
        let call = gate.call("time.offset_at", &(&zone, unix_seconds));
        let call = call.naming(&[zone.as_deref().unwrap_or_default()]);
        call.serve(async {
            if zone.is_some() {
                gate.check_access(Access::Zones)?;
            }
            let has_local_zone =
                gate.blueprint.options.determinism.is_none() && gate.has_access(Access::Zones);
            let zone = match &zone {
                None if !has_local_zone => TimeZone::UTC,
                None => TimeZone::try_system().unwrap_or(TimeZone::UTC),
                // A name that is not found sends jiff to look through its database again.
                Some(name) => TimeZone::get(name).or_else(|_| {
                    gate.charge(DISK_CHANGE)?;
                    Err(Fault::invalid(format!("`{name}` is not a known time zone")))
                })?,
            };
            // Beyond jiff's years, the offset at their edge serves.
            let seconds =
                unix_seconds.clamp(Timestamp::MIN.as_second(), Timestamp::MAX.as_second());
            let info = zone.to_offset_info(Timestamp::from_second(seconds).unwrap_or_default());
            Ok(ZoneOffset {
                seconds: info.offset().seconds(),
                daylight_saving: info.dst().is_dst(),
                abbreviation: info.abbreviation().into(),
            })
        })
        .await
    }

    async fn sleep(&mut self, microseconds: u64) -> Result<(), Fault> {
        let call = self.gate.call("time.sleep", &(microseconds,));
        call.serve(sleep(&self.gate, microseconds)).await
    }

    async fn busy_seconds(&mut self) -> wasmtime::Result<f64> {
        let gate = &self.gate;
        Ok(gate.call("time.busy_seconds", &()).observe(|| {
            if !gate.has_access(Access::Clock) {
                return 0.0;
            }
            if gate.blueprint.options.determinism.is_some() {
                return gate.readings.tick().as_secs_f64();
            }
            let meter = gate.meter();
            (self.carried.busy + meter.started.elapsed().saturating_sub(meter.waited)).as_secs_f64()
        }))
    }
}
