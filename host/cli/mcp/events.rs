//! Granted tools as event handlers' capabilities.

use airsl_wasm::events::{self, BusBuilder, ErrorKind, ToolReply, ToolRequest};
use airsl_wasm::mcp::GrantedTool;
use airsl_wasm::{Engine, run_with_tokio};

use crate::flags::PolicyFlags;
use crate::output_file::AuditFile;
use crate::terminal::Failure;

/// Starts the servers, and gives what adds each granted tool to a bus, as `tools.SERVER.TOOL`.
pub fn capabilities(
    flags: &PolicyFlags,
    audit: &AuditFile,
) -> Result<impl FnOnce(BusBuilder) -> BusBuilder + use<>, Failure> {
    let granted = match flags.tool_servers()?.get() {
        Some(servers) => {
            servers.granted(audit.attach(Engine::builder().policy(flags.resolve()?)))?
        }
        None => Vec::new(),
    };
    Ok(move |bus| granted.into_iter().fold(bus, add))
}

fn add(bus: BusBuilder, tool: GrantedTool) -> BusBuilder {
    let is_foreign = |c: char| !c.is_ascii_alphanumeric() && !".-".contains(c);
    let name = format!("tools.{}.{}", tool.server, tool.name).replace(is_foreign, "_");
    bus.capability(&name, move |request| call(&tool, request))
}

fn call(tool: &GrantedTool, request: &ToolRequest) -> events::Result<ToolReply> {
    let arguments = match request.input.trim() {
        "" | "null" => Ok(serde_json::Map::new()),
        text => serde_json::from_str(text),
    };
    let arguments = arguments.map_err(|cause| {
        ErrorKind::InvalidArgument.because(format!("the input is not a JSON object: {cause}"))
    })?;
    let answer = run_with_tokio(tool.call(&arguments.into()));
    let answer = answer.unwrap_or_else(|cause| Err(cause.into()));
    answer
        .map(ToolReply::Completed)
        .map_err(|cause| ErrorKind::Internal.because(cause.to_string()))
}
