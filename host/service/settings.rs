//! How a service is set up.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use crate::PolicyLoader;

/// What a [`Service`](super::Service) is made from.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Holds `NAME.toml` for each tenant, as for a [`TenantDirectory`](crate::TenantDirectory).
    pub policy_directory: PathBuf,
    /// A SQLite file, or a URL as [`PostgresStore::new`](super::PostgresStore::new) takes.
    pub store: OsString,
    /// Holds the operator's token. It is created if it is missing.
    pub token_file: PathBuf,
    /// Default: `127.0.0.1:8080`. Port 0 takes any that is free.
    pub listen: SocketAddr,
    /// A ceiling on top of the directory's own.
    pub ceiling: Option<PathBuf>,
    /// Each `$NAME` of policy files and manifests.
    pub variables: Vec<(String, String)>,
    /// PEM files of a certificate chain and of its key. Default: plain HTTP.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Gets a JSON line for each use of authority.
    pub audit_file: Option<PathBuf>,
    /// Where recordings of the latest failed calls are kept. Default: calls are not recorded.
    pub recording_directory: Option<PathBuf>,
    /// An `mcpServers` file, whose tools a tenant's policy can grant.
    pub servers_file: Option<PathBuf>,
    /// Loaded plugins may fill half of this, and the rest is left for running calls. Default: 1 GiB.
    pub memory_budget_bytes: u64,
    /// The largest request. Default: 4 MiB.
    pub max_body_bytes: u64,
}

impl Settings {
    /// The three things that a service needs, and the defaults of the rest.
    pub fn new(
        policy_directory: impl Into<PathBuf>,
        store: impl Into<OsString>,
        token_file: impl Into<PathBuf>,
    ) -> Self {
        Self {
            policy_directory: policy_directory.into(),
            store: store.into(),
            token_file: token_file.into(),
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            ceiling: None,
            variables: Vec::new(),
            tls: None,
            audit_file: None,
            recording_directory: None,
            servers_file: None,
            memory_budget_bytes: 1 << 30,
            max_body_bytes: 4 << 20,
        }
    }

    pub(super) fn loader(&self) -> PolicyLoader {
        let loader = self
            .ceiling
            .iter()
            .fold(PolicyLoader::new(), PolicyLoader::ceiling);
        let variables = self.variables.iter();
        variables.fold(loader, |loader, (name, value)| loader.var(name, value))
    }

    /// The files and directories named here that no script may reach, apart from policies.
    pub(super) fn private_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let tls = self.tls.iter().flat_map(|(chain, key)| [chain, key]);
        tls.chain([&self.token_file])
            .chain(&self.audit_file)
            .chain(&self.servers_file)
            .chain(&self.recording_directory)
    }
}

// The store's URL may hold a password.
impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings")
            .field("policy_directory", &self.policy_directory)
            .field("listen", &self.listen)
            .finish_non_exhaustive()
    }
}
