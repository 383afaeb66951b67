//! The same servers and grants, for agents and for event handlers.

use super::*;
use crate::agents::server::{Server, text, tool_call};

const GRANT: [&str; 4] = ["--servers", "mcp.json", "--allow-tool", "mock.echo"];

#[test]
fn an_agent_offers_its_model_a_granted_tool() {
    let scratch = with_mock();
    let agent = |tool: &str| {
        format!(
            "return {{ name = 'a', description = 'd', tools = {{ '{tool}' }}, build = function(ctx, args)
                return {{ system_prompt = 's', messages = {{ {{ role = 'user', content = args.prompt }} }} }}
            end }}"
        )
    };
    scratch.write("agents/a/agent.lua", agent("mock__echo"));
    let model = Server::start([
        tool_call("mock__echo", json!({ "n": null, "tags": [] })),
        text("done"),
    ]);
    let run = [
        "agent",
        "run",
        "a",
        "go",
        "--model",
        "m",
        "--model-url",
        &model.url,
        "--audit",
        "audit.jsonl",
    ];
    assert_eq!(scratch.run(&[&run[..], &GRANT].concat()).ok(), "done\n");
    let bodies = model.bodies();
    assert_eq!(
        bodies[0]["tools"][0]["function"]["description"],
        "The echo tool."
    );
    let answer = bodies[1]["messages"].as_array().unwrap().last().unwrap();
    assert_eq!(answer["content"], r#"{"n":null,"tags":[]}"#);
    assert_has(&scratch.read("audit.jsonl"), &[r#""target":"mock.echo""#]);

    scratch.write("agents/a/agent.lua", agent("mock__die"));
    let checked = scratch
        .run(&[&["agent", "check"], &GRANT[..]].concat())
        .fails(1, &[]);
    assert_has(&(checked.stdout + &checked.stderr), &["mock__die"]);
}

#[test]
fn an_agent_is_told_a_tools_own_failure_and_a_name_that_is_too_long() {
    let (scratch, server) = (with_mock(), "s".repeat(60));
    let renamed = scratch
        .read("mcp.json")
        .replace("\"mock\"", &format!("\"{server}\""));
    scratch.write("mcp.json", renamed);
    let agent = format!(
        "return {{ name = 'a', description = 'd', tools = {{ '{server}__fail' }}, build = print, custom_tools = {{
           t = {{ description = 'd', handler = function(ctx) return ctx:call_tools({{ {{ '{server}__fail' }} }})[2].tool_results[1].content end }} }} }}"
    );
    scratch.write("agents/a/agent.lua", agent);
    let tool = format!("{server}.fail");
    let grant = ["--servers", "mcp.json", "--allow-tool", &tool];
    let said = scratch.run(&[&["agent", "tool", "a", "t"], &grant[..]].concat());
    let failure = format!("Error: tools.call failed on `{tool}`: out of stock\n");
    assert_eq!(said.ok(), failure);
    let checked = scratch.run(&[&["agent", "check"], &grant[..]].concat());
    let checked = checked.fails(1, &[]);
    assert_has(&(checked.stdout + &checked.stderr), &["servers refuse"]);
}

#[test]
fn a_handler_needs_both_the_grant_and_its_own_permission() {
    let scratch = with_mock();
    scratch.copy_from(&repository("examples/orders"));
    let manifest = scratch.read("config/agents/billing/agent.yaml");
    let permitted = manifest.replace("runtime.echo", "tools.mock.echo, tools.mock.die");
    scratch.write("config/agents/billing/agent.yaml", permitted);
    let handler = "function on_event(event, ctx)
        local function try(name) return pcall(ctx.tools.call, name, { n = 1 }) end
        local called, reply = try('tools.mock.echo')
        return { note = tostring(called and reply.output) .. ' ' .. tostring((try('tools.mock.die'))) }
    end";
    for agent in ["billing", "inventory"] {
        scratch.write(&format!("config/agents/{agent}/main.lua"), handler);
    }
    let run = ["events", "run", "/orders/created", "--audit", "audit.jsonl"];
    let ran = scratch.run(&[&run[..], &GRANT].concat());
    assert_has(&scratch.read("audit.jsonl"), &[r#""target":"mock.echo""#]);
    assert_eq!(ran.stderr, "");
    assert_has(
        &ran.ok(),
        &[
            "billing: handled: {\"n\":1} false",
            "inventory: handled: false false",
        ],
    );
}
