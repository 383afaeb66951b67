//! The flags that the `events` commands share.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use airsl_wasm::events::{
    self, Bus, BusBuilder, ErrorKind, Event, Payload, Project, Retention, Store, Target,
};
use airsl_wasm::{EngineBuilder, units};

use crate::flags::PolicyFlags;
use crate::output_file::AuditFile;
use crate::terminal::Failure;

const DEFAULT_STORE: &str = ".airsl/events.db";

#[derive(clap::Args)]
pub struct Place {
    /// The directory that holds config/
    #[arg(long, value_name = "DIR", default_value = ".", global = true)]
    pub project: PathBuf,
    /// An SQLite file, or nats://HOST[:PORT][,…][/NAME] or the same with tls:// [default: .airsl/events.db in the project; for `run`, memory]
    #[arg(long, value_name = "FILE|URL", global = true)]
    pub store: Option<PathBuf>,
}

impl Place {
    fn location(&self) -> PathBuf {
        self.store
            .clone()
            .unwrap_or_else(|| self.project.join(DEFAULT_STORE))
    }

    pub fn store(&self) -> events::Result<Store> {
        // A mistyped project would otherwise get a store that nothing serves.
        if self.store.is_none() && !self.project.join("config").is_dir() {
            return Err(ErrorKind::NotFound.because(format!(
                "{} has no config directory: name a project with --project, or a store with --store",
                self.project.display()
            )));
        }
        Store::open(self.location())
    }

    pub fn read_only_store(&self) -> events::Result<Store> {
        Store::open_read_only(self.location())
    }

    /// For a command that has no use for a new, empty store.
    pub fn existing_store(&self) -> events::Result<Store> {
        self.read_only_store()?;
        Store::open(self.location())
    }
}

/// A time, or `none`.
#[derive(Clone, Copy)]
pub struct Interval(pub Option<Duration>);

impl FromStr for Interval {
    type Err = airsl_wasm::Error;

    fn from_str(text: &str) -> airsl_wasm::Result<Self> {
        units::parse_duration(text).map(Self)
    }
}

#[derive(clap::Args)]
pub struct BusFlags {
    /// How many tries a delivery gets in all, if its errors are retryable
    #[arg(long, value_name = "N", default_value_t = 1)]
    retry_attempts: u32,
    /// Append a JSON line to FILE for each use of authority
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlags,
}

impl BusFlags {
    /// Gives what makes the bus, so that a bad policy is refused before a store is touched.
    pub fn resolve(
        &self,
        place: &Place,
    ) -> Result<impl FnOnce(Project, Store) -> BusBuilder, Failure> {
        let (policy, kv_server) = (self.policy.resolve()?, self.policy.kv_server()?);
        let files = self.policy.files().filter(|file| file.is_file());
        let files: Vec<PathBuf> = files.map(Into::into).collect();
        let store = place.location();
        // Any YAML file may be one of the project's, which has not been read yet.
        let is_yaml = |path: &&Path| path.extension().is_some_and(|end| end == "yaml");
        let own = self.audit.as_deref().filter(is_yaml).into_iter();
        let inputs: Vec<_> = self
            .policy
            .inputs(Some(&policy))
            .chain(own)
            .chain([&*store])
            .collect();
        let audit = AuditFile::open(self.audit.as_deref(), &inputs)?;
        #[cfg(feature = "mcp")]
        let tools = crate::mcp::events::capabilities(&self.policy, &audit)?;
        Ok(move |project, store| {
            let builder = Bus::builder(project, store)
                .policy(policy)
                .retry_attempts(self.retry_attempts)
                .configure(move |engine| {
                    let engine = audit.attach(kv_server.attach(engine));
                    files.iter().fold(engine, EngineBuilder::protect)
                });
            #[cfg(feature = "mcp")]
            let builder = tools(builder);
            let tenancy = self.policy.tenancy();
            let tenant = tenancy.tenant.clone().map(|name| ("TENANT".into(), name));
            let variables = tenancy.variables.iter().cloned().chain(tenant);
            variables.fold(builder, |builder, (name, value)| builder.var(name, value))
        })
    }
}

/// A size, or `none`.
#[derive(Clone, Copy)]
struct Size(Option<u64>);

