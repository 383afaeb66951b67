//! A run's progress, on stderr.

use std::io::{self, Write};
use std::time::SystemTime;

use airsl_wasm::agents::{Event, EventKind};
use airsl_wasm::printable;

use crate::terminal::one_line;

/// Tool arguments and results can be whole files; the store has them in full.
const MAX_SHOWN_CHARACTERS: usize = 400;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Every turn, for someone who is watching.
    Turns,
    /// The start and the result of each run, with the time.
    Log,
}

/// Later lines are indented, so that none can pass for a note of its own.
pub fn note(agent: &str, label: &str, text: &str) {
    let line = format!(
        "[{}] {label}: {}",
        one_line(agent),
        text.trim_end().replace('\n', "\n    ")
    );
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", printable(&line));
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_SHOWN_CHARACTERS) {
        Some((end, _)) => format!("{}… ({} bytes)", &text[..end], text.len()),
        None => text.into(),
    }
}

pub fn show(event: Event<'_>, detail: Detail) {
    let (label, text) = match event.kind {
        EventKind::Started(id) => ("session", id.into()),
        EventKind::Printed(text) => ("print", text.into()),
        EventKind::Warning(text) => ("warning", text.into()),
        EventKind::NotifyOnly {
            session_id,
            content,
            ..
        } => ("notice", format!("to {session_id}: {content}")),
        EventKind::ScheduleReloaded(entries) => {
            ("schedule", format!("reloaded; entries: {entries}"))
        }
        EventKind::Compacted {
            from_bytes,
            to_bytes,
            ..
        } => (
            "compacted",
            format!("from {from_bytes} to {to_bytes} bytes"),
        ),
        EventKind::Finished(run) if detail == Detail::Log => ("finished", shortened(&run.message)),
        _ if detail == Detail::Log => return,
        EventKind::Reply(reply) if !reply.content.is_empty() => ("model", reply.content.clone()),
        EventKind::ToolCall(call) => ("call", shortened(&format!("{} {}", call.name, call.input))),
        EventKind::ToolResult(result) => ("result", shortened(&result.content)),
        EventKind::Nudge(text) => ("nudge", text.into()),
        _ => return,
    };
    if detail == Detail::Log {
        let _ = write!(
            io::stderr(),
            "{} ",
            humantime::format_rfc3339_seconds(SystemTime::now())
        );
    }
    note(event.agent, label, &text);
}
