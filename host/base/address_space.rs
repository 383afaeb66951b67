//! Whether the process may reserve addresses freely.

use rustix::process::{Resource, getrlimit};

/// The usual layout reserves 4 GiB for each instance, so any limit that is set in practice is too low.
const AMPLE_BYTES: u64 = 1 << 44;

pub(crate) const EXHAUSTED: &str =
    "the process has run out of address space; raise `ulimit -v`, or run fewer scripts at once";

/// True under `ulimit -v`.
pub(crate) fn is_scarce() -> bool {
    let limit = getrlimit(Resource::As).current;
    limit.is_some_and(|limit| limit < AMPLE_BYTES)
}
