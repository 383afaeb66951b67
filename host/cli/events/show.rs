//! What the `events` commands print.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use airsl_wasm::events::{
    self, DeadLetter, Invocation, Pruned, Receipt, Record, Reply, Report, Retry, RunRecord,
    Summary, WorkerStatus,
};
use serde::Serialize;

use crate::terminal::{Failure, Finished, one_line, say};

pub const DISCARDED: &str =
    "a delayed event does not outlast a run in memory; add --store to keep it for a worker";

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints one line of JSON, or else lines in which no script's text can start another.
    pub fn print(self, value: &impl Serialize, lines: impl FnOnce() -> Vec<String>) -> Finished {
        if self.json {
            writeln!(std::io::stdout(), "{}", serde_json::to_string(value)?)?;
        } else {
            lines().iter().try_for_each(|line| say(one_line(line)))?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// With `--json`, an error goes to stdout as well.
    pub fn checked<T>(self, result: events::Result<T>) -> Result<T, Failure> {
        result.or_else(|error| {
            self.print(&serde_json::json!({ "error": error }), Vec::new)?;
            Err(error.into())
        })
    }
}

pub fn receipt(receipt: &Receipt) -> String {
    format!(
        "{} {} (sequence {})",
        receipt.event_id, receipt.topic, receipt.sequence
    )
}

fn time(milliseconds: u64) -> String {
    let time = jiff::Timestamp::from_millisecond(milliseconds.try_into().unwrap_or(i64::MAX));
    format!("{:.0}", time.unwrap_or(jiff::Timestamp::MAX))
}

fn error(error: &events::Error) -> String {
    let cause = error
        .provider_code
        .clone()
        .unwrap_or(error.kind.to_string());
    format!("{cause}: {}", error.message)
}

pub fn run(run: &RunRecord) -> String {
    let mut line = format!(
        "{}: {}",
        run.agent_id.as_deref().unwrap_or("(nobody)"),
        run.status
    );
    if let Some(status) = run
        .handler_status
        .as_ref()
        .filter(|status| *status != "handled")
    {
        line += &format!(" as {status}");
    }
    if run.attempts > 1 {
        line += &format!(" after {} tries", run.attempts);
    }
    if let Some(due) = run.retry_at {
        line += &format!(", to be retried at {}", time(due));
    }
    match run.error.as_ref().map(error).or(run.output.clone()) {
        Some(detail) => format!("{line}: {detail}"),
        None => line,
    }
}

fn outcome(
    runs: &[RunRecord],
    invoked: Option<&Invocation>,
    letter: Option<&DeadLetter>,
) -> Vec<String> {
    let mut lines = Vec::new();
    for ended in runs {
        lines.push(format!("  {}", run(ended)));
        let observations = ended.observations.iter();
        lines.extend(observations.map(|seen| format!("    {}: {}", seen.level, seen.message)));
    }
    lines.extend(invoked.map(|invoked| {
        let detail = invoked.output.as_deref().or(invoked.error.as_deref());
        format!(
            "  capability {}: {}",
            invoked.status,
            detail.unwrap_or_default()
        )
    }));
    lines.extend(letter.map(|letter| match letter.replay_count {
        0 => format!("  dead letter: {}", error(&letter.reason)),
        count => format!(
            "  dead letter (redrives: {count}): {}",
            error(&letter.reason)
        ),
    }));
    lines
}

fn report(verb: &str, ran: &Report, is_stored: bool) -> Vec<String> {
    let mut lines = vec![format!("{verb} {}", receipt(&ran.receipt))];
    lines.extend(ran.deliveries.iter().filter_map(|delivery| {
        let refusal = error(delivery.refused.as_ref()?);
        Some(format!("  {}: refused: {refusal}", delivery.agent_id))
    }));
    lines.extend(outcome(
        &ran.runs,
        ran.capability.as_ref(),
        ran.dead_letters.first(),
    ));
    lines.extend(
        ran.emitted
            .iter()
            .flat_map(|child| report("emitted", child, is_stored)),
    );
    let delayed = ran.delayed.iter();
    lines.extend(delayed.map(|child| match is_stored {
        true => format!("delayed {}, for a worker", receipt(child)),
        false => format!("discarded {}: {DISCARDED}", receipt(child)),
    }));
    lines
}

pub fn ran(first: &Report, retries: &[Retry], is_stored: bool) -> Vec<String> {
    let mut lines = report("published", first, is_stored);
    for retry in retries {
        lines.extend(
            retry
                .replay
                .iter()
                .flat_map(|replay| report("redrove", replay, is_stored)),
        );
        lines.extend(
            retry
                .skipped
                .map(|why| format!("skipped {}: {why}", retry.event_id)),
        );
    }
    lines
}

pub fn logs(
    record: &Record,
    invoked: Option<&Invocation>,
    letter: Option<&DeadLetter>,
) -> Vec<String> {
    let (id, topic) = (&record.event.event_id, &record.event.topic);
    let mut heading = format!(
        "{id} {topic} (sequence {}): {}",
        record.sequence, record.status
    );
    if let Some(due) = record.event.metadata.not_before {
        heading += &format!(", delayed until {}", time(due));
    }
    [vec![heading], outcome(&record.runs, invoked, letter)].concat()
}

pub fn status(workers: &[WorkerStatus], backlog: &BTreeMap<String, u64>) -> Vec<String> {
    let mut lines = Vec::new();
    for worker in workers {
        let state = if worker.running { "running" } else { "ended" };
        lines.push(format!(
            "{} (pid {}): {state}",
            worker.worker_id, worker.pid
        ));
        lines.extend(worker.agents.iter().map(|agent| {
            format!(
                "  {}: {}, generation {}, {} handled, {} failed",
                agent.agent_id, agent.state, agent.generation_id, agent.handled, agent.failed
            )
        }));
    }
    if !workers.iter().any(|worker| worker.running) {
        lines.push("no worker is running".into());
    }
    lines.extend(
        backlog
            .iter()
            .map(|(queue, count)| format!("waiting for {queue}: {count}")),
    );
    lines
}

pub fn pruned(pruned: &Pruned) -> Vec<String> {
    vec![
        format!("removed events: {}", pruned.events),
        format!("removed recovered dead letters: {}", pruned.dead_letters),
        format!("kept as unfinished or dead-lettered: {}", pruned.kept),
    ]
}

pub fn redriven(receipts: &[Receipt], in_flight: &[String]) -> Vec<String> {
    if receipts.is_empty() && in_flight.is_empty() {
        return vec!["no dead letter needs a redrive".into()];
    }
    let skipped = |id| format!("skipped {id}: {}", events::Skip::ReplayInFlight);
    receipts
        .iter()
        .map(receipt)
        .chain(in_flight.iter().map(skipped))
        .collect()
}

/// A dead letter as `inspect` lists it, without its payload.
#[derive(Serialize)]
pub struct Letter {
    event_id: String,
    topic: String,
    agents: Vec<String>,
    reason: events::Error,
    replay_count: u32,
    recovered: bool,
}

impl Letter {
    pub fn new(recovered: bool, letter: DeadLetter) -> Self {
        Self {
            event_id: letter.event.event_id,
            topic: letter.event.topic,
            agents: letter.agents,
            reason: letter.reason,
            replay_count: letter.replay_count,
            recovered,
        }
    }

    fn line(&self) -> String {
        let state = if self.recovered { "recovered" } else { "open" };
        let agents = match self.agents.is_empty() {
            true => "(nobody)".into(),
            false => self.agents.join(", "),
        };
        format!(
            "  {} {} ({state}, redrives: {}) {agents}: {}",
            self.event_id,
            self.topic,
            self.replay_count,
            error(&self.reason)
        )
    }
}

pub fn summary(summary: &Summary, letters: &[Letter]) -> Vec<String> {
    let counts = vec![
        format!(
            "records: {} ({} appended, {} acked, {} failed)",
            summary.records, summary.appended, summary.acked, summary.failed
        ),
        format!("dead letters: {}", summary.dead_letters),
    ];
    let letters = letters.iter().map(Letter::line).collect();
    [counts, letters, status(&summary.workers, &summary.backlog)].concat()
}

pub fn replies(replies: &[Reply], done: &str) -> Vec<String> {
    let line = |reply: &Reply| match (&reply.error, &reply.shadow) {
        (Some(refusal), _) => format!("{}: {}", reply.worker_id, error(refusal)),
        (_, Some(shadow)) => {
            let note = shadow
                .scripts
                .iter()
                .find_map(|script| script.note.as_ref());
            let note = note.map(|note| format!(": {note}")).unwrap_or_default();
            format!(
                "{}: {done} as {}{note}",
                reply.worker_id, shadow.generation_id
            )
        }
        _ => format!("{}: {done}", reply.worker_id),
    };
    replies.iter().map(line).collect()
}
