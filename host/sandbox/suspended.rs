//! Telling when a blocking call would wait for ever.
//!
//! An async call keeps its turn between polls. If the thread that polls it then blocks, waiting for
//! that same turn, neither can go on. Some executors would hand the async call to another thread,
//! so it is woken first, and the blocking call fails only if no other thread takes it up.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::task::Waker;
use std::thread::{self, ThreadId};
use std::time::Duration;

use futures::FutureExt;

use crate::base::{Error, Result, lock, reactor};

/// How long other threads have to take up a call that has been woken.
const GRACE: Duration = Duration::from_secs(2);

/// The async calls that hold or want one of a number of turns, and are between polls.
pub(crate) struct Suspended {
    turns: usize,
    /// By the address of the call's future: the thread that polled it last, and how to wake it.
    calls: Mutex<HashMap<usize, (ThreadId, Waker)>>,
}

/// Takes a call off the list when it is polled again, or dropped.
struct Listed<'a>(&'a Suspended, usize);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        lock(&self.0.calls).remove(&self.1);
    }
}

impl Suspended {
    pub fn new(turns: usize) -> Self {
        Self {
            turns,
            calls: Mutex::default(),
        }
    }

    /// Polls a call. Unless it `blocks_thread`, it is listed whenever it is pending.
    pub async fn watch<F: Future>(&self, mut call: Pin<&mut F>, blocks_thread: bool) -> F::Output {
        let (address, mut listed) = (std::ptr::from_ref(&*call).addr(), None);
        poll_fn(|task| {
            drop(listed.take());
            let polled = call.as_mut().poll(task);
            if polled.is_pending() && !blocks_thread {
                lock(&self.calls).insert(address, (thread::current().id(), task.waker().clone()));
                listed = Some(Listed(self, address));
            }
            polled
        })
        .await
    }

    /// Waits for `turn` on behalf of a blocking call, unless this thread's own calls hold them all.
    pub async fn unless_stuck<T>(&self, turn: impl Future<Output = T>) -> Result<T> {
        let mut turn = pin!(turn);
        if let Some(turn) = turn.as_mut().now_or_never() {
            return Ok(turn);
        }
        // Boxed, so that the rare case does not enlarge every call's future.
        tokio::select! {
            biased;
            turn = turn => Ok(turn),
            error = Box::pin(self.until_stuck()) => Err(error),
        }
    }

    async fn until_stuck(&self) -> Error {
        let ours = self.of_this_thread();
        if ours.len() >= self.turns {
            let waited = reactor::within(async {
                // From another thread: tokio keeps a task for the very worker that wakes it.
                tokio::task::spawn_blocking(|| ours.into_iter().for_each(Waker::wake));
                tokio::time::sleep(GRACE).await;
            });
            if waited.await.is_err() || self.of_this_thread().len() >= self.turns {
                return Error::Deadlock;
            }
        }
        std::future::pending().await
    }

    fn of_this_thread(&self) -> Vec<Waker> {
        let (calls, this) = (lock(&self.calls), thread::current().id());
        let ours = calls.values().filter(|(thread, _)| *thread == this);
        ours.map(|(_, waker)| waker.clone()).collect()
    }
}
