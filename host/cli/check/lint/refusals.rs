//! The rule about literals that the policy would refuse.
//!
//! This file knows which argument of a function names a path, a host, a variable or a program.
//! Whether that is allowed is for the gate to say.

use std::path::Path;

use airsl_wasm::{Attempt, LuaFeature};

use super::finding::{Finding, Rule, Span};
use super::project::Surroundings;
use super::sandbox::Sandbox;
use super::syntax::{ANY, Call, Facts, Shape, Value};
use crate::terminal::Failure;

type Use = fn(String) -> Attempt;

/// What a call would try, each with the place that says so.
#[derive(Default)]
struct Attempts(Vec<(Attempt, Span)>);

pub fn judge(
    call: &Call,
    facts: &Facts,
    around: &Surroundings,
    sandbox: &Sandbox,
) -> Result<Vec<Finding>, Failure> {
    let (function, mut findings) = (call.function.dotted(), Vec::new());
    // There it gives nil, which is how libraries look for optional variables.
    if function == "os.getenv" && sandbox.policy.has_feature(LuaFeature::Standalone) {
        return Ok(findings);
    }
    if is_ready_for_refusal(&function, call, facts) {
        return Ok(findings);
    }
    for (attempt, span) in Attempts::of(&function, call).0 {
        if around.changes_directory() && has_relative_path(&attempt) {
            continue;
        }
        if let Some(reason) = sandbox.refusal(attempt)? {
            let function = function.trim_start_matches("airsstack.");
            let message = format!("{function} would be denied: {reason}");
            findings.push(Finding::new(Rule::Refused, &span, message));
        }
    }
    Ok(findings)
}

fn is_ready_for_refusal(function: &str, call: &Call, facts: &Facts) -> bool {
    let gives_nil = matches!(function, "io.open" | "os.remove" | "os.rename");
    call.is_protected
        || (gives_nil && call.is_tested)
        || (facts.asks_for_grants && call.is_conditional)
}

fn has_relative_path(attempt: &Attempt) -> bool {
    use Attempt::{Read, ReadEntry, WorkIn, Write, WriteEntry};
    matches!(attempt, Read(path) | Write(path) | ReadEntry(path) | WriteEntry(path) | WorkIn(path)
        if Path::new(path).is_relative())
}

/// What is done with each of the first arguments, for the functions that take plain strings.
fn uses(function: &str) -> &'static [Use] {
    use Attempt::{Program, Read, ReadEntry, Variable, Write, WriteEntry};
    match function.strip_prefix("airsstack.").unwrap_or(function) {
        "fs.read" | "fs.read_bytes" | "fs.read_lines" | "fs.lines" | "fs.exists" | "fs.is_file"
        | "fs.is_dir" | "fs.stat" | "fs.canonicalize" | "fs.list" | "fs.walk" | "glob.walk"
        | "csv.rows" | "hash.hash_file" | "io.lines" | "io.input" => &[Read],
        "fs.lstat" => &[ReadEntry],
        "fs.same_content" => &[Read, Read],
        "fs.write"
        | "fs.append"
        | "fs.atomic_write"
        | "fs.create_exclusive"
        | "fs.mkdir"
        | "io.output" => &[Write],
        "fs.remove" | "fs.remove_dir" | "os.remove" => &[WriteEntry],
        "fs.copy" => &[Read, Write],
        "fs.rename" => &[Write, Write],
        "os.rename" => &[WriteEntry, WriteEntry],
        "env.get" | "env.set" | "os.getenv" => &[Variable],
        "proc.which" => &[Program],
        _ => &[],
    }
}

impl Attempts {
    fn of(function: &str, call: &Call) -> Self {
        let (mut attempts, arguments) = (Self::default(), &call.arguments);
        match (function, &arguments[..]) {
            ("airsstack.http.request", [request, ..]) => attempts.request(request),
            ("airsstack.http.request_all", [list, ..]) => {
                list.items().for_each(|request| attempts.request(request));
            }
            ("airsstack.proc.run", [words, rest @ ..]) => attempts.process(words, rest.first()),
            ("io.open", [path, rest @ ..]) => {
                attempts.open(path, rest.first().map_or(Some("r"), Value::text));
            }
            ("os.execute" | "io.popen", [line, ..]) => {
                if matches!(line.shape, Shape::Text(_) | Shape::Start(_)) {
                    attempts.0.push((Attempt::Shell, line.span.clone()));
                }
            }
            _ => {
                for (usage, argument) in uses(function).iter().zip(arguments) {
                    attempts.add(*usage, Some(argument));
                }
            }
        }
        attempts
    }

    fn add(&mut self, usage: Use, value: Option<&Value>) {
        if let Some(Value {
            shape: Shape::Text(text),
            span,
        }) = value
        {
            self.0.push((usage(text.to_string()), span.clone()));
        }
    }

    fn open(&mut self, path: &Value, mode: Option<&str>) {
        let Some(mode) = mode else { return };
        if mode.contains(['r', '+']) {
            self.add(Attempt::Read, Some(path));
        }
        if mode.contains(['w', 'a', '+']) {
            self.add(Attempt::Write, Some(path));
        }
    }

    fn process(&mut self, words: &Value, options: Option<&Value>) {
        self.add(Attempt::Program, words.items().next());
        let Some(options) = options else { return };
        self.add(Attempt::WorkIn, options.field("cwd"));
        if let Some(variables) = options.field("env") {
            let names = variables.fields().filter(|(name, _)| *name != ANY);
            let attempt = |(name, _): (&str, _)| Attempt::Variable(name.into());
            self.0
                .extend(names.map(|field| (attempt(field), variables.span.clone())));
        }
    }

    fn request(&mut self, options: &Value) {
        self.add(Attempt::Write, options.field("save"));
        let Some(url) = options.field("url") else {
            return;
        };
        let method = match (options.field("method"), options.field("json")) {
            _ if options.field(ANY).is_some() => None,
            (Some(method), _) => method.text(),
            (None, None) => Some("GET"),
            (None, Some(body)) => matches!(body.shape, Shape::Table(_)).then_some("POST"),
        };
        let attempt = match (&url.shape, method) {
            (Shape::Text(url), Some(method)) => Attempt::Request(method.into(), url.to_string()),
            (Shape::Text(url), None) => Attempt::Origin(url.to_string()),
            (Shape::Start(url), _) if holds_whole_host(url) => Attempt::Origin(url.to_string()),
            _ => return,
        };
        self.0.push((attempt, url.span.clone()));
    }
}

fn holds_whole_host(start: &str) -> bool {
    let after_scheme = start.split_once("://");
    after_scheme.is_some_and(|(_, rest)| rest.contains(['/', '?', '#']))
}
