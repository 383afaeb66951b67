//! Drafting a policy from what a run did.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::document::read_text;
use super::hosts::Breadth;
use super::parts::Unit;
use super::reader::climbs;
use super::{Access, HostPattern, PolicyError, ToolPattern};
use crate::base::text::is_unsafe;
use crate::base::{AuditRecord, Usage};

const MAX_LINE_BYTES: u64 = 1 << 20;
/// With more entries than this in one directory, the directory is granted instead.
const MOST_SIBLINGS: usize = 8;
/// No directory as shallow as `/etc` or `/home/NAME` is granted on a guess.
const SHALLOWEST_GUESS: usize = 3;
/// Under `trusted` Lua reads these for itself. A script that wants one is refused it in the next round.
const SEARCH_PATHS: [&str; 4] = ["LUA_PATH", "LUA_PATH_5_4", "LUA_CPATH", "LUA_CPATH_5_4"];
const MIB: u64 = 1 << 20;

/// Each target, and whether the policy of the run refused it.
type Targets<T> = BTreeMap<T, bool>;

/// Drafts the narrowest reasonable policy that allows what a run did, or was refused.
///
/// The script chose what it asked for, so the draft is something to review, not to trust.
#[derive(Clone, Debug, Default)]
pub struct PolicyLearner {
    read: Targets<PathBuf>,
    write: Targets<PathBuf>,
    variables: Targets<String>,
    programs: Targets<String>,
    hosts: Targets<String>,
    tools: Targets<String>,
    uses_kv: bool,
    /// What a sealed policy refused.
    access: BTreeSet<Access>,
    /// The table that each belongs under, and what the audit says of it.
    secrets: BTreeSet<(&'static str, String)>,
    temporary: BTreeSet<PathBuf>,
    left_out: BTreeSet<(String, String)>,
    report: Option<Report>,
}

#[derive(Deserialize)]
struct Record {
    operation: String,
    target: String,
    allowed: bool,
}

#[derive(Clone, Debug, Deserialize)]
struct Report {
    outcome: String,
    fuel: u64,
    instructions: u64,
    peak_memory_bytes: u64,
    wall_ms: f64,
    output_bytes: u64,
    disk_bytes: u64,
}

impl PolicyLearner {
    /// One that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes in one use of authority.
    pub fn observe(&mut self, record: &AuditRecord) {
        self.note(record.operation, &record.target, !record.allowed);
    }

    /// Draws the limits from this usage.
    pub fn observe_usage(&mut self, usage: &Usage) {
        self.report = Some(Report {
            outcome: usage.outcome.to_string(),
            fuel: usage.fuel,
            instructions: usage.instructions,
            peak_memory_bytes: usage.peak_memory_bytes,
            wall_ms: usage.wall.as_secs_f64() * 1000.0,
            output_bytes: usage.output_bytes,
            disk_bytes: usage.disk_bytes,
        });
    }

    /// Takes in a file that `--audit` wrote.
    pub fn read_audit(&mut self, path: impl AsRef<Path>) -> Result<(), PolicyError> {
        let path = path.as_ref();
        let unreadable = |cause| PolicyError::unreadable("audit file", path, cause);
        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        for number in 1.. {
            let invalid = |reason: String| {
                PolicyError::new(format!("not an audit record: {reason}")).at(path, number)
            };
            let mut line = String::new();
            match (&mut file)
                .take(MAX_LINE_BYTES)
                .read_line(&mut line)
                .map_err(unreadable)? as u64
            {
                0 => break,
                MAX_LINE_BYTES => return Err(invalid("the line is longer than 1 MiB".into())),
                _ => {}
            }
            let text = without_mark(&line).trim();
            if !text.is_empty() {
                let record: Record =
                    serde_json::from_str(text).map_err(|cause| invalid(cause.to_string()))?;
                self.note(&record.operation, &record.target, !record.allowed);
            }
        }
        Ok(())
    }

