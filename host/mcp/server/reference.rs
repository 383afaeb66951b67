//! `lua_reference`: the annotations of the modules, and the signatures of the granted tools.

use std::fmt::Write;

use rmcp::model::Tool;
use serde_json::Value;

use crate::mcp::Servers;
use crate::{GrantSet, LUA_ANNOTATIONS, MODULES};

const CALLING: &str = "A tool takes one table of arguments, and raises an error if it fails. It \
returns its structured content, or else its text, which is decoded if it is a JSON object or list.";
const MAX_SUMMARY_BYTES: usize = 160;

pub async fn look_up(
    topic: &str,
    servers: Option<&Servers>,
    grants: &GrantSet,
) -> Result<String, String> {
    let topic = topic.trim();
    let topic = topic.strip_prefix("airsstack.").unwrap_or(topic);
    let (module, member) = topic.split_once('.').unwrap_or((topic, ""));
    let module = module.to_ascii_lowercase();
    let servers = servers.filter(|servers| servers.reachable(grants).next().is_some());
    let topics = || {
        let tools = servers.map_or("", |_| ", tools");
        format!("The topics are: {}{tools}.", MODULES.join(", "))
    };
    match (&*module, servers) {
        ("" | "airsstack", _) => Ok(topics()),
        ("tools", Some(servers)) => tools(member, servers, grants).await,
        ("tools", None) => Err("No tools are granted.".into()),
        (module, _) => annotations(module, member)
            .ok_or_else(|| format!("There is no topic `{topic}`. {}", topics())),
    }
}

/// A whole module's, or one function's, after the classes that they mention.
fn annotations(module: &str, function: &str) -> Option<String> {
    let blocks = || LUA_ANNOTATIONS.split("\n\n").map(str::trim_end);
    let starts = match function {
        "" => vec![
            format!("\nairsstack.{module} = "),
            format!("\nfunction airsstack.{module}."),
        ],
        _ => vec![format!("\nfunction airsstack.{module}.{function}(")],
    };
    let mut own: Vec<_> = blocks()
        .filter(|block| starts.iter().any(|start| block.contains(start)))
        .collect();
    let is_mentioned = |block: &&str| {
        let class = block
            .lines()
            .find_map(|line| line.strip_prefix("---@class "));
        let class = class.filter(|class| class.contains(char::is_uppercase));
        class.is_some_and(|class| own.iter().any(|text| text.contains(class)))
    };
    let mut all: Vec<_> = blocks().filter(is_mentioned).collect();
    all.append(&mut own);
    (!all.is_empty()).then(|| all.join("\n\n"))
}

async fn tools(topic: &str, servers: &Servers, grants: &GrantSet) -> Result<String, String> {
    let (wanted, name) = topic.split_once('.').unwrap_or((topic, ""));
    let chosen = servers.reachable(grants);
    let chosen = chosen.filter(|server| wanted.is_empty() || *server == wanted);
    let lists =
        chosen.map(|server| async move { (server, servers.describe(server, grants).await) });
    let mut text = String::new();
    for (server, list) in futures::future::join_all(lists).await {
        match list {
            Err(cause) => text += &format!("-- `{server}` cannot be used: {cause}\n"),
            Ok(tools) if name.is_empty() => {
                text.extend(tools.iter().map(|tool| brief(server, tool)))
            }
            Ok(tools) => {
                let tool = tools.iter().find(|tool| tool.name == name);
                text.extend(tool.map(|tool| in_full(server, tool)));
            }
        }
    }
    match (text.is_empty(), name) {
        (true, _) => Err(format!("No granted tool fits `{topic}`.")),
        (false, "") => Ok(format!(
            "{CALLING} The topic `tools.SERVER.TOOL` gives one tool's schemas.\n\n{text}"
        )),
        (false, _) => Ok(format!("{CALLING}\n\n{text}")),
    }
}

fn brief(server: &str, tool: &Tool) -> String {
    let description = tool.description.as_deref().unwrap_or_default().trim();
    let summary = description.lines().next().unwrap_or_default();
    let summary = &summary[..summary.floor_char_boundary(MAX_SUMMARY_BYTES)];
    format!("{} -- {summary}\n", signature(server, tool))
}

fn in_full(server: &str, tool: &Tool) -> String {
    let description = tool.description.as_deref().unwrap_or_default().trim();
    let (signature, input) = (signature(server, tool), tool.schema_as_json_value());
    let mut text = format!("{signature}\n{description}\narguments: {input}\n");
    if let Some(output) = &tool.output_schema {
        let _ = writeln!(text, "returns: {}", Value::Object((**output).clone()));
    }
    text
}

/// Such as `airsstack.tools.shop.orders{page?: integer}`.
fn signature(server: &str, tool: &Tool) -> String {
    let schema = tool.schema_as_json_value();
    let required = schema["required"].as_array();
    let properties = schema["properties"].as_object().into_iter().flatten();
    let arguments = properties.map(|(name, property)| {
        let is_required = required.is_some_and(|names| names.contains(&name.as_str().into()));
        let mark = if is_required { "" } else { "?" };
        format!(
            "{name}{mark}: {}",
            property["type"].as_str().unwrap_or("any")
        )
    });
    let arguments = arguments.collect::<Vec<_>>().join(", ");
    let (server, tool) = (field(server), field(&tool.name));
    format!("airsstack.tools{server}{tool}{{{arguments}}}")
}

/// `.name`, or `["a-name"]` where Lua needs that.
fn field(name: &str) -> String {
    match crate::plumbing::check_identifier(name) {
        Ok(()) => format!(".{name}"),
        Err(_) => format!("[{name:?}]"),
    }
}
