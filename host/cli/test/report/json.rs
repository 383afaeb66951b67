//! The report as one line of JSON.

use serde_json::{Value, json};

use super::{Case, FileReport, Output, Report};
use crate::terminal::{Failure, write_line};

const VERSION: u32 = 1;

pub fn write(report: &Report) -> Result<(), Failure> {
    let whole = json!({
        "version": VERSION,
        "passed": report.tally.passed,
        "failed": report.tally.failed,
        "files": Vec::from_iter(report.files.iter().map(file)),
    });
    write_line(&whole.to_string())
}

fn file(file: &FileReport) -> Value {
    let (tests, own): (Vec<_>, Vec<_>) =
        file.cases.iter().partition(|(case, _)| case.name.is_some());
    json!({
        "path": file.path,
        "error": own.first().map(|(case, _)| error(case)),
        "tests": Vec::from_iter(tests.into_iter().map(test)),
        "stdout": file.output.stdout.text(),
        "stderr": file.output.stderr.text(),
    })
}

fn test((case, output): &(Case, Output)) -> Value {
    json!({
        "name": case.name,
        "status": if case.fault.is_none() { "passed" } else { "failed" },
        "error": error(case),
        "fuel": case.fuel,
        "seconds": case.wall.as_secs_f64(),
        "stdout": output.stdout.text(),
        "stderr": output.stderr.text(),
    })
}

fn error(case: &Case) -> Value {
    json!(case.fault.as_ref().map(|fault| &fault.report))
}
