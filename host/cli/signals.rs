//! What the commands do when they are told to end.

use std::ffi::c_int;
use std::sync::Mutex;
use std::{io, thread};

use airsl_wasm::{CancelToken, Policy, is_signal_ignored};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// Held from when a signal starts to end the process.
static ENDING: Mutex<()> = Mutex::new(());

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

/// A signal that is sent to this process alone does not reach its children.
pub fn end_children_too(policy: &Policy) -> io::Result<()> {
    let grants = policy.grants();
    let has_children = grants.programs().next().is_some() || grants.tools().next().is_some();
    if !grants.is_unrestricted() && !has_children {
        return Ok(());
    }
    on_signals(&ending_signals(), |signal| {
        let _ending = ENDING.lock();
        airsl_wasm::kill_children();
        let _ = emulate_default_handler(signal);
    })
}

/// A script whose child has just been killed may finish first. The command must still end by the signal.
pub fn yield_to_an_ending_signal() {
    drop(ENDING.lock());
}

/// Less those that the process was started to ignore, as by `nohup`.
fn ending_signals() -> Vec<c_int> {
    [SIGHUP, SIGINT, SIGTERM]
        .into_iter()
        .filter(|&signal| !is_signal_ignored(signal).unwrap_or(signal == SIGHUP))
        .collect()
}
