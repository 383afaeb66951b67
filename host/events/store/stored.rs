//! Events and runs as a store keeps them: with the bus's own fields, which their JSON leaves out.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::events::records::Place;
use crate::events::{Event, RunRecord};

#[derive(Serialize, Deserialize)]
pub struct StoredEvent<'a> {
    event: Cow<'a, Event>,
    #[serde(default)]
    depth: u32,
    #[serde(default)]
    is_replay: bool,
}

impl<'a> StoredEvent<'a> {
    pub fn new(event: &'a Event) -> Self {
        Self {
            event: Cow::Borrowed(event),
            depth: event.depth,
            is_replay: event.is_replay,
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
}

impl<'a> StoredRun<'a> {
    pub fn new(run: &'a RunRecord) -> Self {
        Self {
            run: Cow::Borrowed(run),
            place: run.place,
        }
    }

    pub fn into_run(self) -> RunRecord {
        RunRecord {
            place: self.place,
            ..self.run.into_owned()
        }
    }
}
