//! `check --lint`, and the other tools that help an author to find a mistake.

mod excerpts;
mod names;
mod output;
mod quiet;
mod refusals;
mod repl;
mod requires;
mod syntax;
pub mod terminal;
mod test_files;

use serde_json::Value;

use crate::support::Scratch;

/// The findings of `check --lint --json ARGS`. The exit code must agree with them.
#[track_caller]
fn findings(scratch: &Scratch, args: &[&str]) -> Vec<Value> {
    let ran = scratch.run(&[&["check", "--lint", "--json"], args].concat());
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
    assert_eq!(
        (ran.code, &*ran.stderr),
        (i32::from(report["errors"] != 0), "")
    );
    report["findings"].as_array().unwrap().clone()
}

/// Each finding as `FILE:LINE RULE`.
#[track_caller]
fn places(scratch: &Scratch, args: &[&str]) -> Vec<String> {
    let place = |found: &Value| {
        let text = |key: &str| found[key].as_str().unwrap();
        format!("{}:{} {}", text("file"), found["line"], text("rule"))
    };
    findings(scratch, args).iter().map(place).collect()
}

/// Lints each piece of code as a file of its own, in `scratch`.
///
/// It must have one finding, whose `RULE at MARKED: MESSAGE; HELP` holds the fragment. Where the
/// fragment is empty it must have none.
#[track_caller]
fn expect(scratch: &Scratch, flags: &[&str], cases: &[(&str, &str)]) {
    let names = Vec::from_iter((0..cases.len()).map(|number| format!("case{number}.lua")));
    for (name, (code, _)) in names.iter().zip(cases) {
        scratch.write(name, code);
    }
    let paths = Vec::from_iter(names.iter().map(String::as_str));
    let all = findings(scratch, &[flags, &paths].concat());
    let mut wrong = Vec::new();
    for (name, (code, fragment)) in names.iter().zip(cases) {
        let own = all.iter().filter(|found| found["file"] == **name);
        let said = Vec::from_iter(own.map(|found| summary(found, code)));
        let is_right = match &said[..] {
            [] => fragment.is_empty(),
            [only] => !fragment.is_empty() && only.contains(fragment),
            _ => false,
        };
        if !is_right {
            wrong.push(format!("`{code}` gave {said:?}, not {fragment:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn summary(found: &Value, code: &str) -> String {
    let index = |key: &str| found[key].as_u64().unwrap() as usize - 1;
    let line = code.lines().nth(index("line")).unwrap_or_default().chars();
    let marked: String = line
        .take(index("end_column"))
        .skip(index("column"))
        .collect();
    let text = |key: &str| found[key].as_str().unwrap_or_default();
    format!(
        "{} at {marked}: {}; {}",
        text("rule"),
        text("message"),
        text("help")
    )
}
