//! From a tenant's policy to the builder of its engines.

use std::fs::File;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::kv::Discreet;
use crate::hosting::with_default_limits;
use crate::kv::{self, SqliteStore};
use crate::service::calls::{CallLabel, MOST_CALLS};
use crate::service::mcp::{MOST_SESSIONS, Mcp};
use crate::service::plugins::MOST_STATEFUL;
use crate::service::store::Store;
use crate::service::{Settings, cannot_use};
use crate::{AuditRecord, Engine, EngineBuilder, NoPolicy, Policy, Result, Runtime};

tokio::task_local! {
    /// The call that is being polled. An audit sink belongs to a plugin, and has no other way to know.
    pub static CALL: Arc<CallLabel>;
}

/// What every tenant's engines have in common.
pub struct Engines {
    base: EngineBuilder<NoPolicy>,
    /// For a grant that names no file.
    kv: Arc<dyn kv::Store>,
}

impl Engines {
    pub fn new(settings: &Settings, store: &Store, mcp: &Mcp, address: SocketAddr) -> Result<Self> {
        let runtime = Runtime::builder()
            // Any running call may be a script's own engine, or on a plugin that has been evicted.
            .max_engines(MOST_STATEFUL + MOST_CALLS + MOST_SESSIONS)
            .max_isolated_calls(MOST_CALLS)
            .build()?;
        let mut base = Engine::builder()
            .runtime(&runtime)
            .any_event()
            .conceal_paths()
            .protect_address(address)
            // It shows this process's memory, environment, command line and open files.
            .protect("/proc");
        if let Some(servers) = &mcp.settings.servers {
            base = servers.attach(base);
        }
        if let Some(path) = &settings.audit_file {
            let file = File::options()
                .create(true)
                .append(true)
                .mode(0o600)
                .open(path);
            let file = file.map_err(cannot_use("audit file", path))?;
            base = base.audit(move |record| audit(&file, record));
        }
        if let Some(path) = &settings.recording_directory {
            std::fs::create_dir_all(path).map_err(cannot_use("recording directory", path))?;
        }
        let files = store.files();
        let private = settings.private_paths().chain(&files);
        Ok(Self {
            base: private.fold(base, EngineBuilder::protect),
            kv: Arc::new(Discreet(Arc::clone(&store.kv))),
        })
    }

    pub fn builder(&self, policy: &Policy, protected: &[PathBuf]) -> EngineBuilder {
        let builder = self.base.clone().policy(with_default_limits(policy));
        let builder = protected.iter().fold(builder, EngineBuilder::protect);
        match policy.grants().kv().map(|kv| &kv.file) {
            Some(Some(file)) => {
                builder.kv_store(Arc::new(Discreet(Arc::new(SqliteStore::new(file)))))
            }
            Some(None) => builder.kv_store(Arc::clone(&self.kv)),
            None => builder,
        }
    }
}

/// Writes the record's own line, with the tenant, plugin and call in front.
fn audit(mut file: &File, record: &AuditRecord) -> io::Result<()> {
    let label = CALL.try_with(Arc::clone).map_err(io::Error::other)?;
    let (tenant, plugin, call) = (json!(label.tenant), json!(label.plugin), label.id);
    let fields = record.to_json();
    let fields = fields.trim_start_matches('{');
    // One write for each line, so that calls do not interleave.
    let line = format!("{{\"tenant\":{tenant},\"plugin\":{plugin},\"call\":\"{call}\",{fields}\n");
    file.write_all(line.as_bytes())
}
