//! Waiting for a turn.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;

use super::http::Refusal;
use super::lock;

const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Refuses a call whose `turn` is too long in coming.
pub async fn in_time<T>(turn: impl Future<Output = T>) -> Result<T, Refusal> {
    tokio::time::timeout(LONGEST_WAIT, turn).await.map_err(|_| {
        let waited = LONGEST_WAIT.as_secs();
        Refusal::busy(format!("the call waited {waited} s for its turn"))
    })
}

/// A lock for each name, which exists only while someone holds it or waits for it.
#[derive(Default)]
pub struct Turns(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Turns {
    pub async fn take(&self, name: &str) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = lock(&self.0);
            turns.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
                let turn = Arc::default();
                turns.retain(|_, turn| turn.strong_count() > 0);
                turns.insert(name.into(), Arc::downgrade(&turn));
                turn
            })
        };
        turn.lock_owned().await
    }
}
