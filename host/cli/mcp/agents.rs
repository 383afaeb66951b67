//! Granted tools as agents' built-in ones.

use airsl_wasm::agents::{AgentHostBuilder, RunContext, Tool, ToolSpec, async_trait};
use airsl_wasm::mcp::GrantedTool;
use airsl_wasm::{Engine, EngineBuilder, HostResult, Policy};
use serde_json::Value;

use crate::terminal::Failure;
use crate::tool_servers::ToolServers;

struct AgentTool(GrantedTool);

#[async_trait]
impl Tool for AgentTool {
    fn spec(&self) -> ToolSpec {
        let Self(tool) = self;
        // Models' APIs take no other characters in a name.
        let is_foreign = |c: char| !c.is_ascii_alphanumeric() && c != '-';
        let name = format!("{}__{}", tool.server, tool.name).replace(is_foreign, "_");
        ToolSpec::new(name, &tool.description, tool.input_schema.clone())
    }

    async fn call(&self, _: &RunContext, args: Value) -> HostResult<String> {
        self.0.call(&args).await
    }
}

/// Adds each tool that `policy` grants, as `SERVER__TOOL`.
pub fn add_tools(
    host: AgentHostBuilder,
    servers: ToolServers,
    policy: Policy,
    configure: impl Fn(EngineBuilder) -> EngineBuilder,
) -> Result<AgentHostBuilder, Failure> {
    let engine = configure(Engine::builder().policy(policy));
    let granted = servers.get().map(|servers| servers.granted(engine));
    let granted = granted.transpose()?.into_iter().flatten();
    Ok(granted.map(AgentTool).fold(host, AgentHostBuilder::tool))
}
