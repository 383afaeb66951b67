//! `test` and `init`.

mod coverage;
mod extensions;
mod init;
mod library;
mod reporters;
mod running;

use serde_json::Value;

use crate::support::Scratch;

/// Writes a test file that has the library as `test`, on the same line as the start of `code`.
fn write_tests(scratch: &Scratch, name: &str, code: &str) {
    scratch.write(
        name,
        format!("local test = require 'airsstack.test' {code}"),
    );
}

fn json_report(scratch: &Scratch, flags: &[&str]) -> Value {
    let ran = scratch.run(&[&["test", "--reporter", "json"], flags].concat());
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
    assert_eq!(ran.code, i32::from(report["failed"] != 0), "{ran:#?}");
    report
}

/// The error message of each test in the first file, which is empty for one that passed.
fn messages(report: &Value) -> Vec<&str> {
    let file = &report["files"][0];
    assert!(file["error"].is_null(), "{file:#}");
    let tests = file["tests"].as_array().unwrap().iter();
    tests
        .map(|test| test["error"]["message"].as_str().unwrap_or_default())
        .collect()
}
