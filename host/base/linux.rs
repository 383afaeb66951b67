//! Every call that only Linux has. Each function says what it does on another system.
//!
//! What reads `/proc` needs no `cfg`: elsewhere it finds nothing, as where `/proc` is not mounted.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::process::Pid;

/// Opens a directory in one system call that follows no link. `None` if that fails, and elsewhere.
pub(crate) fn open_directory_at_once(path: &Path) -> Option<OwnedFd> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = path;
        None
    }
}

/// Has the GNU C library give the free pages inside its heap back to the system. Others need no telling.
pub(crate) fn return_free_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: this is the function's signature, and it may be called at any time, on any thread.
        #[allow(unsafe_code)]
        unsafe extern "C" {
            safe fn malloc_trim(keep: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}

/// Lets a pipe hold `bytes`. It does nothing to what is not a pipe, and nothing elsewhere.
#[cfg(feature = "worker")]
pub(crate) fn enlarge_pipe(end: &OwnedFd, bytes: usize) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(end, bytes);
    #[cfg(not(target_os = "linux"))]
    let _ = (end, bytes);
}

/// Has the system drop a connection whose peer takes nothing for `patience`. Elsewhere it is kept.
#[cfg(feature = "service")]
pub(crate) fn drop_when_unread(
    stream: &tokio::net::TcpStream,
    patience: std::time::Duration,
) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::net::sockopt::set_tcp_user_timeout(stream, patience.as_millis() as u32)?;
    #[cfg(not(target_os = "linux"))]
    let _ = (stream, patience);
    Ok(())
}

/// Whether `path` is the name in `/proc` of one of this process's descriptors.
pub(super) fn is_own_descriptor(path: &Path) -> bool {
    path.starts_with("/proc")
        && path.parent() == Some(format!("/proc/{}/fd", std::process::id()).as_ref())
}

/// Empty elsewhere.
pub(super) fn children_of(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: Vec<String> = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists
        .iter()
        .flat_map(|list| list.split_whitespace())
        .filter_map(|id| Pid::from_raw(id.parse().ok()?))
        .collect()
}

/// The same for two processes only if their process ids mean the same. `None` elsewhere.
#[cfg(feature = "events")]
pub(crate) fn process_space() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{} {}", boot.trim(), namespace.display()))
}

/// Whether a process has ended and waits for its parent to notice. False elsewhere.
#[cfg(feature = "events")]
pub(crate) fn is_zombie(process: Pid) -> bool {
    fs::read_to_string(format!("/proc/{process}/status"))
        .is_ok_and(|status| status.lines().any(|line| line.starts_with("State:\tZ")))
}

/// Whether this process ignores the signal with that number, as it does `SIGHUP` under `nohup`.
///
/// A program asks this before it installs a handler. The answer is `None` on any system but Linux.
pub fn is_signal_ignored(signal: i32) -> Option<bool> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok())?;
    let bit = u32::try_from(signal).ok()?.checked_sub(1)?;
    Some(ignored.checked_shr(bit)? & 1 == 1)
}
