//! `agents/crontab.lua`.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, SubsecRound, Utc};
use croner::Cron;
use croner::parser::CronParser;
use serde::Deserialize;
use serde_json::Value;

use super::agent::Driver;
use super::message::{list, typed};
use super::{AgentError, AgentHost, Result, RunRequest};
use crate::CancelToken;

const MAX_ENTRIES: usize = 1000;

/// One line of the schedule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CrontabEntry {
    /// The agent to run.
    pub agent: String,
    /// When to run it.
    pub trigger: Trigger,
}

/// When a scheduled agent runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Trigger {
    /// At the times of a five-field cron expression, or of a name such as `@daily`, in UTC.
    Cron(String),
    /// Once for each active conversation that has had only system messages for this long.
    Idle(Duration),
}

#[derive(Deserialize)]
struct Table {
    run: String,
    cron: Option<String>,
    idle_minutes: Option<u64>,
}

/// Each field's name, and the values that it takes.
const FIELDS: [(&str, &str); 5] = [
    ("minute", "0-59"),
    ("hour", "0-23"),
    ("day", "1-31"),
    ("month", "1-12"),
    ("weekday", "0-7"),
];
const NICKNAMES: &str = "@hourly, @daily, @midnight, @weekly, @monthly, @yearly or @annually";

fn parse_fields(expression: &str) -> Result<Cron, String> {
    let parser = CronParser::builder().sloppy_ranges(true).build();
    parser.parse(expression).map_err(|cause| cause.to_string())
}

/// What is wrong with the field at this place, if anything is.
fn explain(place: usize, field: &str) -> Option<String> {
    let is_valid = |text: &str| {
        let mut alone = ["*"; FIELDS.len()];
        alone[place] = text;
        parse_fields(&alone.join(" ")).is_ok()
    };
    let (name, values) = FIELDS[place];
    let bad = field.split(',').find(|part| !is_valid(part))?;
    let (lowest, highest) = values.split_once('-')?;
    Some(match bad.split_once('-') {
        Some((from, to)) if is_valid(&format!("{to}-{from}")) => format!(
            "the {name} range `{bad}` runs backwards; to wrap round, write `{from}-{highest},{lowest}-{to}`"
        ),
        _ => format!("the {name} `{bad}` is not a value, range or step within {values}"),
    })
}

fn parse_cron(expression: &str) -> Result<Cron, String> {
    let fields = Vec::from_iter(expression.split_whitespace());
    match fields[..] {
        [name] if name.starts_with('@') => {
            parse_fields(name).map_err(|_| format!("a name must be {NICKNAMES}"))
        }
        [_, _, _, _, _] => parse_fields(expression).map_err(|cause| {
            let mut fields = fields.iter().enumerate();
            fields
                .find_map(|(place, field)| explain(place, field))
                .unwrap_or(cause)
        }),
        _ => Err("it needs five fields: minute, hour, day, month and weekday".into()),
    }
}

fn next_time(expression: &str, after: SystemTime) -> Result<SystemTime, String> {
    let after = DateTime::<Utc>::from(after).trunc_subsecs(0);
    let next = parse_cron(expression)?.find_next_occurrence(&after, false);
    next.map(SystemTime::from)
        .map_err(|_| "no date matches it".into())
}

impl CrontabEntry {
    /// The first time after `time` that a cron entry is due. An idle entry has none.
    pub fn next_after(&self, time: SystemTime) -> Option<SystemTime> {
        match &self.trigger {
            Trigger::Cron(expression) => next_time(expression, time).ok(),
            Trigger::Idle(_) => None,
        }
    }

    fn parse(table: Value, now: SystemTime) -> Result<Self, String> {
        let Table {
            run,
            cron,
            idle_minutes,
        } = typed(table)?;
        if run.trim().is_empty() {
            return Err("`run` is empty".into());
        }
        let trigger = match (cron, idle_minutes) {
            (Some(expression), None) => {
                next_time(&expression, now)
                    .map_err(|cause| format!("bad `cron` `{expression}`: {cause}"))?;
                Trigger::Cron(expression)
            }
            (None, Some(0)) => return Err("`idle_minutes` must be above 0".into()),
            (None, Some(minutes)) => Trigger::Idle(Duration::from_secs(minutes.saturating_mul(60))),
            _ => return Err("it needs exactly one of `cron` and `idle_minutes`".into()),
        };
        Ok(Self {
            agent: run,
            trigger,
        })
    }
}

impl AgentHost {
    /// Evaluates `agents/crontab.lua` in the sandbox. One bad entry rejects the whole file.
    ///
    /// A missing file is [`AgentError::NotFound`].
    pub async fn crontab(&self) -> Result<Vec<CrontabEntry>> {
        let file = self.0.workspace.crontab();
        if file.symlink_metadata().is_err() {
            return Err(AgentError::NotFound(format!(
                "there is no `{}`",
                file.display()
            )));
        }
        let run = self.context(RunRequest::new("crontab").session, CancelToken::new());
        let (_, tables) = Driver::load(run, &file, "crontab").await?;
        let invalid = |cause: String| AgentError::Invalid(format!("agents/crontab.lua: {cause}"));
        let mut tables: Vec<Value> = list(tables).map_err(|cause| invalid(cause.to_string()))?;
        if tables.len() > MAX_ENTRIES {
            return Err(invalid(format!("it has more than {MAX_ENTRIES} entries")));
        }
        tables.sort_by_key(|table| table["position"].as_i64());
        let parse = |table: Value| {
            let position = table["position"].clone();
            CrontabEntry::parse(table, self.now())
                .map_err(|cause| invalid(format!("entry {position}: {cause}")))
        };
        tables.into_iter().map(parse).collect()
    }
}
