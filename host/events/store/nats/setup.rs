//! Finding or making a store's streams and buckets on a server.

use std::collections::BTreeMap;

use async_nats::jetstream::context::{CreateStreamErrorKind, GetStreamErrorKind};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{self, Context, ErrorCode};
use serde_json::{Value, json};

use super::Nats;
use super::address::Address;
use super::buckets::Bucket;
use super::requests::{REQUEST_TIMEOUT, persist, refused, unavailable};
use crate::events::error::invalid;
use crate::events::store::backend::{FORMAT, ROUTER, Table, other_format};
use crate::events::{ErrorKind, Result};

const DESCRIPTION: &str = "airsl-wasm events, format ";

struct Site {
    context: Context,
    name: String,
    replicas: usize,
    read_only: bool,
}

/// Whether a cluster is between leaders, or has yet to hear from its members.
fn is_passing(error: &jetstream::Error) -> bool {
    matches!(
        error.error_code(),
        ErrorCode::CLUSTER_NOT_AVAILABLE | ErrorCode::CLUSTER_NO_PEERS | ErrorCode::STREAM_OFFLINE
    )
}

impl Site {
    async fn find(&self, name: &str) -> Result<Option<Stream>> {
        let cause = match self.context.get_stream(name).await {
            Ok(stream) => return Ok(Some(stream)),
            Err(cause) => cause,
        };
        let may_pass = match cause.kind() {
            GetStreamErrorKind::JetStream(error) => match error.error_code() {
                ErrorCode::STREAM_NOT_FOUND => return Ok(None),
                _ => is_passing(&error),
            },
            _ => self.context.client().server_info().jetstream,
        };
        Err(match may_pass {
            true => unavailable(cause),
            false => refused(format!("{cause} (is JetStream on?)")),
        })
    }

    /// One that exists keeps its settings, so an operator can change them.
    async fn find_or_make(&self, config: stream::Config) -> Result<Stream> {
        let config = stream::Config {
            num_replicas: self.replicas,
            ..config
        };
        persist(|| async {
            if let Some(stream) = self.find(&config.name).await? {
                return Ok(stream);
            }
            if self.read_only {
                let message = format!("the server has no store named `{}`", self.name);
                return Err(ErrorKind::NotFound.because(message));
            }
            let made = self.context.create_stream(config.clone()).await;
            made.map_err(|cause| match cause.kind() {
                CreateStreamErrorKind::JetStream(error) if !is_passing(&error) => refused(cause),
                _ => unavailable(cause),
            })
        })
        .await
    }

    async fn stream(&self, part: &str, retention: RetentionPolicy) -> Result<Stream> {
        let name = format!("{}_{part}", self.name);
        let config = stream::Config {
            name: name.clone(),
            description: Some(format!("{DESCRIPTION}{FORMAT}")),
            subjects: vec![format!("{}.{part}.*", self.name)],
            retention,
            ..Default::default()
        };
        let stream = self.find_or_make(config).await?;
        let description = stream.cached_info().config.description.as_deref();
        let Some(format) = description.and_then(|text| text.strip_prefix(DESCRIPTION)) else {
            return Err(invalid(format!(
                "the stream `{name}` is not an event store's"
            )));
        };
        match format.parse() {
            Ok(FORMAT) => {}
            Ok(1..FORMAT) if self.read_only => {}
            Ok(1..FORMAT) => persist(|| self.mark_as_current(&name)).await?,
            _ => return Err(other_format(format)),
        }
        Ok(stream)
    }

    /// Later formats only add to the first. The mark keeps out releases that would ignore a delay.
    ///
    /// The settings go back as the server sent them, so that none unknown to the client is lost.
    async fn mark_as_current(&self, name: &str) -> Result<()> {
        let ask = |verb: &'static str, body: Value| async move {
            let answer = self.context.request(format!("STREAM.{verb}.{name}"), &body);
            let answer: Value = answer.await.map_err(unavailable)?;
            match answer["config"].as_object() {
                Some(config) => Ok(config.clone()),
                None => Err(unavailable(&answer["error"])),
            }
        };
        let mut config = ask("INFO", json!({})).await?;
        config.insert(
            "description".into(),
            format!("{DESCRIPTION}{FORMAT}").into(),
        );
        ask("UPDATE", config.into()).await.map(drop)
    }

    async fn bucket(&self, part: &str) -> Result<Bucket> {
        let bucket = format!("{}_{part}", self.name);
        let prefix = format!("$KV.{bucket}.");
        let config = stream::Config {
            name: format!("KV_{bucket}"),
            subjects: vec![format!("{prefix}>")],
            max_messages_per_subject: 1,
            discard: DiscardPolicy::New,
            allow_rollup: true,
            // Reads go to the leader, since a replica may not have the last write.
            allow_direct: false,
            deny_delete: true,
            ..Default::default()
        };
        Ok(Bucket {
            context: self.context.clone(),
            stream: self.find_or_make(config).await?,
            prefix,
        })
    }
}

impl Nats {
    pub async fn open(url: &str, read_only: bool) -> Result<Self> {
        let address = Address::parse(url)?;
        let context = jetstream::ContextBuilder::new()
            .timeout(REQUEST_TIMEOUT)
            .ack_timeout(REQUEST_TIMEOUT)
            .backpressure_on_inflight(true);
        let site = Site {
            context: context.build(address.connect().await?),
            name: address.name.clone(),
            replicas: address.replicas,
            read_only,
        };
        let log = site.stream("log", RetentionPolicy::Limits).await?;
        let mut tables = BTreeMap::new();
        for table in Table::ALL {
            tables.insert(table, site.bucket(table.name()).await?);
        }
        let store = Self {
            log,
            jobs: site.stream("jobs", RetentionPolicy::WorkQueue).await?,
            outcomes: site.bucket("outcomes").await?,
            runs: site.bucket("runs").await?,
            tables,
            context: site.context,
            name: site.name,
            secret_files: address.secret_files(),
            consumers: Default::default(),
            held: Default::default(),
            warnings: Default::default(),
        };
        if !read_only {
            store.consumer(ROUTER).await?;
        }
        Ok(store)
    }
}
