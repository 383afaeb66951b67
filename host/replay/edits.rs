//! Following an edited script, which is free to change the calls that bring nothing in.
//!
//! The calls that do bring something in must come as they were recorded. Between two of them lies a
//! *gap*, in which the recorded calls and the edited script's are paired by function and subject.

use std::collections::{HashMap, HashSet, VecDeque};

use super::format::{Entry, Step};
use crate::sandbox::journal::Question;

const MAX_NOTED: usize = 20;

#[derive(Default)]
pub(super) struct Edits {
    /// The recorded calls of this gap that have no partner yet, as indices of entries.
    unpaired: HashMap<(String, String), VecDeque<usize>>,
    /// What the edit has changed outside. The recording no longer says what is there.
    changed_places: HashSet<(String, String)>,
    /// The first of those changes, in words.
    pub changes: Vec<String>,
}

fn heading(question: &Question) -> (String, String) {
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
        let partner = waiting.and_then(|waiting| step_at(entries, waiting.pop_front()?));
        match partner {
            Some(step) if step.question.is_same_as(question) => {}
            Some(_) => self.note(question, "this run", " with other data"),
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
    }

    /// Whether `question` asks about something that the edit has changed.
    pub fn has_outdated(&self, question: &Question) -> bool {
        (question.place()).is_some_and(|place| self.changed_places.contains(&place))
    }

    fn note(&mut self, question: &Question, who: &str, how: &str) {
        if question.is_change() {
            self.changed_places.extend(question.place());
            if self.changes.len() < MAX_NOTED {
                self.changes.push(format!("{who} {question}{how}"));
            }
        }
    }
}
