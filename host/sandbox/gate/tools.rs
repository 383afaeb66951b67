//! The embedder's toolbox. A grant names a tool, or the start of some tools' names.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::need::{Denial, Need, Passed};
use super::{Fault, Gate};
use crate::base::advice;
use crate::policy::parts::TOOLS_CALL;
use crate::policy::{GrantSet, ToolPattern};
use crate::sandbox::{HostResult, ToolCall, Toolbox};

/// Calling one tool of one server.
pub(crate) struct Tool<'a> {
    pub server: &'a str,
    pub tool: &'a str,
}

/// Asking a server for its tools, which may start it. With no server, asking for the servers.
pub(crate) struct Listing<'a>(pub Option<&'a str>);

pub(crate) struct GrantedTool<'a> {
    toolbox: &'a dyn Toolbox,
    need: Tool<'a>,
}

pub(crate) struct GrantedListing<'a> {
    toolbox: &'a dyn Toolbox,
    grants: &'a GrantSet,
    server: Option<&'a str>,
}

impl GrantedTool<'_> {
    pub async fn call(self, arguments: Map<String, Value>, is_raw: bool) -> HostResult<Value> {
        let call = ToolCall {
            server: self.need.server.into(),
            tool: self.need.tool.into(),
            arguments,
            is_raw,
        };
        self.toolbox.call(call).await
    }
}

impl GrantedListing<'_> {
    /// Only what is granted is named.
    pub async fn names(self) -> HostResult<Vec<String>> {
        let mut names = match self.server {
            Some(server) => self.toolbox.tools(server).await?,
            None => self.toolbox.servers(),
        };
        names.retain(|name| match self.server {
            Some(server) => self.grants.can_call_tool(server, name),
            None => self.grants.can_call_some_tool_of(name),
        });
        names.sort();
        Ok(names)
    }
}

impl<'g> Need<'g> for Tool<'g> {
    type Permit = GrantedTool<'g>;

    fn target(&self) -> Cow<'_, str> {
        format!("{}.{}", self.server, self.tool).into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        let is_granted = gate.grants().can_call_tool(self.server, self.tool);
        (!is_granted).then(|| unlisted(gate, &self.target()))
    }

    fn into_permit(self, gate: &'g Gate, _: Passed) -> Result<Self::Permit, Fault> {
        Ok(GrantedTool {
            toolbox: toolbox(gate)?,
            need: self,
        })
    }
}

impl<'g> Need<'g> for Listing<'g> {
    type Permit = GrantedListing<'g>;

    fn target(&self) -> Cow<'_, str> {
        self.0.unwrap_or_default().into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        let server = self.0?;
        (!gate.grants().can_call_some_tool_of(server)).then(|| unlisted(gate, server))
    }

    fn into_permit(self, gate: &'g Gate, _: Passed) -> Result<Self::Permit, Fault> {
        Ok(GrantedListing {
            toolbox: toolbox(gate)?,
            grants: gate.grants(),
            server: self.0,
        })
    }
}

fn unlisted(gate: &Gate, name: &str) -> Denial {
    let granted: Vec<_> = gate.grants().tools().map(ToolPattern::to_string).collect();
    let granted = granted.iter().map(String::as_str);
    Denial::unlisted(TOOLS_CALL, name, ("tools", "tools"), granted)
}

fn toolbox(gate: &Gate) -> Result<&dyn Toolbox, Fault> {
    gate.rules().added.toolbox.as_deref().ok_or_else(|| {
        let hint = advice::hint("name them with", "servers");
        Fault::invalid(format!("this host has no servers of tools{hint}"))
    })
}
