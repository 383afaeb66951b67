//! The Model Context Protocol. `tests/mcp/check` tries both ends against the official Python SDK.

mod client;
mod grants;
mod hosts;
mod server;
#[cfg(feature = "service")]
mod service;

use serde_json::{Value, json};

use crate::support::{BINARY, Scratch, repository};

const SECRET: &str = "s3cr3t/t0ken";
const MANIFEST: &str = r#"
[extension]
name = "maths"
version = "1"
entry = "main.lua"
api = 1

[events.double]
description = "Doubles a number."
input = { required = ["n"], properties.n.type = "integer" }
output = { properties.twice.type = "integer" }
"#;
const DOUBLER: &str =
    "airsstack.ext.on('double', function(given) return { twice = 2 * given.n } end)";

/// An entry of a servers file that starts `mock.lua`.
fn mock() -> Value {
    let script = repository("tests/all/mcp/mock.lua");
    json!({
        "command": BINARY,
        "args": ["run", "--policy", "trusted", script],
        "env": { "TOKEN": SECRET, "XDG_CACHE_HOME": std::env::var("XDG_CACHE_HOME").unwrap_or_default() },
    })
}

/// A directory whose `mcp.json` has the server `mock`.
fn with_mock() -> Scratch {
    with_servers(json!({ "mock": mock() }))
}

fn with_servers(servers: Value) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("mcp.json", json!({ "mcpServers": servers }).to_string());
    scratch
}

fn hello() -> Value {
    let client = json!({ "name": "test", "version": "1" });
    json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client })
}

fn text_of(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

#[track_caller]
fn assert_has(text: &str, fragments: &[&str]) {
    for fragment in fragments {
        assert!(text.contains(fragment), "no {fragment:?} in {text}");
    }
}
