//! Limits as people write them, in flags and in files. `none`, in any case, lifts a limit.

use std::time::Duration;

use crate::base::{Error, Result};

fn parse<T>(text: &str, expected: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
    let plain = text.trim().to_ascii_lowercase();
    if plain == "none" {
        return Ok(None);
    }
    let invalid = || Error::Config(format!("`{text}` is not {expected}, or `none`"));
    read(&plain).map(Some).ok_or_else(invalid)
}

fn number(digits: &str) -> Option<u64> {
    let well_formed = digits.starts_with(|c: char| c.is_ascii_digit() || c == '+');
    digits.replace('_', "").parse().ok().filter(|_| well_formed)
}

/// A whole number, with optional underscores.
///
/// ```
/// assert_eq!(airsl_wasm::units::parse_count("100_000")?, Some(100_000));
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
pub fn parse_count(text: &str) -> Result<Option<u64>> {
    parse(text, "a whole number such as 100_000_000", number)
}

/// Bytes, with an optional unit in any case. `K`, `KB` and `KiB` all mean 1024, and so on to `T`.
///
/// ```
/// assert_eq!(airsl_wasm::units::parse_size("64 mb")?, Some(64 << 20));
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
pub fn parse_size(text: &str) -> Result<Option<u64>> {
    parse(
        text,
        "a whole size such as 65536, 512KiB or 64MiB",
        |text| {
            let (digits, unit) = text.split_at(
                text.find(|c: char| c.is_ascii_alphabetic())
                    .unwrap_or(text.len()),
            );
            let power = match unit {
                "" | "b" => 0,
                "k" | "kb" | "kib" => 1,
                "m" | "mb" | "mib" => 2,
                "g" | "gb" | "gib" => 3,
                "t" | "tb" | "tib" => 4,
                _ => return None,
            };
            number(digits.trim_end())?.checked_mul(1024_u64.pow(power))
        },
    )
}

/// A length of time with its unit, such as `500ms`, `2s` or `1m 30s`.
///
/// ```
/// # use std::time::Duration;
/// assert_eq!(airsl_wasm::units::parse_duration("1.5s")?, Some(Duration::from_millis(1500)));
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
pub fn parse_duration(text: &str) -> Result<Option<Duration>> {
    parse(
        text,
        "a time with its unit, such as 500ms, 2s or 5m",
        |text| humantime::parse_duration(text).ok(),
    )
}
