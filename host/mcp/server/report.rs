//! What a model is told of a run.

use std::fmt::{Display, Write};

use rmcp::model::{CallToolResult, ContentBlock};
use serde::Serialize;
use serde_json::{Value, json};

use super::description;
use crate::plumbing::JsonForm;
use crate::{Error, Policy, Run, Usage};

/// It serializes to the structured content.
#[derive(Default, Serialize)]
pub struct Report(Box<Parts>);

#[derive(Default, Serialize)]
struct Parts {
    stdout: String,
    stderr: String,
    values: Vec<Value>,
    /// Takes the place of `values`, where they are too long.
    #[serde(skip_serializing_if = "Option::is_none")]
    values_text: Option<String>,
    /// Whether anything was cut.
    cut: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Problem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<Session>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recording: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Default, Serialize)]
struct Problem {
    kind: &'static str,
    message: String,
    line: Option<u32>,
    traceback: String,
    /// For a refusal or a breach: what the policy allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed: Option<String>,
    #[serde(skip)]
    is_about_the_policy: bool,
}

#[derive(Serialize)]
struct Session {
    name: String,
    new: bool,
    kept: bool,
}

impl Problem {
    fn of(error: &Error) -> Self {
        let report = error.report();
        Self {
            kind: report.kind,
            message: report.message,
            line: report.line,
            traceback: report.traceback,
            allowed: None,
            is_about_the_policy: matches!(error, Error::Denied(_))
                || error.exhausted_limit().is_some(),
        }
    }
}

impl Report {
    pub fn of<T>(run: &Run<T>) -> Self {
        let values = match &run.result {
            Ok(_) => run.values.to::<Vec<crate::Value>>(),
            Err(_) => Ok(Vec::new()),
        };
        let error = run.result.as_ref().err().or(values.as_ref().err());
        let json = |value| json!(JsonForm(value));
        Self(Box::new(Parts {
            stdout: String::from_utf8_lossy(&run.stdout).into(),
            stderr: String::from_utf8_lossy(&run.stderr).into(),
            error: error
                .filter(|error| !matches!(error, Error::Exit(0)))
                .map(Problem::of),
            values: values.iter().flatten().map(json).collect(),
            usage: Some(run.usage.clone()),
            ..Parts::default()
        }))
    }

    /// For a call that ran no Lua.
    pub fn refusal(kind: &'static str, message: impl Display) -> Self {
        let error = Problem {
            kind,
            message: message.to_string(),
            ..Problem::default()
        };
        Self(Box::new(Parts {
            error: Some(error),
            ..Parts::default()
        }))
    }

    pub(super) fn note_session(&mut self, name: &str, new: bool, kept: bool) {
        let (notes, name) = (&mut self.0.notes, name.to_owned());
        if new {
            notes.push(format!(
                "the session `{name}` is new, with no earlier globals"
            ));
        }
        if !kept {
            notes.push(format!(
                "the session `{name}` has ended, and its globals are gone"
            ));
        }
        self.0.session = Some(Session { name, new, kept });
    }

    pub(super) fn note_recording(&mut self, saved: Result<String, String>) {
        match saved {
            Ok(name) => self.0.recording = Some(name),
            Err(cause) => self
                .0
                .notes
                .push(format!("the run was not recorded: {cause}")),
        }
    }

    /// The result of `run_lua`.
    pub(super) fn into_result(mut self, policy: &Policy, most_bytes: usize) -> CallToolResult {
        if let Some(problem) = &mut self.0.error
            && problem.is_about_the_policy
        {
            problem.allowed = Some(description::allowances(policy));
        }
        self.0.shorten(most_bytes);
        let mut text = self.0.text();
        if let Some(usage) = &self.0.usage {
            let (outcome, fuel) = (usage.outcome, usage.fuel);
            let milliseconds = usage.wall.as_secs_f64() * 1000.0;
            let _ = write!(text, "usage: {outcome}, {fuel} fuel, {milliseconds:.1} ms");
        }
        let mut structured = json!(self);
        // The tool's description has them.
        if let Some(Value::Object(usage)) = structured.get_mut("usage") {
            usage.remove("limits");
        }
        result(self.0.error.is_some(), text, Some(structured))
    }

    /// The result of an extension's tool, whose structured content is what its handler returned.
    pub(super) fn into_event_result(mut self, most_bytes: usize) -> CallToolResult {
        let value = self.0.values.pop().unwrap_or_default();
        self.0.shorten(most_bytes);
        let mut text = self.0.text();
        if self.0.error.is_some() {
            return result(true, text, None);
        }
        let mut shown = value.as_str().map_or_else(|| value.to_string(), Into::into);
        cut_middle(&mut shown, most_bytes);
        text.insert_str(0, &(shown + "\n"));
        result(false, text, Some(value).filter(Value::is_object))
    }
}

impl Parts {
    fn values_as_text(&self) -> String {
        let texts: Vec<_> = self.values.iter().map(Value::to_string).collect();
        texts.join(", ")
    }

    fn shorten(&mut self, most_bytes: usize) {
        let mut values = self.values_as_text();
        if cut_middle(&mut values, most_bytes) {
            (self.values, self.values_text, self.cut) = (Vec::new(), Some(values), true);
        }
        let problem = self.error.iter_mut();
        let problem = problem.flat_map(|problem| [&mut problem.message, &mut problem.traceback]);
        for text in problem.chain([&mut self.stdout, &mut self.stderr]) {
            self.cut |= cut_middle(text, most_bytes);
        }
    }

    /// Whole lines, or nothing.
    fn text(&self) -> String {
        let mut text = String::new();
        let mut add = |label: &str, body: &str| {
            if !body.is_empty() {
                let end = if body.ends_with('\n') { "" } else { "\n" };
                let _ = write!(text, "{label}{body}{end}");
            }
        };
        add("", &self.stdout);
        add("stderr: ", &self.stderr);
        let values = self.values_text.clone();
        add(
            "returned: ",
            &values.unwrap_or_else(|| self.values_as_text()),
        );
        if let Some(problem) = &self.error {
            let line = problem.line.map(|line| format!(" at line {line}"));
            let label = format!("error ({}){}: ", problem.kind, line.unwrap_or_default());
            add(&label, &format!("{}\n", problem.message));
            add("traceback:\n", &problem.traceback);
            add("", problem.allowed.as_deref().unwrap_or_default());
        }
        self.notes.iter().for_each(|note| add("note: ", note));
        text
    }
}

pub(super) fn result(is_error: bool, text: String, structured: Option<Value>) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text.trim_end())]);
    result.is_error = Some(is_error);
    result.structured_content = structured;
    result
}

/// Keeps the start and the end, and says whether anything was cut.
pub(super) fn cut_middle(text: &mut String, most_bytes: usize) -> bool {
    let length = text.len();
    if length <= most_bytes {
        return false;
    }
    let start = text.floor_char_boundary(most_bytes / 2);
    let end = text.ceil_char_boundary(length - most_bytes / 2);
    let notice = format!("\n[… {} of {length} bytes cut …]\n", end - start);
    text.replace_range(start..end, &notice);
    true
}
