//! Clocks and local time. libc does the calendar arithmetic; the host knows the zone.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

use crate::platform::{Failure, time};
use crate::{state, zones};

const CLOCKS_PER_SECOND: f64 = 1e9;
const SEASON: i64 = 91 * 86_400;

/// wasi-libc's `struct tm`.
#[repr(C)]
struct Fields {
    second_to_day_of_year: [c_int; 8],
    daylight_saving: c_int,
    offset: c_int,
    zone: *const c_char,
    nanoseconds: c_int,
}

unsafe extern "C" {
    fn gmtime_r(instant: *const i64, fields: *mut Fields) -> *mut Fields;
    fn timegm(fields: *mut Fields) -> i64;
    fn strftime(
        buffer: *mut u8,
        size: usize,
        format: *const c_char,
        fields: *const Fields,
    ) -> usize;
}

thread_local! {
    /// The zone of the fields made last, which are the ones that `os.date` goes on to format.
    static ABBREVIATION: RefCell<CString> = RefCell::default();
}

#[unsafe(no_mangle)]
extern "C" fn airsl_time() -> i64 {
    // Opening `math` asks for the time, and the snapshot is taken with no host to ask.
    if !state::is_configured() {
        return 0;
    }
    wasip2::clocks::wall_clock::now().seconds.cast_signed()
}

#[unsafe(no_mangle)]
extern "C" fn airsl_clock() -> i64 {
    (time::busy_seconds() * CLOCKS_PER_SECOND) as i64
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_calendar_time(
    instant: &i64,
    fields: *mut Fields,
    local: bool,
) -> *mut Fields {
    let zone = match local.then(|| time::offset_at(None, *instant)) {
        Some(Ok(zone)) => zone,
        Some(Err(_)) => return ptr::null_mut(),
        None => time::ZoneOffset {
            seconds: 0,
            daylight_saving: false,
            abbreviation: "GMT".into(),
        },
    };
    let reading = instant.saturating_add(zone.seconds.into());
    let Some(filled) = (unsafe { gmtime_r(&raw const reading, fields).as_mut() }) else {
        return ptr::null_mut();
    };
    filled.daylight_saving = zone.daylight_saving.into();
    filled.offset = zone.seconds;
    ABBREVIATION.set(CString::new(zone.abbreviation).unwrap_or_default());
    fields
}

/// A caller who says whether daylight saving applies is believed, even out of season.
fn local_instant(reading: i64, daylight_saving: Option<bool>) -> Result<i64, Failure> {
    let instant = zones::instant(None, reading)?;
    let Some(wanted) = daylight_saving else {
        return Ok(instant);
    };
    for shift in [0, -SEASON, SEASON, -2 * SEASON, 2 * SEASON] {
        let zone = time::offset_at(None, instant + shift)?;
        if zone.daylight_saving == wanted {
            return Ok(reading - i64::from(zone.seconds));
        }
    }
    Ok(if wanted {
        instant - 3600
    } else {
        instant + 3600
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_mktime(fields: &mut Fields) -> i64 {
    let daylight_saving = (fields.daylight_saving >= 0).then_some(fields.daylight_saving > 0);
    let errno = super::__errno_location();
    let reading = unsafe {
        *errno = 0;
        timegm(fields)
    };
    match local_instant(reading, daylight_saving) {
        Ok(instant)
            if unsafe { *errno == 0 && !airsl_calendar_time(&instant, fields, true).is_null() } =>
        {
            instant
        }
        _ => -1,
    }
}

/// Lua formats one directive at a time.
#[unsafe(no_mangle)]
unsafe extern "C" fn airsl_strftime(
    buffer: *mut u8,
    size: usize,
    format: *const c_char,
    fields: &Fields,
) -> usize {
    if unsafe { CStr::from_ptr(format) } != c"%Z" {
        return unsafe { strftime(buffer, size, format, fields) };
    }
    ABBREVIATION.with_borrow(|name| {
        let length = name.count_bytes().min(size);
        unsafe { buffer.copy_from(name.as_ptr().cast(), length) };
        length
    })
}
