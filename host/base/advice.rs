//! How a message tells its reader what to change. The library knows policy keys, and no flags.

use std::sync::OnceLock;

static FLAGS: OnceLock<&[(&str, &str)]> = OnceLock::new();

/// Names this program's command-line flags, so that messages can advise them beside policy keys.
///
/// Each pair is a setting and its flag. A setting is a key of a policy file, or one of `library`,
/// `recording`, `servers`, `tenant` and `variable`. A process has one command line, so the first call stands.
///
/// ```
/// use airsl_wasm::{Engine, Policy, Script};
///
/// airsl_wasm::name_flags(&[("capabilities.env.read", "--env")]);
/// let engine = Engine::builder().policy(Policy::confined()).build()?;
/// let run = engine.eval(&Script::from_source("airsstack.env.get('HOME')"));
/// assert!(run.result.unwrap_err().to_string().contains("--env, or env.read in a policy"));
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
pub fn name_flags(flags: &'static [(&'static str, &'static str)]) {
    FLAGS.get_or_init(|| flags);
}

/// The program's flag for `setting`, if it has named one.
pub(crate) fn flag(setting: &str) -> Option<&'static str> {
    let (_, flag) = FLAGS.get()?.iter().find(|(name, _)| *name == setting)?;
    Some(flag)
}

/// Where a policy's `key` can be set, such as `limits.fuel in a policy`.
pub(crate) fn where_to_set(key: &str) -> String {
    let short = key.trim_start_matches("capabilities.");
    match flag(key) {
        Some(flag) => format!("{flag}, or {short} in a policy"),
        None => format!("{short} in a policy"),
    }
}

/// ` (LEAD FLAG)`, or nothing in a program that has no flag for `setting`.
pub(crate) fn hint(lead: &str, setting: &str) -> String {
    flag(setting).map_or(String::new(), |flag| format!(" ({lead} {flag})"))
}
