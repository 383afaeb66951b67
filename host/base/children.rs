//! Ending a process along with all that it has started.

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

use super::linux::children_of;

/// Kills every child of this process, with its descendants and the process group that it leads.
///
/// A program calls this when a signal is about to end it, so that what its scripts started does
/// not outlive it. It finds children on Linux alone.
pub fn kill_children() {
    for child in children_of(getpid()) {
        kill_family(child);
        // This fails for a child that leads no group.
        let _ = kill_process_group(child, Signal::KILL);
    }
}

/// Kills a process and its descendants, even those that have left its process group.
pub(crate) fn kill_family(head: Pid) {
    // Each is stopped before its children are listed, so that it cannot start more.
    let (mut family, mut next) = (vec![head], 0);
    while let Some(&member) = family.get(next) {
        let _ = kill_process(member, Signal::STOP);
        family.extend(children_of(member));
        next += 1;
    }
    for member in family {
        let _ = kill_process(member, Signal::KILL);
    }
}
