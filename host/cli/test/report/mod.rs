//! Gathering the results, and writing them in the chosen format.

mod json;
mod junit;
mod pretty;
mod tap;

use std::io::{self, Write};
use std::path::Path;

use airsl_wasm::{OutputStream, printable};

use super::file::{Case, Event};
use crate::terminal::{Failure, one_line, say};

/// Of each stream, for each test. Programs that read reports refuse much larger texts.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For people
    Pretty,
    /// JUnit XML
    Junit,
    /// The Test Anything Protocol, version 13
    Tap,
    /// One JSON object
    Json,
}

impl Format {
    /// Tells the user something, without spoiling a report that a program will read.
    pub fn note(self, text: &str) -> Result<(), Failure> {
        match self {
            Self::Pretty => say(text),
            _ => Ok(writeln!(io::stderr(), "{}", printable(text))?),
        }
    }
}

pub struct Report {
    format: Format,
    files: Vec<FileReport>,
    tally: Tally,
    /// What the test that is running has printed.
    running: Option<Output>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
}

struct FileReport {
    path: String,
    cases: Vec<(Case, Output)>,
    /// What it printed outside any test.
    output: Output,
}

#[derive(Default)]
struct Output {
    stdout: Printed,
    stderr: Printed,
}

#[derive(Default)]
struct Printed {
    start: Vec<u8>,
    further_bytes: usize,
}

impl Printed {
    fn add(&mut self, bytes: &[u8]) {
        let kept = bytes.len().min(MAX_OUTPUT_BYTES - self.start.len());
        self.start.extend(&bytes[..kept]);
        self.further_bytes += bytes.len() - kept;
    }

    fn text(&self) -> String {
        let start = String::from_utf8_lossy(&self.start);
        match self.further_bytes {
            0 => start.into(),
            further => format!("{start}\n({further} more bytes are left out)\n"),
        }
    }
}

impl Case {
    /// One line that names it among all the files.
    fn title(&self, path: &str) -> String {
        match &self.name {
            Some(name) => one_line(&format!("{path}: {name}")),
            None => one_line(path),
        }
    }
}

impl Report {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            files: Vec::new(),
            tally: Tally::default(),
            running: None,
        }
    }

    pub fn start_file(&mut self, path: &Path) -> Result<(), Failure> {
        let path = path.display().to_string();
        match (self.format, self.files.last()) {
            (Format::Pretty, _) => say(one_line(&path))?,
            (Format::Tap, None) => tap::start()?,
            (Format::Tap, Some(previous)) => tap::output(&previous.output)?,
            _ => {}
        }
        self.files.push(FileReport {
            path,
            cases: Vec::new(),
            output: Output::default(),
        });
        Ok(())
    }

    pub fn add(&mut self, event: Event) -> Result<(), Failure> {
        let file = self.files.last_mut().expect("a file has been started");
        match event {
            Event::TestStarted => self.running = Some(Output::default()),
            Event::Output(stream, bytes) if self.format == Format::Pretty => {
                pretty::output(stream, &bytes);
            }
            Event::Output(stream, bytes) => {
                let output = self.running.as_mut().unwrap_or(&mut file.output);
                match stream {
                    OutputStream::Stdout => output.stdout.add(&bytes),
                    OutputStream::Stderr => output.stderr.add(&bytes),
                }
            }
            Event::Ended(case) => {
                let output = self.running.take().unwrap_or_default();
                match case.fault {
                    None => self.tally.passed += 1,
                    Some(_) => self.tally.failed += 1,
                }
                match self.format {
                    Format::Pretty => pretty::case(&case)?,
                    Format::Tap => {
                        tap::output(&std::mem::take(&mut file.output))?;
                        tap::output(&output)?;
                        tap::case(self.tally.passed + self.tally.failed, &file.path, &case)?;
                    }
                    Format::Junit | Format::Json => {}
                }
                file.cases.push((*case, output));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Tally, Failure> {
        match self.format {
            Format::Pretty => pretty::finish(&self),
            Format::Junit => junit::write(&self),
            Format::Tap => tap::finish(&self),
            Format::Json => json::write(&self),
        }?;
        Ok(self.tally)
    }
}
