//! Which requests wait for which, so that none waits for itself.
//!
//! A request waits for those that its host function makes, and for the one that has its engine's turn.

use std::collections::{HashMap, HashSet};
use std::iter::successors;
use std::sync::Arc;

use super::reply::Reply;
use super::running::Running;
use crate::Error;

/// The requests that host functions made. Only one of those can close a circle.
#[derive(Default)]
pub(super) struct Waits(HashMap<u64, Arc<Running>>);

impl Waits {
    /// Takes note of a new request, or refuses it if it could never end.
    pub fn add(&mut self, request: &Arc<Running>) -> Result<(), Reply> {
        if request.parent.is_none() {
            return Ok(());
        }
        let mut callers = successors(request.caller(), |caller| caller.caller());
        if callers.any(|caller| caller.handle == request.handle) {
            return Err(Error::Reentry.into());
        }
        if request.queue.is_some() && self.closes_circle(request) {
            return Err(Reply::deadlock());
        }
        self.0.insert(request.id, Arc::clone(request));
        Ok(())
    }

    /// Forgets a request, and cancels those that its host function is still waiting for.
    pub fn end(&mut self, request: &Running) {
        self.0.remove(&request.id);
        if request.awaits_host() {
            for nested in self.0.values() {
                if nested
                    .caller()
                    .is_some_and(|caller| caller.id == request.id)
                {
                    nested.cancel.cancel();
                }
            }
        }
    }

    /// Whether a call that waits for `request`, however indirectly, has the turn that it needs.
    fn closes_circle(&self, request: &Running) -> bool {
        let mut waiting = Vec::from_iter(request.caller());
        let mut seen = HashSet::new();
        // Each of these is in a host function, so it has its engine's turn.
        while let Some(holder) = waiting.pop() {
            if !seen.insert(holder.id) {
                continue;
            }
            if share_queue(&holder, request) {
                return true;
            }
            waiting.extend(holder.caller());
            let behind = self.0.values().filter(|other| share_queue(&holder, other));
            waiting.extend(behind.filter_map(|other| other.caller()));
        }
        false
    }
}

fn share_queue(one: &Running, other: &Running) -> bool {
    matches!((&one.queue, &other.queue), (Some(one), Some(other)) if one.ptr_eq(other))
}
