//! Floats to and from decimal text, with the results of C's `printf` and `strtod`.

use std::ffi::{CStr, c_char, c_int};
use std::io::{self, Cursor, Write};
use std::slice;

/// Lua allows a precision of up to 99.
const MAX_SCIENTIFIC_BYTES: usize = 128;

/// `conversion` is `e`, `f` or `g`, and `value` is finite. Lua's buffers fit every such text.
#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_format_float(
    buffer: *mut u8,
    size: usize,
    value: f64,
    precision: usize,
    conversion: c_int,
) -> c_int {
    let mut out = Cursor::new(unsafe { slice::from_raw_parts_mut(buffer, size) });
    let written = match conversion as u8 {
        b'f' => write!(out, "{value:.precision$}"),
        b'e' => scientific(value, precision, |digits, exponent| {
            write_exponential(&mut out, digits, exponent)
        }),
        _ => write_general(&mut out, value, precision.max(1)),
    };
    written
        .and_then(|()| out.write_all(b"\0"))
        .expect("the buffer is large enough");
    out.position() as c_int - 1
}

/// Gives `then` the rounded digits, as `-d.ddd`, and the power of ten.
fn scientific(
    value: f64,
    decimals: usize,
    then: impl FnOnce(&str, i32) -> io::Result<()>,
) -> io::Result<()> {
    let mut text = Cursor::new([0; MAX_SCIENTIFIC_BYTES]);
    write!(text, "{value:.decimals$e}")?;
    let text =
        str::from_utf8(&text.get_ref()[..text.position() as usize]).expect("numbers are ASCII");
    let (digits, exponent) = text.split_once('e').expect("the format has an exponent");
    then(digits, exponent.parse().expect("the exponent is a number"))
}

fn write_exponential(out: &mut impl Write, digits: &str, exponent: i32) -> io::Result<()> {
    write!(out, "{digits}e{exponent:+03}")
}

/// As `%.{significant}g`, for a finite value.
pub fn write_general(out: &mut impl Write, value: f64, significant: usize) -> io::Result<()> {
    scientific(value, significant - 1, |digits, exponent| {
        let (first, rest) = digits.split_once('.').unwrap_or((digits, ""));
        let rest = rest.trim_end_matches('0');
        if exponent < -4 || exponent >= significant as i32 {
            let length = first.len() + if rest.is_empty() { 0 } else { 1 + rest.len() };
            return write_exponential(out, &digits[..length], exponent);
        }
        let Ok(shift) = usize::try_from(exponent) else {
            let (sign, first) = first.split_at(first.len() - 1);
            let zeros = &"000"[..exponent.unsigned_abs() as usize - 1];
            return [sign, "0.", zeros, first, rest]
                .iter()
                .try_for_each(|part| out.write_all(part.as_bytes()));
        };
        match rest.split_at_checked(shift) {
            Some((whole, fraction)) if !fraction.is_empty() => [first, whole, ".", fraction]
                .iter()
                .try_for_each(|part| out.write_all(part.as_bytes())),
            _ => write!(out, "{first}{rest:0<shift$}"),
        }
    })
}

/// Decimal only. A text that merely starts with a number is not read, which to Lua is the same.
#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_parse_float(start: *const c_char, end: &mut *const c_char) -> f64 {
    let text = unsafe { CStr::from_ptr(start) }.to_bytes();
    let spaces = text
        .iter()
        .take_while(|byte| b" \t\n\x0b\x0c\r".contains(byte))
        .count();
    let length = text[spaces..]
        .iter()
        .take_while(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E'))
        .count();
    let value = str::from_utf8(&text[spaces..spaces + length])
        .ok()
        .and_then(|number| number.parse().ok());
    *end = unsafe { start.add(value.map_or(0, |_| spaces + length)) };
    value.unwrap_or(0.0)
}