#[derive(clap::Args)]
#[command(next_help_heading = "Retention")]
pub struct RetentionFlags {
    /// Remove events older than this, such as 7d
    #[arg(long, value_name = "TIME")]
    max_age: Option<Interval>,
    /// Remove the oldest events while there are more than this many
    #[arg(long, value_name = "N")]
    max_events: Option<u64>,
    /// Remove the oldest events while they and their runs take more than this, such as 1GiB
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| units::parse_size(text).map(Size))]
    max_size: Option<Size>,
}

impl RetentionFlags {
    pub fn to_retention(&self) -> Retention {
        Retention::default()
            .max_age(self.max_age.and_then(|age| age.0))
            .max_events(self.max_events)
            .max_bytes(self.max_size.and_then(|size| size.0))
    }
}

#[derive(clap::Args)]
pub struct ProbeFlags {
    /// Probe with the topic and payload of this event in the log
    #[arg(long, value_name = "ID")]
    probe_event: Option<String>,
    /// The probe's topic [default: /runtime/lua/health]
    #[arg(long, value_name = "TOPIC")]
    probe_topic: Option<String>,
    /// The probe's payload [default: shadow health]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    probe_payload: Option<String>,
}

impl ProbeFlags {
    pub fn to_event(&self, store: &Store) -> events::Result<Event> {
        let mut event = events::usual_probe();
        if let Some(id) = &self.probe_event {
            let logged = store.record(id)?.event;
            event = Event::new(logged.topic);
            event.payload = logged.payload;
        }
        event.topic = self.probe_topic.clone().unwrap_or(event.topic);
        event.payload = self
            .probe_payload
            .clone()
            .map(Payload::Text)
            .or(event.payload);
        event.validate().map(|()| event)
    }
}

/// Seconds, or a time with its unit.
pub fn delay(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let delay = seconds.or_else(|| units::parse_duration(text).ok()?);
    delay
        .filter(|delay| *delay <= events::MAX_DELAY)
        .ok_or("expected seconds or a time such as 5m, of up to 366 days")
}

#[derive(clap::Args)]
pub struct EventFlags {
    /// Such as /orders/created
    topic: String,
    /// The event's id [default: a new one]
    #[arg(long, value_name = "ID")]
    event_id: Option<String>,
    /// A text payload
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    payload: Option<String>,
    /// A payload of raw bytes
    #[arg(long, value_name = "HEX", conflicts_with = "payload")]
    payload_bytes_hex: Option<String>,
    /// Deliver to this agent alone
    #[arg(long, value_name = "ID", group = "target")]
    target_agent: Option<String>,
    /// Mark it as meant for a capability
    #[arg(long, value_name = "NAME", group = "target")]
    target_capability: Option<String>,
    /// Mark it as meant for an adapter
    #[arg(long, value_name = "ID", group = "target")]
    target_adapter: Option<String>,
    /// The request that it serves
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// The generation to stamp it with
    #[arg(long, value_name = "ID")]
    generation: Option<String>,
    /// The event that began its chain
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// The event that caused it
    #[arg(long, value_name = "ID")]
    causation_id: Option<String>,
}

impl EventFlags {
    pub fn to_event(&self) -> Result<Event, Failure> {
        let mut event = Event::new(&self.topic);
        event.event_id = self.event_id.clone().unwrap_or(event.event_id);
        let bytes = self.payload_bytes_hex.as_ref().map(hex::decode).transpose();
        let bytes =
            bytes.map_err(|cause| Failure::usage(format!("--payload-bytes-hex: {cause}")))?;
        event.payload = self
            .payload
            .clone()
            .map(Payload::Text)
            .or(bytes.map(Payload::Bytes));
        event.target = (self.target_agent.clone().map(Target::Agent))
            .or(self.target_capability.clone().map(Target::Capability))
            .or(self.target_adapter.clone().map(Target::Adapter))
            .unwrap_or_default();
        event.metadata.request_id.clone_from(&self.request_id);
        event.metadata.generation_id.clone_from(&self.generation);
        event
            .metadata
            .correlation_id
            .clone_from(&self.correlation_id);
        event.metadata.causation_id.clone_from(&self.causation_id);
        event.validate().map_err(Failure::usage)?;
        Ok(event)
    }
}
