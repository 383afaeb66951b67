//! What a run leaves beside its messages, and the list of past runs.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{AgentError, AgentHost, Ending, Finished, Result, Session};

// A name has the version of its record's form.
pub(super) const TODOS: &str = "todos/1";
pub(super) const COMPACTED: &str = "compacted/1";
const OUTCOME: &str = "outcome/1";

/// A stored conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PastRun {
    /// Its id, agent and arguments.
    pub session: Session,
    /// How many messages it has.
    pub messages: u64,
    /// When the user or the model last spoke.
    pub last_active: Option<SystemTime>,
    /// How its latest run ended: `finished`, `out of iterations`, `cancelled`, or `failed: ` and the
    /// cause. `None` if the run is under way, was killed, or is from a release that did not say.
    pub outcome: Option<String>,
}

impl AgentHost {
    /// The newest `most` conversations, of one agent or of all, newest first.
    pub async fn runs(&self, agent: Option<&str>, most: usize) -> Result<Vec<PastRun>> {
        let (store, mut runs) = (self.conversations()?, Vec::new());
        let sessions = store.sessions(agent, most).await;
        for session in sessions.map_err(AgentError::Store)? {
            let messages = store.count_since(&session.id, UNIX_EPOCH).await;
            let last_active = store.latest(&session.id).await;
            runs.push(PastRun {
                messages: messages.map_err(AgentError::Store)?,
                last_active: last_active.map_err(AgentError::Store)?,
                outcome: self.record(&session.id, OUTCOME).await?,
                session,
            });
        }
        Ok(runs)
    }

    pub(super) async fn record<T: DeserializeOwned>(
        &self,
        id: &str,
        name: &str,
    ) -> Result<Option<T>> {
        let text = self.conversations()?.record(id, name).await;
        let text = text.map_err(AgentError::Store)?;
        serde_json::from_str(text.as_deref().unwrap_or("null")).map_err(|cause| {
            AgentError::Store(format!("the record `{name}` of `{id}` is damaged: {cause}").into())
        })
    }

    pub(super) async fn set_record(
        &self,
        id: &str,
        name: &str,
        value: &impl Serialize,
    ) -> Result<()> {
        let text = serde_json::to_string(value).map_err(|cause| AgentError::Store(cause.into()))?;
        let stored = self.conversations()?.set_record(id, name, &text).await;
        stored.map_err(AgentError::Store)
    }

    /// Does a run's `work`, and stores how it ended.
    pub(super) async fn with_outcome(
        &self,
        id: &str,
        work: impl Future<Output = Result<Finished>>,
    ) -> Result<Finished> {
        self.set_record(id, OUTCOME, &()).await?;
        let result = work.await;
        let outcome = match &result {
            Ok(run) if run.ending == Ending::MaxIterations => "out of iterations".into(),
            Ok(_) => "finished".into(),
            Err(AgentError::Cancelled) => "cancelled".into(),
            Err(error) => format!("failed: {error}"),
        };
        let stored = self.set_record(id, OUTCOME, &outcome).await;
        result.and_then(|finished| stored.map(|()| finished))
    }
}
