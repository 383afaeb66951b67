//! A use of authority, described so that it can be judged without being made.

/// Something that a script might try, for [`Policy::refusal_of`](crate::Policy::refusal_of).
///
/// A relative path starts at the working directory, as it does in a run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Attempt {
    /// Reading the file or directory that this path leads to.
    Read(String),
    /// Writing the file that this path leads to.
    Write(String),
    /// Inspecting the entry at this path, without following it if it is a symlink.
    ReadEntry(String),
    /// Removing or moving the entry at this path, likewise.
    WriteEntry(String),
    /// Starting a child process in this directory.
    WorkIn(String),
    /// Getting or setting this environment variable.
    Variable(String),
    /// Running this program.
    Program(String),
    /// Running a command line with `os.execute` or `io.popen`.
    Shell,
    /// An HTTP request with this method, to this URL.
    Request(String, String),
    /// Any HTTP request to this URL's host and port.
    Origin(String),
}
