//! Connecting to a server, and finding or making a store's streams and buckets there.

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::ConnectOptions;
use async_nats::jetstream::context::GetStreamErrorKind;
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy};
use async_nats::jetstream::{self, Context, ErrorCode};
use url::Url;

use super::buckets::Bucket;
use super::{Nats, unavailable};
use crate::events::error::invalid;
use crate::events::store::backend::{FORMAT, ROUTER, Table, other_format};
use crate::events::{ErrorKind, Result};

const DESCRIPTION: &str = "airsl-wasm events, format ";
const DEFAULT_NAME: &str = "airsl";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Messages name the server without the URL's credentials.
async fn connect(url: &Url) -> Result<Context> {
    let decoded = |text: &str| {
        let text = text
            .replace('+', "%2B")
            .replace('&', "%26")
            .replace('=', "%3D");
        let mut pairs = url::form_urlencoded::parse(text.as_bytes());
        pairs
            .next()
            .map(|(text, _)| text.into_owned())
            .unwrap_or_default()
    };
    let options = match (url.username(), url.password()) {
        ("", _) => ConnectOptions::new(),
        (token, None) => ConnectOptions::with_token(decoded(token)),
        (user, Some(word)) => ConnectOptions::with_user_and_password(decoded(user), decoded(word)),
    };
    let host = url
        .host_str()
        .ok_or_else(|| invalid("the store's URL names no host"))?;
    let server = format!("nats://{host}:{}", url.port().unwrap_or(4222));
    let options = options
        .name("airsl-wasm")
        .request_timeout(Some(REQUEST_TIMEOUT));
    let client = options.connect(&server).await;
    let client = client.map_err(|cause| unavailable(cause).within(&server))?;
    let context = jetstream::ContextBuilder::new().timeout(REQUEST_TIMEOUT);
    Ok(context.backpressure_on_inflight(true).build(client))
}

struct Site {
    context: Context,
    name: String,
    read_only: bool,
}

impl Site {
    async fn exists(&self, stream: &str) -> Result<bool> {
        let Err(cause) = self.context.get_stream(stream).await else {
            return Ok(true);
        };
        match cause.kind() {
            GetStreamErrorKind::JetStream(error)
                if error.error_code() == ErrorCode::STREAM_NOT_FOUND => {}
            _ => return Err(unavailable(format!("{cause} (is JetStream on?)"))),
        }
        if self.read_only {
            let message = format!("the server has no store named `{}`", self.name);
            return Err(ErrorKind::NotFound.because(message));
        }
        Ok(false)
    }

    /// One that exists keeps its settings, so an operator can give it replicas.
    async fn stream(&self, part: &str, retention: RetentionPolicy) -> Result<stream::Stream> {
        let name = format!("{}_{part}", self.name);
        let stream = if self.exists(&name).await? {
            self.context.get_stream(&name).await.map_err(unavailable)?
        } else {
            let config = stream::Config {
                name: name.clone(),
                description: Some(format!("{DESCRIPTION}{FORMAT}")),
                subjects: vec![format!("{}.{part}.*", self.name)],
                retention,
                ..Default::default()
            };
            self.context
                .create_stream(config)
                .await
                .map_err(unavailable)?
        };
        let description = stream.cached_info().config.description.as_deref();
        match description.and_then(|text| text.strip_prefix(DESCRIPTION)) {
            Some(format) if format == FORMAT.to_string() => Ok(stream),
            Some(format) => Err(other_format(format)),
            None => Err(invalid(format!(
                "the stream `{name}` is not an event store's"
            ))),
        }
    }

    async fn bucket(&self, part: &str) -> Result<Bucket> {
        let bucket = format!("{}_{part}", self.name);
        let name = format!("KV_{bucket}");
        if !self.exists(&name).await? {
            // `create_key_value` first reads account figures that a 2.9 server does not send, so
            // this makes the stream behind the bucket, as that would.
            let config = stream::Config {
                name,
                subjects: vec![format!("$KV.{bucket}.>")],
                max_messages_per_subject: 1,
                discard: DiscardPolicy::New,
                allow_rollup: true,
                // Reads go to the leader, since a replica may not have the last write.
                allow_direct: false,
                deny_delete: true,
                ..Default::default()
            };
            self.context
                .create_stream(config)
                .await
                .map_err(unavailable)?;
        }
        self.context
            .get_key_value(bucket)
            .await
            .map(Bucket)
            .map_err(unavailable)
    }
}

impl Nats {
    pub async fn open(url: &str, read_only: bool) -> Result<Self> {
        let url = Url::parse(url).map_err(|cause| invalid(format!("the store's URL: {cause}")))?;
        if url.scheme() != "nats" {
            let message = format!("a store is a file or nats://…, not {}://…", url.scheme());
            return Err(ErrorKind::Unsupported.because(message));
        }
        let name = match url.path().trim_matches('/') {
            "" => DEFAULT_NAME,
            name => name,
        };
        if name.len() > 64 || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(invalid(
                "a store's name is up to 64 ASCII letters, digits and `-`",
            ));
        }
        let site = Site {
            context: connect(&url).await?,
            name: name.into(),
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
            consumers: Default::default(),
            held: Default::default(),
        };
        if !read_only {
            store.consumer(ROUTER).await?;
        }
        Ok(store)
    }
}
