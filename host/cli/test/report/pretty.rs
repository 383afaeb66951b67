//! The report for people.

use std::io::{self, Write};

use airsl_wasm::OutputStream;

use super::{Case, Report, Tally};
use crate::terminal::{Failure, one_line, say, say_details};

/// Passes on what a test printed, as if it had the stream itself. As in Lua, a failure is ignored.
pub fn output(stream: OutputStream, bytes: &[u8]) {
    let _ = match stream {
        OutputStream::Stdout => (io::stdout().write_all(bytes)).and_then(|()| io::stdout().flush()),
        OutputStream::Stderr => io::stderr().write_all(bytes),
    };
}

pub fn case(case: &Case) -> Result<(), Failure> {
    let verdict = if case.fault.is_none() { "ok" } else { "FAIL" };
    let mut name = case.name.iter();
    name.try_for_each(|name| say(format!("  {verdict:<6}{}", one_line(name))))
}

pub fn finish(report: &Report) -> Result<(), Failure> {
    let (Tally { passed, failed }, files) = (report.tally, report.files.len());
    say(format!(
        "\n{passed} passed, {failed} failed ({files} files)"
    ))?;
    let mut details = Vec::new();
    for file in &report.files {
        for (case, _) in &file.cases {
            if let Some(fault) = &case.fault {
                details.push((case.title(&file.path), fault.text.clone()));
            }
        }
    }
    say_details(&details)
}
