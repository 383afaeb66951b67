//! Findings as text for a person, or as JSON for a program.

use std::io::{self, IsTerminal};

use airsl_wasm::printable;
use annotate_snippets::Level;
use serde::Serialize;

use super::finding::{Finding, Rule};
use super::project::File;
use crate::terminal::excerpt::renderer;
use crate::terminal::{Failure, Finished, one_line, say, write_line};

const JSON_FORMAT: u32 = 1;
/// For one file. The rest are only counted.
const MAX_SHOWN: usize = 500;

#[derive(Serialize)]
pub struct Report {
    #[serde(skip)]
    as_json: bool,
    format: u32,
    files: usize,
    errors: usize,
    warnings: usize,
    findings: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    rule: String,
    severity: &'static str,
    file: String,
    line: usize,
    column: usize,
    end_line: usize,
    end_column: usize,
    message: String,
    help: Option<String>,
    replacement: Option<String>,
}

impl Report {
    pub fn new(as_json: bool) -> Self {
        Self {
            as_json,
            format: JSON_FORMAT,
            files: 0,
            errors: 0,
            warnings: 0,
            findings: Vec::new(),
        }
    }

    pub fn add(&mut self, file: &File, mut findings: Vec<Finding>) -> Result<(), Failure> {
        findings.sort_by_key(|finding| (finding.span.start, finding.rule));
        let warnings = findings
            .iter()
            .filter(|finding| finding.rule.is_warning())
            .count();
        self.files += 1;
        self.warnings += warnings;
        self.errors += findings.len() - warnings;
        if let Some(next) = findings.get(MAX_SHOWN) {
            let message = format!(
                "{} more finding(s), from here on, are not shown",
                findings.len() - MAX_SHOWN
            );
            findings[MAX_SHOWN] = Finding::new(Rule::NotLinted, &next.span, message);
            findings.truncate(MAX_SHOWN + 1);
            self.warnings += 1;
        }
        for finding in findings {
            match self.as_json {
                true => self.findings.push(entry(file, finding)),
                false => write_line(&text(file, &finding))?,
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Finished {
        match self.as_json {
            true => write_line(&serde_json::to_string(&self)?)?,
            false => say(format!(
                "{} file(s) linted, {} error(s), {} warning(s)",
                self.files, self.errors, self.warnings
            ))?,
        }
        Ok(u8::from(self.errors > 0).into())
    }
}

fn entry(file: &File, finding: Finding) -> Entry {
    let (source, span) = (&file.source, finding.span);
    Entry {
        rule: finding.rule.name(),
        severity: match finding.rule.is_warning() {
            true => "warning",
            false => "error",
        },
        file: file.path.to_string_lossy().into(),
        line: source.line_at(span.start),
        column: source.column_at(span.start),
        end_line: source.line_at(span.end),
        end_column: source.column_at(span.end),
        message: finding.message,
        help: finding.help,
        replacement: finding.replacement,
    }
}

fn text(file: &File, finding: &Finding) -> String {
    let safe = |text: &str| one_line(&printable(text));
    let level = match finding.rule.is_warning() {
        true => Level::WARNING,
        false => Level::ERROR,
    };
    let excerpt = file
        .source
        .excerpt(&file.path.to_string_lossy(), &finding.span);
    let help = finding
        .help
        .as_deref()
        .map(|help| Level::HELP.message(safe(help)));
    let title = level.primary_title(safe(&finding.message));
    let group = title
        .id(finding.rule.name())
        .element(excerpt)
        .elements(help);
    renderer(io::stdout().is_terminal()).render(&[group]) + "\n"
}
