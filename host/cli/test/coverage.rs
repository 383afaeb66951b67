//! `test --coverage`: the lines that ran, as LCOV and as a table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs, io};

use airsl_wasm::{Profile, Script, printable};

use crate::outputs;
use crate::terminal::{Failure, one_line};

const MAX_RANGES_SHOWN: usize = 8;

/// How often each line that holds code was entered.
type Lines = BTreeMap<u32, u64>;

pub struct Coverage {
    output: PathBuf,
    /// By real path, since one file can be loaded under several names.
    files: Mutex<BTreeMap<PathBuf, Lines>>,
}

fn unwritable(path: &Path, cause: &io::Error) -> String {
    format!("cannot write `{}`: {cause}", path.display())
}

impl Coverage {
    /// Fails before any test runs if `output` cannot be written. An older report stays until the end.
    pub fn open(output: &Path, inputs: &[&Path]) -> Result<Self, Failure> {
        outputs::refuse_inputs(output, inputs)?;
        let opened = fs::File::options().create(true).append(true).open(output);
        opened.map_err(|cause| Failure::usage(unwritable(output, &cause)))?;
        Ok(Self {
            output: output.into(),
            files: Mutex::default(),
        })
    }

    pub fn add(&self, profile: &Profile) {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, lines) in profile.lines() {
            // The script can choose a name, and some modules have no file.
            let path = fs::canonicalize(&name).ok();
            if let Some(path) = path.filter(|path| name.ends_with(".lua") && path.is_file()) {
                let sums = files.entry(path).or_default();
                for (line, count) in lines {
                    *sums.entry(line).or_default() += count;
                }
            }
        }
    }

    /// Writes the report, which leaves out the `tests` themselves, and gives its summary.
    pub fn write(&self, tests: &[PathBuf]) -> Result<String, Failure> {
        let tests: BTreeSet<_> = tests.iter().flat_map(fs::canonicalize).collect();
        let here = env::current_dir().unwrap_or_default();
        let files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let files: Vec<_> = (files.iter())
            .filter(|(path, _)| !tests.contains(*path))
            .map(|(path, lines)| {
                let name = path.strip_prefix(&here).unwrap_or(path).to_string_lossy();
                (one_line(&printable(&name)), without_closers(path, lines))
            })
            .filter(|(_, lines)| !lines.is_empty())
            .collect();
        fs::write(&self.output, lcov(&files))
            .map_err(|cause| Failure::new(unwritable(&self.output, &cause)))?;
        Ok(summary(&files))
    }
}

/// Lua makes a function at its `end`, which would count a line of one that is never called.
fn without_closers(path: &Path, lines: &Lines) -> Lines {
    let script = Script::from_file(path).ok();
    let source = String::from_utf8_lossy(script.as_ref().map_or(&[], Script::source));
    let mut lines = lines.clone();
    for (number, text) in (1..).zip(source.lines()) {
        let code = text.split("--").next().unwrap_or_default();
        let mut words = code.split(|c: char| c.is_whitespace() || ")},;".contains(c));
        let is_whole = !text.contains("--[");
        if is_whole && words.all(|word| matches!(word, "" | "end" | "else")) {
            lines.remove(&number);
        }
    }
    lines
}

fn count_run(lines: &Lines) -> usize {
    lines.values().filter(|&&count| count > 0).count()
}

fn lcov(files: &[(String, Lines)]) -> String {
    let mut text = String::new();
    for (name, lines) in files {
        let _ = writeln!(text, "TN:\nSF:{name}");
        for (line, count) in lines {
            let _ = writeln!(text, "DA:{line},{count}");
        }
        let (found, run) = (lines.len(), count_run(lines));
        let _ = writeln!(text, "LF:{found}\nLH:{run}\nend_of_record");
    }
    text
}

fn summary(files: &[(String, Lines)]) -> String {
    if files.is_empty() {
        return "\nThere is no coverage: the tests loaded no Lua file but their own.".into();
    }
    let row = |run: usize, found: usize, name: &str| {
        // Rounded down, so that 100% means every line.
        let per_mille = run * 1000 / found;
        let (whole, tenth) = (per_mille / 10, per_mille % 10);
        format!("\n{whole:>6}.{tenth}% {run:>6} {found:>6}  {name}")
    };
    let mut text = format!("\n{:>9} {:>6} {:>6}  file", "coverage", "run", "lines");
    for (name, lines) in files {
        text += &row(count_run(lines), lines.len(), name);
        text += &not_run(lines);
    }
    let run = files.iter().map(|(_, lines)| count_run(lines)).sum();
    let found = files.iter().map(|(_, lines)| lines.len()).sum();
    text + &row(run, found, "all files")
}

/// Such as ` (not run: 4, 9-12)`. A range runs across lines that hold no code.
fn not_run(lines: &Lines) -> String {
    let lines: Vec<_> = lines.iter().collect();
    let missed = lines.split(|(_, count)| **count > 0);
    let mut ranges: Vec<_> = missed
        .filter_map(|range| match range {
            [] => None,
            [(only, _)] => Some(only.to_string()),
            [(first, _), .., (last, _)] => Some(format!("{first}-{last}")),
        })
        .collect();
    if ranges.len() > MAX_RANGES_SHOWN {
        ranges.truncate(MAX_RANGES_SHOWN);
        ranges.push("…".into());
    }
    match ranges.is_empty() {
        true => String::new(),
        false => format!(" (not run: {})", ranges.join(", ")),
    }
}
