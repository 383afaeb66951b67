//! Events and runs as a store keeps them: with the bus's own fields, which their JSON leaves out.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::backend::Job;
use crate::events::records::Place;
use crate::events::{Event, RunRecord};

#[derive(Serialize, Deserialize)]
pub struct StoredEvent<'a> {
    event: Cow<'a, Event>,
    #[serde(default)]
    depth: u32,
    #[serde(default)]
    is_replay: bool,
    #[serde(default = "absent_from_format_1")]
    is_format_1: bool,
}

fn absent_from_format_1() -> bool {
    true
}

impl<'a> StoredEvent<'a> {
    pub fn new(event: &'a Event) -> Self {
        Self {
            event: Cow::Borrowed(event),
            depth: event.depth,
            is_replay: event.is_replay,
            is_format_1: false,
        }
    }

    pub fn of_job(job: &'a Job) -> Self {
        Self {
            is_format_1: job.is_format_1,
            ..Self::new(&job.event)
        }
    }

    pub fn into_job(self, sequence: u64) -> Job {
        Job {
            is_format_1: self.is_format_1,
            ..Job::new(sequence, self.into_event())
        }
    }

    pub fn into_event(self) -> Event {
        Event {
            depth: self.depth,
            is_replay: self.is_replay,
            ..self.event.into_owned()
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredRun<'a> {
    run: Cow<'a, RunRecord>,
    place: Option<Place>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_last_attempt: bool,
}

impl<'a> StoredRun<'a> {
    pub fn new(run: &'a RunRecord) -> Self {
        Self {
            run: Cow::Borrowed(run),
            place: run.place,
            is_last_attempt: run.is_last_attempt,
        }
    }

    pub fn into_run(self) -> RunRecord {
        RunRecord {
            place: self.place,
            is_last_attempt: self.is_last_attempt,
            ..self.run.into_owned()
        }
    }
}
