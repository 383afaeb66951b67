//! The tools that the model is offered.

use std::collections::HashSet;

use serde_json::json;

use crate::agents::tools::cut;
use crate::agents::{Agent, Result, ToolSpec};

pub const SKILL_TOOL: &str = "load_skill";
const MAX_DESCRIPTION_BYTES: usize = 1024;

/// What serves a tool that the model is offered.
#[derive(Clone, Copy)]
pub enum Server {
    Custom { terminal: bool },
    BuiltIn,
    Skills,
}

async fn skill_tool(agent: &mut Agent) -> Result<ToolSpec> {
    let names = agent.config().skills.clone();
    let mut lines = Vec::new();
    for name in &names {
        let description = agent.describe_skill(name).await?;
        let words = Vec::from_iter(description.split_whitespace()).join(" ");
        lines.push(match words.is_empty() {
            true => format!("- {name}"),
            false => format!("- {name}: {}", cut(&words, MAX_DESCRIPTION_BYTES)),
        });
    }
    let description = format!("Read the instructions of a skill:\n{}", lines.join("\n"));
    let properties = json!({ "name": { "type": "string", "enum": names } });
    let schema = json!({ "type": "object", "properties": properties, "required": ["name"] });
    Ok(ToolSpec::new(SKILL_TOOL, description, schema))
}

/// Each tool, and what serves it. Of two with one name, the custom one wins.
pub async fn offer(agent: &mut Agent) -> Result<(Vec<ToolSpec>, Vec<Server>)> {
    let (config, mut offered) = (agent.config(), Vec::new());
    for tool in &config.custom_tools {
        let terminal = tool.terminal;
        offered.push((tool.spec.clone(), Server::Custom { terminal }));
    }
    for name in &config.tools {
        if let Some((spec, _)) = agent.context().host.built_in(name) {
            // Under the name that the agent lists, which is the one that its prompt uses.
            let spec = ToolSpec::new(name, &spec.description, spec.parameters.clone());
            offered.push((spec, Server::BuiltIn));
        }
    }
    if !config.skills.is_empty() && !offered.iter().any(|(spec, _)| spec.name == SKILL_TOOL) {
        offered.push((skill_tool(agent).await?, Server::Skills));
    }
    let mut names = HashSet::new();
    offered.retain(|(spec, _)| names.insert(spec.name.clone()));
    Ok(offered.into_iter().unzip())
}
