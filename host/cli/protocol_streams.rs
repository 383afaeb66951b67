//! Stdin and stdout, for a command that speaks a protocol on them.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

/// Leaves `/dev/null` in their place, so that a script that may open `/dev/stdout` spoils no message.
pub fn take_streams() -> io::Result<(OwnedFd, OwnedFd)> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    let nothing = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)?;
    rustix::stdio::dup2_stdout(&nothing)?;
    Ok((input, output))
}
