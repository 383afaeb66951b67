//! Bounds on what a script can put into an answer, which stays in memory until its client takes it.

use std::io;

use serde_json::Value;

/// Of each part of an error.
pub const MOST_ERROR_BYTES: usize = 64 << 10;

/// Whether `value` is at most `bytes` long as JSON. It stops counting there.
pub fn fits(value: &Value, bytes: u64) -> bool {
    serde_json::to_writer(Room(bytes), value).is_ok()
}

/// As much of `text` as an error may hold.
pub fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MOST_ERROR_BYTES)].into()
}

struct Room(u64);

impl io::Write for Room {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let left = self.0.checked_sub(bytes.len() as u64);
        self.0 = left.ok_or(io::ErrorKind::StorageFull)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
