//! The flags that the `events` commands share.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use airsl_wasm::events::{
    self, Bus, BusBuilder, ErrorKind, Event, Payload, Project, Store, Target,
};
use airsl_wasm::{GrantSet, ResourceLimits, units};

use crate::flags::PolicyFlags;
use crate::terminal::Failure;

const DEFAULT_STORE: &str = ".airsl/events.db";

#[derive(clap::Args)]
pub struct Place {
    /// The directory that holds config/
    #[arg(long, value_name = "DIR", default_value = ".", global = true)]
    pub project: PathBuf,
    /// An SQLite file or nats://HOST[:PORT][/NAME] [default: .airsl/events.db in the project; for `run`, memory]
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
    #[command(flatten)]
    policy: PolicyFlags,
}

impl BusFlags {
    pub fn limits(&self) -> Result<ResourceLimits, Failure> {
        let policy = self.policy.resolve()?;
        let tools = policy.grants().tools().cloned();
        if *policy.grants() != tools.fold(GrantSet::none(), GrantSet::allow_tool) {
            let _ =
                Failure::new("the policy's grants are not used: a handler has only `ctx`").report();
        }
        Ok(policy.limits())
    }

    pub fn builder(&self, project: Project, store: Store) -> Result<BusBuilder, Failure> {
        let bus = Bus::builder(project, store).retry_attempts(self.retry_attempts);
        #[cfg(feature = "mcp")]
        let bus = crate::mcp::events::capabilities(&self.policy)?(bus);
        Ok(bus)
    }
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
