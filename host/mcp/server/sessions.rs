//! Lua states that last from call to call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::sync::OwnedMutexGuard;
use tokio_util::task::AbortOnDropHandle;

use super::Report;
use crate::plumbing::lock;
use crate::{Error, Run};

const MAX_NAME_BYTES: usize = 128;

/// The owner, and the name that it chose.
type Key = (String, String);
type Table<T> = Mutex<HashMap<Key, Entry<T>>>;

pub struct Sessions<T> {
    table: Arc<Table<T>>,
    most_for_each_owner: usize,
    most: usize,
    timeout: Duration,
}

struct Entry<T> {
    state: Arc<tokio::sync::Mutex<Option<T>>>,
    used: Instant,
    _expiry: AbortOnDropHandle<()>,
}

impl<T> Entry<T> {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.state) == 1
    }
}

/// One call's hold on a session.
pub struct Turn<T> {
    state: OwnedMutexGuard<Option<T>>,
    table: Arc<Table<T>>,
    key: Key,
    is_new: bool,
}

impl<T: Send + 'static> Sessions<T> {
    pub fn new(most_for_each_owner: usize, most: usize, timeout: Duration) -> Self {
        Self {
            table: Arc::default(),
            most_for_each_owner,
            most,
            timeout,
        }
    }

    /// Waits for the session's earlier calls. It is opened if it is not there.
    pub async fn take_turn(&self, owner: &str, name: &str) -> Result<Turn<T>, Report> {
        if name.len() > MAX_NAME_BYTES {
            let rule = format!("a session's name may have up to {MAX_NAME_BYTES} bytes");
            return Err(Report::refusal("invalid_request", rule));
        }
        let key = (owner.to_owned(), name.to_owned());
        let state = self.find_or_open(&key)?.lock_owned().await;
        Ok(Turn {
            is_new: state.is_none(),
            table: Arc::clone(&self.table),
            state,
            key,
        })
    }

    fn find_or_open(&self, key: &Key) -> Result<Arc<tokio::sync::Mutex<Option<T>>>, Report> {
        // Taking an engine apart is slow, so the evicted one outlives the lock.
        let _evicted;
        let mut table = lock(&self.table);
        if let Some(entry) = table.get(key) {
            return Ok(Arc::clone(&entry.state));
        }
        _evicted = self.make_room(&mut table, &key.0)?;
        let expiry = expire(Arc::downgrade(&self.table), key.clone(), self.timeout);
        let state = Arc::default();
        let entry = Entry {
            state: Arc::clone(&state),
            used: Instant::now(),
            _expiry: AbortOnDropHandle::new(tokio::spawn(expiry)),
        };
        table.insert(key.clone(), entry);
        Ok(state)
    }

    /// An owner at its own limit loses one of its own. At the overall limit, whoever has most does.
    fn make_room(
        &self,
        table: &mut HashMap<Key, Entry<T>>,
        owner: &str,
    ) -> Result<Option<Entry<T>>, Report> {
        let mut counts: HashMap<&str, usize> = HashMap::from([(owner, 0)]);
        for (holder, _) in table.keys() {
            *counts.entry(holder).or_default() += 1;
        }
        let is_owner_full = counts[owner] >= self.most_for_each_owner;
        if !is_owner_full && table.len() < self.most {
            return Ok(None);
        }
        let oldest = table
            .iter()
            .filter(|(key, entry)| entry.is_idle() && (key.0 == owner || !is_owner_full))
            .max_by_key(|(key, entry)| (counts[key.0.as_str()], std::cmp::Reverse(entry.used)));
        let Some(key) = oldest.map(|(key, _)| key.clone()) else {
            let advice = "there is no room for another session; run the script without one";
            return Err(Report::refusal("busy", advice));
        };
        Ok(table.remove(&key))
    }
}

async fn expire<T>(table: Weak<Table<T>>, key: Key, timeout: Duration) {
    let mut wait = timeout;
    loop {
        tokio::time::sleep(wait).await;
        let Some(table) = table.upgrade() else { return };
        let _expired;
        let mut table = lock(&table);
        wait = match table.get(&key) {
            Some(entry) if !entry.is_idle() => timeout,
            Some(entry) if entry.used.elapsed() < timeout => {
                timeout.saturating_sub(entry.used.elapsed())
            }
            _ => {
                _expired = table.remove(&key);
                return;
            }
        };
    }
}

impl<T> Turn<T> {
    /// The state, for [`finish`](Self::finish) to put back. A call that is dropped takes it along.
    pub fn take(&mut self) -> Option<T> {
        self.state.take()
    }

    /// Ends a state that may no longer be used.
    #[cfg(feature = "service")]
    pub fn discard_if(&mut self, is_outdated: impl FnOnce(&T) -> bool) {
        self.is_new |= self.state.take_if(|state| is_outdated(state)).is_some();
    }

    /// Keeps the state, unless the run was stopped halfway, and says which in the report.
    pub fn finish<R>(mut self, state: T, run: &Run<R>, report: &mut Report) {
        let is_whole = match &run.result {
            Ok(_) | Err(Error::Syntax(_) | Error::Runtime(_)) => true,
            Err(Error::Denied(_) | Error::Conversion(_)) => true,
            Err(_) => run.usage.fuel == 0,
        };
        *self.state = is_whole.then_some(state);
        report.note_session(&self.key.1, self.is_new, is_whole);
    }
}

impl<T> Drop for Turn<T> {
    fn drop(&mut self) {
        if let Some(entry) = lock(&self.table).get_mut(&self.key) {
            entry.used = Instant::now();
        }
    }
}
