//! Other programs' tools, for scripts to call.

mod connection;
mod file;
mod granted;
mod masks;
mod remote;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rmcp::model::Tool;
use serde_json::Value;
use tokio_util::task::TaskTracker;

pub use self::granted::GrantedTool;
use self::remote::Remote;
use crate::plumbing::reactor;
use crate::{EngineBuilder, Error, GrantSet, HostResult, Result, ToolCall, Toolbox};

/// The servers of an `mcpServers` file. Clones share them.
///
/// A server starts when it is first used, and again after it has died.
#[derive(Clone)]
pub struct Servers(Arc<Shared>);

struct Shared {
    file: PathBuf,
    remotes: BTreeMap<String, Remote>,
    /// The host's variables that the file takes credentials from.
    variables: Vec<String>,
    children: TaskTracker,
}

impl Servers {
    /// Reads the file, and starts nothing.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let entries = file::read(path).map_err(|reason| {
            let path = path.display();
            Error::Config(format!("cannot use the servers of `{path}`: {reason}"))
        })?;
        let children = TaskTracker::new();
        let variables = entries.values().flat_map(|entry| &entry.variables);
        let variables = variables.cloned().collect();
        let remotes = entries
            .into_iter()
            .map(|(name, entry)| (name, Remote::new(entry, &children)))
            .collect();
        Ok(Self(Arc::new(Shared {
            file: path.into(),
            remotes,
            variables,
            children,
        })))
    }

    /// Gives scripts `airsstack.tools`, and keeps the file and its credentials from them.
    ///
    /// Building then fails if the policy grants a variable that the file takes a credential from.
    pub fn attach<P>(&self, builder: EngineBuilder<P>) -> EngineBuilder<P> {
        builder
            .toolbox(Arc::clone(&self.0) as Arc<dyn Toolbox>)
            .protect(&self.0.file)
            // It shows each server's environment and command line.
            .protect("/proc")
    }

    /// Hangs up, and waits until the servers that were started have ended.
    ///
    /// One that is still there after a second is killed. Dropping the last clone does the same,
    /// without waiting.
    pub fn close(&self) {
        self.0.remotes.values().for_each(Remote::close);
        self.0.children.close();
        reactor::block_on(self.0.children.wait());
    }

    /// The servers that `grants` allow some tool of.
    pub(super) fn reachable(&self, grants: &GrantSet) -> impl Iterator<Item = &str> {
        let names = self.0.remotes.keys().map(String::as_str);
        names.filter(|name| grants.can_call_some_tool_of(name))
    }

    /// The tools of one server that `grants` allow.
    pub(super) async fn describe(&self, server: &str, grants: &GrantSet) -> HostResult<Vec<Tool>> {
        let mut tools = self.0.remote(server)?.tools().await?;
        tools.retain(|tool| grants.can_call_tool(server, &tool.name));
        Ok(tools)
    }
}

impl Shared {
    fn remote(&self, name: &str) -> Result<&Remote, String> {
        let remote = self.remotes.get(name);
        remote.ok_or_else(|| format!("this host has no server named `{name}`"))
    }
}

#[async_trait::async_trait]
impl Toolbox for Shared {
    fn servers(&self) -> Vec<String> {
        self.remotes.keys().cloned().collect()
    }

    async fn tools(&self, server: &str) -> HostResult<Vec<String>> {
        let tools = self.remote(server)?.tools().await?;
        Ok(tools.into_iter().map(|tool| tool.name.into()).collect())
    }

    async fn call(&self, call: ToolCall) -> HostResult<Value> {
        Ok(self.remote(&call.server)?.call(call).await?)
    }

    fn secret_variables(&self) -> Vec<String> {
        self.variables.clone()
    }
}

impl std::fmt::Debug for Servers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = self.0.remotes.keys();
        f.debug_tuple("Servers").field(&names).finish()
    }
}
