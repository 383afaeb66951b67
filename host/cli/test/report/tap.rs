//! The Test Anything Protocol. Version 13 is the latest that Perl's `prove` reads.

use airsl_wasm::printable;
use serde_json::json;

use super::{Case, Output, Report};
use crate::terminal::{Failure, say};

pub fn start() -> Result<(), Failure> {
    say("TAP version 13")
}

/// As comments, so that nothing a test prints can pass for a result.
pub fn output(output: &Output) -> Result<(), Failure> {
    for text in [output.stdout.text(), output.stderr.text()] {
        text.lines().try_for_each(|line| say(format!("# {line}")))?;
    }
    Ok(())
}

pub fn case(number: usize, path: &str, case: &Case) -> Result<(), Failure> {
    // A bare `#` would let a name such as `# TODO` excuse its own failure.
    let title = printable(&case.title(path))
        .replace('\\', "\\\\")
        .replace('#', "\\#");
    let Some(fault) = &case.fault else {
        return say(format!("ok {number} - {title}"));
    };
    // Once it has no control characters, a JSON string is one in TAP's YAML too.
    let quoted = |text: &str| json!(printable(text));
    let report = &fault.report;
    say(format!("not ok {number} - {title}\n  ---"))?;
    say(format!("  message: {}", quoted(&report.message)))?;
    say(format!("  kind: {}", report.kind))?;
    if let (Some(file), Some(line)) = (&report.file, report.line) {
        say(format!("  file: {}\n  line: {line}", quoted(file)))?;
    }
    if !report.traceback.is_empty() {
        say(format!("  traceback: {}", quoted(&report.traceback)))?;
    }
    say("  ...")
}

pub fn finish(report: &Report) -> Result<(), Failure> {
    let mut last = report.files.last().into_iter();
    last.try_for_each(|file| output(&file.output))?;
    say(format!("1..{}", report.tally.passed + report.tally.failed))
}