    /// Draws the limits from a file that `--report` wrote.
    pub fn read_report(&mut self, path: impl AsRef<Path>) -> Result<(), PolicyError> {
        let path = path.as_ref();
        let report = serde_json::from_str(without_mark(&read_text("report", path)?));
        self.report = Some(report.map_err(|cause| PolicyError::unreadable("report", path, cause))?);
        Ok(())
    }

    fn note(&mut self, operation: &str, target: &str, refused: bool) {
        let path = Path::new(target);
        let is_name = !target.is_empty() && !target.contains('\0');
        let is_path = is_name && path.is_absolute() && !climbs(path);
        let seen = match operation {
            "fs.read" | "fs.stat" | "fs.list" | "fs.walk" | "fs.chdir" | "proc.cwd" if is_path => {
                self.read.entry(path.into()).or_default()
            }
            "fs.write" | "fs.mkdir" | "fs.remove" | "fs.rename" | "fs.temporary" if is_path => {
                self.temporary
                    .extend((operation == "fs.temporary").then(|| path.into()));
                self.write.entry(path.into()).or_default()
            }
            "env.get" if !refused && SEARCH_PATHS.contains(&target) => return,
            "env.get" | "env.set" if is_name => self.variables.entry(target.into()).or_default(),
            "proc.run" | "proc.which" if is_name => self.programs.entry(target.into()).or_default(),
            // A script must not be able to spell a pattern into the draft.
            "http.request"
                if target
                    .parse()
                    .is_ok_and(|host: HostPattern| host.breadth == Breadth::Itself) =>
            {
                self.hosts.entry(target.into()).or_default()
            }
            "tools.call"
                if target
                    .parse()
                    .is_ok_and(|tool: ToolPattern| !tool.is_open_ended) =>
            {
                self.tools.entry(target.into()).or_default()
            }
            "tools.list" if !refused => return,
            "access" if let Ok(access) = target.parse::<Access>() => {
                return self.access.extend([access]);
            }
            "secret.header" => {
                return self
                    .secrets
                    .extend([("[[capabilities.http.secrets]]", target.into())]);
            }
            "secret.sign" | "secret.verify" => {
                return self
                    .secrets
                    .extend([("[capabilities.secrets]", target.into())]);
            }
            "require" | "host.call" => return,
            _ if operation.starts_with("kv.") => return self.uses_kv = true,
            _ => return self.left_out.extend([(operation.into(), target.into())]),
        };
        *seen |= refused;
    }

    /// The draft, as the text of a policy file.
    pub fn to_toml(&self) -> String {
        let mut text = "# Drafted from an audited run. The script chose these: review each line.\nversion = 1\n".to_owned();
        if !self.access.is_empty() {
            let names: Vec<_> = self
                .access
                .iter()
                .map(|access| quoted(access.name()))
                .collect();
            let _ = writeln!(
                text,
                "extends = \"sealed\"\naccess = [{}] # was refused",
                names.join(", ")
            );
        }
        let lists = [
            ("fs.read", self.roots(&self.read)),
            ("fs.write", self.roots(&self.write)),
            ("env.read", self.variables.clone()),
            ("proc.run", self.programs.clone()),
            ("http.hosts", self.hosts.clone()),
            ("tools.call", self.tools.clone()),
        ];
        if self.uses_kv || lists.iter().any(|(_, targets)| !targets.is_empty()) {
            text += "\n[capabilities]\n";
        }
        for (key, targets) in lists.iter().filter(|(_, targets)| !targets.is_empty()) {
            let _ = writeln!(text, "{key} = [");
            for (target, refused) in targets {
                let remark = if *refused { " # was refused" } else { "" };
                let _ = writeln!(text, "  {},{remark}", quoted(&target.replace('$', "$$")));
            }
            text += "]\n";
        }
        if self.uses_kv {
            text += "kv.file = \"kv.sqlite\" # the audit does not name the store\n";
        }
        for (table, secret) in &self.secrets {
            let secret = quoted(secret);
            let _ = writeln!(
                text,
                "# The run needs a secret, which only you can add, under {table}: {secret}"
            );
        }
        for (operation, target) in &self.left_out {
            let _ = writeln!(
                text,
                "# Left out, as no grant fits: {} of {}",
                quoted(operation),
                quoted(target)
            );
        }
        text + &self.report.as_ref().map(Report::limits).unwrap_or_default()
    }

