//! The `standard` and `sealed` presets, and what `require` and errors do on every surface.

mod cjson;
mod debug;
mod errors;
mod lfs;
mod policy;
mod require;
mod sealed;

use crate::support::Scratch;

const STANDARD: &[&str] = &["--policy=standard"];

/// What `code` prints under `standard` and `flags`, less the last newline.
#[track_caller]
fn printed(scratch: &Scratch, flags: &[&str], code: &str) -> String {
    let output = scratch.eval(&[STANDARD, flags].concat(), code).ok();
    output.strip_suffix('\n').unwrap_or(&output).into()
}

/// Asserts what each expression prints, after `prelude`. They run in order, in one script.
#[track_caller]
fn shows(scratch: &Scratch, flags: &[&str], prelude: &str, cases: &[(&str, &str)]) {
    let show = |(expression, _): &(&str, &str)| format!("print({expression}) io.write('\\0')\n");
    let code = format!("{prelude}\n{}", cases.iter().map(show).collect::<String>());
    let output = printed(scratch, flags, &code);
    let shown: Vec<_> = output.split_terminator("\n\0").collect();
    assert_eq!(shown.len(), cases.len(), "{output}");
    for ((expression, expected), shown) in cases.iter().zip(shown) {
        assert_eq!(shown, *expected, "{expression}");
    }
}
