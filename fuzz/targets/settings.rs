//! The one-line settings of flags and files: limits, host patterns and topic patterns.
#![no_main]

use airsl_wasm::events::Pattern;
use airsl_wasm::{HostPattern, units};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    let (count, size) = (units::parse_count(text), units::parse_size(text));
    if let Ok(count) = count {
        assert_eq!(size.unwrap(), count, "a bare number is that many bytes");
    }
    let padded = format!(" {}\r\n", text.to_ascii_uppercase());
    assert_eq!(
        units::parse_duration(text).ok(),
        units::parse_duration(&padded).ok()
    );
    if let Ok(pattern) = text.parse::<HostPattern>() {
        let shown = pattern.to_string();
        assert_eq!(
            shown.parse().ok(),
            Some(pattern),
            "what is shown reads back the same"
        );
    }
    if let Ok(pattern) = text.parse::<Pattern>() {
        assert!(pattern.matches(&text.replace('*', "x")));
    }
});