    fn roots(&self, paths: &Targets<PathBuf>) -> Targets<String> {
        let paths = paths
            .iter()
            .map(|(path, refused)| (self.repeatable(path), *refused));
        let paths = outermost(paths);
        let mut siblings: BTreeMap<_, usize> = BTreeMap::new();
        for parent in paths.keys().filter_map(|path| path.parent()) {
            *siblings.entry(parent).or_default() += 1;
        }
        let is_crowded = |parent: &&Path| {
            siblings[parent] > MOST_SIBLINGS && parent.iter().count() > SHALLOWEST_GUESS
        };
        let widened = paths
            .iter()
            .map(|(path, refused)| (path.parent().filter(is_crowded).unwrap_or(path), *refused));
        let named = |(path, refused): (&Path, bool)| (path.to_string_lossy().into(), refused);
        outermost(widened).into_iter().map(named).collect()
    }

    /// A temporary entry has another name on every run, so it takes the directory that holds it.
    fn repeatable<'a>(&self, path: &'a Path) -> &'a Path {
        let holder = |entry: &'a Path| {
            let is_ours = entry.file_name()?.as_encoded_bytes().starts_with(b"airsl-");
            entry
                .parent()
                .filter(|parent| is_ours && self.temporary.contains(*parent))
        };
        path.ancestors().find_map(holder).unwrap_or(path)
    }
}

/// Drops each path that lies under another.
fn outermost<'a>(paths: impl Iterator<Item = (&'a Path, bool)>) -> Targets<&'a Path> {
    let mut sorted: Vec<_> = paths.collect();
    sorted.sort();
    let mut kept: Targets<&Path> = Targets::new();
    for (path, refused) in sorted {
        let above = kept
            .keys()
            .next_back()
            .filter(|last| path.starts_with(last));
        *kept.entry(above.copied().unwrap_or(path)).or_default() |= refused;
    }
    kept
}

impl Report {
    fn limits(&self) -> String {
        let twice = |used: u64, step: u64| {
            // The largest integer that TOML has.
            let most = i64::MAX as u64 / step * step;
            used.saturating_mul(2)
                .clamp(step, most)
                .next_multiple_of(step)
        };
        let size = |used, step| quoted(&Unit::Bytes.show(Some(twice(used, step))));
        // Time depends on the machine's load, so it gets far more room.
        let seconds = ((self.wall_ms / 100.0).ceil() as u64).clamp(5, u32::MAX.into());
        let caveat = match self.outcome.as_str() {
            "ok" => String::new(),
            outcome => format!(
                "# The run ended early ({}), so a whole one may need more.\n",
                quoted(outcome)
            ),
        };
        format!(
            "\n# Twice what the run used, rounded up; ten times for time.\n{caveat}[limits]\n\
             memory = {}\ninstructions = {}\nfuel = {}\ntimeout = \"{seconds}s\"\noutput = {}\ndisk = {}\n",
            size(self.peak_memory_bytes, MIB),
            twice(self.instructions, 100_000),
            twice(self.fuel, 10_000_000),
            size(self.output_bytes, MIB / 16),
            size(self.disk_bytes, MIB / 16),
        )
    }
}

fn without_mark(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// A TOML string on one line, with nothing in it that a terminal would act on.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_control() || is_unsafe(character) => {
            format!("\\u{:04X}", u32::from(character))
        }
        _ => character.into(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
