//! WASI's errors in the numbers and words that Lua programs know from Linux.

use wasip2::filesystem::types::ErrorCode;

use crate::portable::{Failure, IoFailure};

pub fn failure(target: &str, error: ErrorCode) -> Failure {
    let (code, text) = match error {
        ErrorCode::NoEntry => (2, "No such file or directory"),
        ErrorCode::BadDescriptor => (9, "Bad file descriptor"),
        ErrorCode::Access => (13, "Permission denied"),
        ErrorCode::Busy => (16, "Device or resource busy"),
        ErrorCode::Exist => (17, "File exists"),
        ErrorCode::CrossDevice => (18, "Invalid cross-device link"),
        ErrorCode::NotDirectory => (20, "Not a directory"),
        ErrorCode::IsDirectory => (21, "Is a directory"),
        ErrorCode::Invalid => (22, "Invalid argument"),
        ErrorCode::FileTooLarge => (27, "File too large"),
        ErrorCode::InsufficientSpace => (28, "No space left on device"),
        ErrorCode::NameTooLong => (36, "File name too long"),
        ErrorCode::NotEmpty => (39, "Directory not empty"),
        ErrorCode::Loop => (40, "Too many levels of symbolic links"),
        other => (0, other.name()),
    };
    Failure::Io(IoFailure {
        target: target.into(),
        code,
        text: text.into(),
    })
}

/// Whether a call failed with `error`.
pub fn is(failed: &Failure, error: ErrorCode) -> bool {
    matches!((failed, failure("", error)), (Failure::Io(a), Failure::Io(b)) if a.text == b.text)
}
