//! A key-value bucket whose keys may be any text.

use async_nats::jetstream::Context;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::Stream;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::requests::{last_on, met_another_write, persist, publish_failure, purge, subjects_of};
use crate::events::Result;
use crate::events::store::backend::Edit;
use crate::events::store::concurrently;

/// Marks a message that stands for a removed key.
const OPERATION: &str = "KV-Operation";
/// Longer than any id, and short enough for a subject.
pub const MAX_KEY_BYTES: usize = 512;

/// Any text as one token of a subject, so that it cannot be read as a wildcard or a separator.
pub fn token(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(text)
}

pub fn from_token(token: &str) -> Option<String> {
    String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()
}

/// It speaks to the stream behind the bucket, since the client's own type hides why a write failed.
pub struct Bucket {
    pub context: Context,
    pub stream: Stream,
    /// What the subject of each key starts with.
    pub prefix: String,
}

fn value_in(message: StreamMessage) -> Option<Vec<u8>> {
    let is_removed = message.headers.get(OPERATION).is_some();
    (!is_removed).then(|| message.payload.into())
}

impl Bucket {
    pub fn subject(&self, key: &str) -> String {
        format!("{}{}", self.prefix, token(key))
    }

    pub async fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Ok(None);
        }
        Ok(last_on(&self.stream, &self.subject(key))
            .await?
            .and_then(value_in))
    }

    /// False if another write came between this one and the revision that it expects.
    async fn write(&self, subject: &str, message: PublishMessage) -> Result<bool> {
        persist(|| async {
            let sent = self
                .context
                .send_publish(subject.to_owned(), message.clone());
            match sent.await.map_err(publish_failure)?.await {
                Ok(_) => Ok(true),
                Err(cause) if cause.kind() == PublishErrorKind::WrongLastSequence => Ok(false),
                Err(cause) if met_another_write(&cause) => Ok(false),
                Err(cause) => Err(publish_failure(cause)),
            }
        })
        .await
    }

    pub async fn put(&self, key: &str, value: Vec<u8>) -> Result<()> {
        let message = PublishMessage::build().payload(value.into());
        self.write(&self.subject(key), message).await.map(drop)
    }

    /// Unlike an edit, it leaves no marker behind.
    pub async fn purge(&self, key: &str) -> Result<()> {
        purge(&self.stream, &self.subject(key)).await
    }

    pub async fn list(&self) -> Result<Vec<Vec<u8>>> {
        let reads = subjects_of(&self.stream)
            .await?
            .into_iter()
            .map(|(token, _)| async move {
                let latest = last_on(&self.stream, &format!("{}{token}", self.prefix)).await?;
                Ok(latest.and_then(value_in))
            });
        let values = concurrently(reads.collect()).await?;
        Ok(values.into_iter().flatten().collect())
    }

    /// Compare and swap. The first guess is that the key is new, as it mostly is.
    pub async fn edit(&self, key: &str, edit: &Edit) -> Result<()> {
        let (subject, mut revision, mut old) = (self.subject(key), 0, None::<Vec<u8>>);
        let mut is_guess = true;
        loop {
            let message = PublishMessage::build().expected_last_subject_sequence(revision);
            let is_written = match edit(old.as_deref())? {
                Some(new) => self.write(&subject, message.payload(new.into())).await?,
                None if old.is_none() => !is_guess,
                None => {
                    self.write(&subject, message.header(OPERATION, "DEL"))
                        .await?
                }
            };
            if is_written {
                return Ok(());
            }
            let latest = last_on(&self.stream, &subject).await?;
            revision = latest.as_ref().map_or(0, |message| message.sequence);
            (old, is_guess) = (latest.and_then(value_in), false);
        }
    }
}
