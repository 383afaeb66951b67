//! Where a script's tools come from.

use serde_json::{Map, Value};

use super::HostResult;

/// Tools, grouped by server, that scripts call as `airsstack.tools.SERVER.TOOL{…}`.
///
/// Unlike a [`HostModule`](crate::HostModule)'s functions, each needs a grant in the policy. The
/// futures may use tokio, and are dropped when a call times out or is cancelled. An error's text
/// is raised in Lua.
#[async_trait::async_trait]
pub trait Toolbox: Send + Sync {
    /// The names of the servers. None may hold a dot.
    fn servers(&self) -> Vec<String>;

    /// The names of one server's tools.
    async fn tools(&self, server: &str) -> HostResult<Vec<String>>;

    /// Calls a tool that has been granted.
    async fn call(&self, call: ToolCall) -> HostResult<Value>;

    /// The host's variables that hold its credentials, which a policy must not grant.
    fn secret_variables(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What a script asks of a [`Toolbox`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolCall {
    /// The server's name.
    pub server: String,
    /// The tool's name on that server.
    pub tool: String,
    /// The table that the script passed.
    pub arguments: Map<String, Value>,
    /// Whether the script wants the answer as it came, and not only the value in it.
    pub is_raw: bool,
}
