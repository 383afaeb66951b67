//! Requests that outlast the death of a server, and writes that meet others in a cluster.

use std::error::Error as _;
use std::time::{Duration, Instant};

use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{RawMessageError, RawMessageErrorKind, Stream};
use async_nats::jetstream::{self, Context, ErrorCode};
use futures::TryStreamExt;

use crate::events::{Error, ErrorKind, Result};

/// Nothing ever answers a request that a dying server took, so it is soon made again.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// Several times what a cluster takes to elect a new leader.
const PERSISTENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);
const PUBLISH_BATCH: usize = 256;

pub fn unavailable(cause: impl std::fmt::Display) -> Error {
    ErrorKind::Unavailable.because(format!("NATS: {cause}"))
}

/// A failure that no second try would mend.
pub fn refused(cause: impl std::fmt::Display) -> Error {
    Error {
        retryable: false,
        ..unavailable(cause)
    }
}

/// Makes a request that is safe to repeat, until it is answered.
pub async fn persist<T, F>(request: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let began = Instant::now();
    loop {
        match request().await {
            Err(error) if error.retryable && began.elapsed() < PERSISTENCE => {
                tokio::time::sleep(PAUSE).await;
            }
            ended => return ended,
        }
    }
}

/// Whether a cluster turned a conditional write away because another to its subject was under way.
///
/// That one may yet fail, so this does not say that the condition is false.
pub fn met_another_write(cause: &PublishError) -> bool {
    let answer = cause.source().and_then(|source| source.downcast_ref());
    answer.map(jetstream::Error::error_code) == Some(ErrorCode::STREAM_WRONG_LAST_SEQUENCE_CONSTANT)
}

pub fn publish_failure(cause: PublishError) -> Error {
    match cause.kind() {
        PublishErrorKind::MaxPayloadExceeded => refused(cause),
        _ => unavailable(cause),
    }
}

fn if_any(answer: Result<StreamMessage, RawMessageError>) -> Result<Option<StreamMessage>> {
    match answer {
        Ok(message) => Ok(Some(message)),
        Err(cause) if cause.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
        Err(cause) => Err(unavailable(cause)),
    }
}

pub async fn last_on(stream: &Stream, subject: &str) -> Result<Option<StreamMessage>> {
    persist(|| async { if_any(stream.get_last_raw_message_by_subject(subject).await) }).await
}

/// The first message at or after `sequence`.
pub async fn first_from(stream: &Stream, sequence: u64) -> Result<Option<StreamMessage>> {
    persist(|| async { if_any(stream.get_first_raw_message_by_subject(">", sequence).await) }).await
}

pub async fn state_of(stream: &Stream) -> Result<jetstream::stream::State> {
    persist(|| async { Ok(stream.get_info().await.map_err(unavailable)?.state) }).await
}

/// The last token of each subject that has messages, and how many it has.
pub async fn subjects_of(stream: &Stream) -> Result<Vec<(String, usize)>> {
    let subjects: Vec<(String, usize)> = persist(|| async {
        let pages = stream.info_with_subjects(">").await.map_err(unavailable)?;
        pages.try_collect().await.map_err(unavailable)
    })
    .await?;
    let shorten =
        |(subject, count): (String, usize)| Some((subject.rsplit('.').next()?.to_owned(), count));
    Ok(subjects.into_iter().filter_map(shorten).collect())
}

pub async fn purge(stream: &Stream, subject: &str) -> Result<()> {
    persist(|| async {
        stream
            .purge()
            .filter(subject)
            .await
            .map(drop)
            .map_err(unavailable)
    })
    .await
}

pub struct Outgoing {
    pub subject: String,
    pub payload: bytes::Bytes,
    /// The stream drops a message whose id it has lately seen. With none, the subject must be free.
    pub id: Option<String>,
}

impl Outgoing {
    fn message(&self) -> PublishMessage {
        let message = PublishMessage::build().payload(self.payload.clone());
        match &self.id {
            Some(id) => message.message_id(id),
            None => message.expected_last_subject_sequence(0),
        }
    }
}

/// Publishes to `stream` in order, and gives each sequence, or `None` where the subject was not free.
pub async fn publish(
    context: &Context,
    stream: &Stream,
    messages: &[Outgoing],
) -> Result<Vec<Option<u64>>> {
    let mut sequences = vec![None; messages.len()];
    let indexes: Vec<usize> = (0..messages.len()).collect();
    for batch in indexes.chunks(PUBLISH_BATCH) {
        // Each with whether an earlier try may have been stored without our hearing of it.
        let mut unanswered: Vec<_> = batch.iter().map(|&index| (index, false)).collect();
        let began = Instant::now();
        loop {
            let mut acks = Vec::new();
            for (index, is_in_doubt) in std::mem::take(&mut unanswered) {
                let outgoing = &messages[index];
                let sent = context.send_publish(outgoing.subject.clone(), outgoing.message());
                let ack = sent.await.map_err(publish_failure)?;
                acks.push(async move { (index, is_in_doubt, ack.await) });
            }
            let mut failure = None;
            // Together, so that the time limits of lost messages do not add up.
            for (index, is_in_doubt, ack) in futures::future::join_all(acks).await {
                match ack {
                    Ok(ack) => sequences[index] = Some(ack.sequence),
                    Err(cause) if cause.kind() != PublishErrorKind::WrongLastSequence => {
                        unanswered.push((index, is_in_doubt || !met_another_write(&cause)));
                        failure = Some(publish_failure(cause));
                    }
                    Err(_) if is_in_doubt => {
                        let holder = last_on(stream, &messages[index].subject).await?;
                        let ours = holder.filter(|held| held.payload == messages[index].payload);
                        sequences[index] = ours.map(|held| held.sequence);
                    }
                    Err(_) => {}
                }
            }
            match failure {
                None => break,
                Some(error) if began.elapsed() > PERSISTENCE => return Err(error),
                Some(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }
    Ok(sequences)
}
