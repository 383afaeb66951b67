//! Telling at once that a worker on this machine has died, without waiting for its silence.

use std::fs;

use rustix::process::{Pid, test_kill_process};

/// The same for two processes only if their process ids mean the same. Only Linux has one.
pub(super) fn process_space() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{} {}", boot.trim(), namespace.display()))
}

/// False wherever it cannot be told.
pub(super) fn has_died(space: Option<&str>, pid: u32) -> bool {
    let id = pid.try_into().ok().and_then(Pid::from_raw);
    let Some(id) = id.filter(|_| space.is_some() && space == process_space().as_deref()) else {
        return false;
    };
    let is_zombie = |status: String| status.lines().any(|line| line.starts_with("State:\tZ"));
    test_kill_process(id) == Err(rustix::io::Errno::SRCH)
        || fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(is_zombie)
}
