//! What the commands do when they are told to end.

use std::ffi::c_int;
use std::{fs, io, thread};

use airsl_wasm::{CancelToken, Policy};
use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// From now on these signals call `handle`, on a thread of its own, and do not end the process.
pub fn on_signals(kinds: &[c_int], handle: impl Fn(c_int) + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new(kinds)?;
    thread::Builder::new().spawn(move || signals.forever().for_each(handle))?;
    Ok(())
}

/// A token that is cancelled when the process is told to end.
pub fn cancel_on_signal() -> io::Result<CancelToken> {
    let token = CancelToken::new();
    let cancel = token.clone();
    on_signals(&ending_signals(), move |_| cancel.cancel())?;
    Ok(token)
}

/// A child with a time limit has its own process group, and so would miss the signal that ends us.
pub fn end_children_too(policy: &Policy) -> io::Result<()> {
    let grants = policy.grants();
    if !grants.is_unrestricted() && grants.programs().next().is_none() {
        return Ok(());
    }
    on_signals(&ending_signals(), |signal| {
        let threads = fs::read_dir("/proc/self/task")
            .into_iter()
            .flatten()
            .flatten();
        let children: String = threads
            .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
            .collect();
        let children = children.split_whitespace();
        for child in children.filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
            // This fails for a child that leads no group.
            let _ = kill_process_group(child, Signal::KILL);
        }
        let _ = emulate_default_handler(signal);
    })
}

/// Less those that the process was started to ignore, as by `nohup`.
fn ending_signals() -> Vec<c_int> {
    let bit = |signal: c_int| 1 << (signal - 1);
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok())
        .unwrap_or(bit(SIGHUP));
    [SIGHUP, SIGINT, SIGTERM]
        .into_iter()
        .filter(|&signal| ignored & bit(signal) == 0)
        .collect()
}
