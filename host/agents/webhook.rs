//! Posting notifications to the operator's URL.

use std::time::Duration;

use reqwest::Client;
use serde_json::json;
use url::Url;

use super::{Result, RunContext, endpoint};

const TIMEOUT: Duration = Duration::from_secs(10);
const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

pub(super) struct Webhook {
    client: Client,
    url: Url,
}

impl Webhook {
    pub fn new(url: &str) -> Result<Self> {
        let url = endpoint::parse("webhook", url)?;
        let client = endpoint::client("webhook", &url)?;
        Ok(Self { client, url })
    }

    /// `recipients` are the conversations that have stored it.
    pub async fn post(
        &self,
        run: &RunContext,
        recipients: &[String],
        text: &str,
    ) -> Result<(), String> {
        let body = json!({
            "version": 1,
            "id": uuid::Uuid::now_v7().to_string(),
            "agent": run.session.agent,
            "session_id": run.session.id,
            "to": recipients,
            "text": text,
        });
        let mut pauses = PAUSES.into_iter();
        loop {
            let request = self.client.post(self.url.clone()).timeout(TIMEOUT);
            let sent = request.json(&body).send().await;
            let (cause, may_pass) = match sent.map(|response| response.status()) {
                Ok(status) if status.is_success() => return Ok(()),
                Ok(status) => (status.to_string(), endpoint::is_passing(status)),
                Err(cause) => (endpoint::with_causes(cause), true),
            };
            match pauses.next() {
                Some(pause) if may_pass => tokio::time::sleep(pause).await,
                _ => return Err(cause),
            }
        }
    }
}
