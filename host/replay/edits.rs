//! Following an edited script, which is free to change the calls that bring nothing in.
//!
//! The calls that do bring something in must come as they were recorded. Between two of them lies a
//! *gap*, in which the recorded calls and the edited script's are paired by function and subject.

use std::collections::{HashMap, VecDeque};

use super::format::{Entry, Step};
use super::places::Places;
use crate::sandbox::journal::{Place, Question};

const MAX_NOTED: usize = 20;

#[derive(Default)]
pub(super) struct Edits {
    /// The recorded calls of this gap that have no partner yet, as indices of entries.
    unpaired: HashMap<(String, Vec<u8>), VecDeque<usize>>,
    repeated: Repeated,
    /// What the edit has changed outside. The recording no longer says what is there.
    changed_places: Places,
    /// The first of those changes, in words.
    pub changes: Vec<String>,
}

/// The changes of this gap that the edited script has made just as they were recorded.
#[derive(Default)]
struct Repeated {
    /// The latest of them in the recording.
    last_index: usize,
    places: Places,
    /// The source of each copy, move or link, and what it changes.
    transfers: Vec<(Place, Vec<Place>)>,
}

fn heading(question: &Question) -> (String, Vec<u8>) {
    let (function, subject) = question.heading();
    (function.into(), subject.into())
}

fn step_at(entries: &[Entry], index: usize) -> Option<&Step> {
    match entries.get(index)? {
        Entry::Step(step) => Some(step),
        _ => None,
    }
}

impl Edits {
    /// Moves `next` past the gap that starts there, if one does.
    pub fn enter_gap(&mut self, entries: &[Entry], next: &mut usize) {
        while let Some(step) = step_at(entries, *next)
            && step.question.brings_nothing_in()
        {
            let waiting = self.unpaired.entry(heading(&step.question));
            waiting.or_default().push_back(*next);
            *next += 1;
        }
    }

    /// The recorded call that `question` repeats or takes the place of.
    pub fn pair<'e>(&mut self, entries: &'e [Entry], question: &Question) -> Option<&'e Step> {
        let waiting = self.unpaired.get_mut(&heading(question));
        let index = waiting.and_then(VecDeque::pop_front);
        let partner = index.and_then(|index| step_at(entries, index));
        match partner.zip(index) {
            Some((step, index)) if step.question.is_same_as(question) => {
                self.repeat(question, index)
            }
            Some((step, _)) => {
                self.changed_places.extend(step.question.changed_places());
                self.note(question, "this run", " with other data");
            }
            None => self.note(question, "only this run", ""),
        }
        partner
    }

    /// Takes note of the recorded calls that the edited script has left out.
    pub fn leave_gap(&mut self, entries: &[Entry]) {
        let unpaired = std::mem::take(&mut self.unpaired);
        let mut left_out: Vec<_> = unpaired.into_values().flatten().collect();
        left_out.sort_unstable();
        for step in left_out.into_iter().filter_map(|at| step_at(entries, at)) {
            self.note(&step.question, "only the recorded run", "");
        }
        // The same copy of something that has changed gives something else.
        for (source, changed) in std::mem::take(&mut self.repeated).transfers {
            if self.changed_places.overlaps(&source) {
                self.changed_places.extend(changed);
            }
        }
    }

    /// Whether `question` asks about something that the edit has changed.
    pub fn has_outdated(&self, question: &Question) -> bool {
        (question.place()).is_some_and(|place| self.changed_places.overlaps(&place))
    }

    fn repeat(&mut self, question: &Question, index: usize) {
        let (repeated, changed) = (&mut self.repeated, question.changed_places());
        if changed.is_empty() {
            return;
        }
        let involved = Vec::from_iter(changed.iter().cloned().chain(question.source()));
        // Two changes of one place may leave something else behind in the other order.
        let is_overtaken = index < repeated.last_index;
        if is_overtaken && involved.iter().any(|place| repeated.places.overlaps(place)) {
            self.changed_places.extend(changed.clone());
        }
        repeated.last_index = repeated.last_index.max(index);
        repeated.places.extend(involved);
        (repeated.transfers).extend(question.source().map(|source| (source, changed)));
    }

    fn note(&mut self, question: &Question, who: &str, how: &str) {
        if question.is_change() {
            self.changed_places.extend(question.changed_places());
            if self.changes.len() < MAX_NOTED {
                self.changes.push(format!("{who} {question}{how}"));
            }
        }
    }
}
