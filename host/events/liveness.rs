//! Telling at once that a worker on this machine has died, without waiting for its silence.

use rustix::process::{Pid, test_kill_process};

use crate::plumbing::linux::{is_zombie, process_space};

/// False wherever it cannot be told.
pub(super) fn has_died(space: Option<&str>, pid: u32) -> bool {
    let id = pid.try_into().ok().and_then(Pid::from_raw);
    let Some(id) = id.filter(|_| space.is_some() && space == process_space().as_deref()) else {
        return false;
    };
    test_kill_process(id) == Err(rustix::io::Errno::SRCH) || is_zombie(id)
}
