//! A key-value bucket whose keys may be any text.

use async_nats::jetstream::kv::{self, Operation, UpdateErrorKind};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures::{StreamExt, TryStreamExt};

use super::unavailable;
use crate::events::Result;
use crate::events::store::CONCURRENCY;
use crate::events::store::backend::Edit;

/// Longer than any id, and short enough for a subject.
pub const MAX_KEY_BYTES: usize = 512;

/// Any text as one token of a subject, so that it cannot be read as a wildcard or a separator.
pub fn token(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(text)
}

pub fn from_token(token: &str) -> Option<String> {
    String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()
}

pub struct Bucket(pub kv::Store);

impl Bucket {
    pub async fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Ok(None);
        }
        Ok(self
            .0
            .get(token(key))
            .await
            .map_err(unavailable)?
            .map(Into::into))
    }

    pub async fn put(&self, key: &str, value: Vec<u8>) -> Result<()> {
        self.0
            .put(token(key), value.into())
            .await
            .map(drop)
            .map_err(unavailable)
    }

    pub async fn list(&self) -> Result<Vec<Vec<u8>>> {
        // Unlike `keys`, which follows a consumer, these are requests that have a time limit.
        let subjects = self.0.stream.info_with_subjects(">").await;
        let subjects = subjects.map_err(unavailable)?.try_collect().await;
        let subjects: Vec<(String, usize)> = subjects.map_err(unavailable)?;
        let key = |(subject, _): &(String, usize)| Some(subject.rsplit('.').next()?.to_owned());
        let keys: Vec<String> = subjects.iter().filter_map(key).collect();
        let values = futures::stream::iter(keys).map(|key| self.0.get(key));
        let values = values.buffered(CONCURRENCY).try_collect::<Vec<_>>();
        let values = values.await.map_err(unavailable)?;
        Ok(values.into_iter().flatten().map(Into::into).collect())
    }

    /// Compare and swap. The first guess is that the key is new, as it mostly is.
    pub async fn edit(&self, key: &str, edit: &Edit) -> Result<()> {
        let (key, mut revision, mut old) = (token(key), 0, None::<bytes::Bytes>);
        loop {
            let written = match edit(old.as_deref())? {
                Some(new) => self.0.update(&key, new.into(), revision).await.map(drop),
                None if revision == 0 => Err(UpdateErrorKind::WrongLastRevision.into()),
                None => self.0.delete_expect_revision(&key, Some(revision)).await,
            };
            match written {
                Err(cause) if cause.kind() == UpdateErrorKind::WrongLastRevision => {}
                ended => return ended.map_err(unavailable),
            }
            match self.0.entry(&key).await.map_err(unavailable)? {
                Some(entry) => {
                    revision = entry.revision;
                    old = (entry.operation == Operation::Put).then_some(entry.value);
                }
                None if edit(None)?.is_none() => return Ok(()),
                None => (revision, old) = (0, None),
            }
        }
    }
}
