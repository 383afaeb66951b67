//! Each tenant's server, over HTTP.

use super::*;
use crate::events::rig::eventually;
use crate::service::rig::{Client, Latch, Rig, Sent, UNLIMITED};

fn send(client: &Client, session: &str, mut message: Value) -> Sent {
    message["jsonrpc"] = "2.0".into();
    let body = message.to_string();
    client.send_raw(&format!(
        "{}Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\
         Mcp-Session-Id: {session}\r\n\r\n{body}",
        client.head("POST", "/mcp", body.len())
    ))
}

fn request(method: &str, params: Value) -> Value {
    json!({ "id": 1, "method": method, "params": params })
}

fn run_lua(source: &str, session: &str) -> Value {
    let arguments = json!({ "source": source, "session": session });
    request(
        "tools/call",
        json!({ "name": "run_lua", "arguments": arguments }),
    )
}

fn run(client: &Client, source: &str, session: &str) -> Value {
    send(client, "a", run_lua(source, session))
        .answer()
        .result()["structuredContent"]
        .take()
}

#[test]
fn a_tenant_has_its_own_token_sessions_and_bill() {
    let rig = Rig::sqlite();
    let server = rig.start();
    let (acme, globex) = (server.tenant("acme"), server.tenant("globex"));
    let greet = |client: &Client| send(client, "a", request("initialize", hello())).answer();
    greet(&acme.with_token("wrong")).fails(401, "unauthorized");
    greet(&acme.with_token(&globex.token)).fails(403, "forbidden");
    assert_has(&greet(&acme).head, &["200 ok", "mcp-session-id: "]);

    let runs = [
        run(&acme, "n = 7", "s"),
        run(&acme, "return n", "s"),
        run(&acme, "return n", ""),
    ];
    assert_eq!(
        (&runs[1]["values"], &runs[2]["values"]),
        (&json!([7]), &json!([null]))
    );
    assert_eq!(run(&globex, "return n", "s")["values"], json!([null]));
    let fuel = runs
        .iter()
        .map(|run| run["usage"]["fuel"].as_u64().unwrap());
    assert_eq!(acme.billed(), fuel.sum::<u64>());

    rig.policy("acme", "limits.timeout = '9s'");
    eventually("a new policy ends the session", || {
        (run(&acme, "return n", "s")["values"] == json!([null])).then_some(())
    });
    server.of("acme").refill(1000, "key").ok();
    for _ in 0..2 {
        assert_eq!(
            run(&acme, "while true do end", "")["error"]["kind"],
            "account"
        );
    }
}

#[test]
fn a_narrowed_grant_applies_to_a_call_that_waits_for_its_session() {
    let (rig, latch) = (Rig::sqlite(), Latch::new());
    let granted = format!("capabilities.env.read = ['LANG']\n{}", latch.grant());
    let server = rig.policy("acme", &granted).start();
    let (acme, read) = (server.of("acme"), "airsstack.env.get('LANG')");
    let holder = send(
        &acme,
        "a",
        run_lua(&format!("return {}", latch.wait()), "s"),
    );
    let held = latch.hold();
    let waiter = send(&acme, "b", run_lua(read, "s"));
    server.await_metric("calls_running", 2);
    rig.policy("acme", &latch.grant());
    eventually("the grant is gone", || {
        (acme.run(read).status == 422).then_some(())
    });
    held.release();
    holder.answer().ok();
    let waited = waiter.answer().result();
    assert_eq!(waited["structuredContent"]["error"]["kind"], "denied");
}

#[test]
fn the_events_of_stored_plugins_become_tools() {
    let rig = Rig::sqlite();
    let server = rig.start();
    let (acme, globex) = (server.tenant("acme"), server.tenant("globex"));
    let count = |client: &Client| {
        let listed = send(client, "a", request("tools/list", json!({})))
            .answer()
            .result();
        listed["tools"].as_array().unwrap().len()
    };
    assert_eq!(count(&acme), 2);
    acme.store("plain", "return {}").ok();
    acme.put(
        "sums",
        json!({ "files": { "extension.toml": MANIFEST, "main.lua": DOUBLER } }),
    )
    .ok();
    assert_eq!((count(&acme), count(&globex)), (3, 2));
    let call = request(
        "tools/call",
        json!({ "name": "sums__double", "arguments": { "n": 4 } }),
    );
    assert_eq!(
        send(&acme, "a", call).answer().result()["structuredContent"]["twice"],
        8
    );
    acme.delete("/plugins/sums").ok();
    assert_eq!(count(&acme), 2);
}

#[test]
fn a_call_is_cancelled_by_its_own_client_or_by_hanging_up() {
    let rig = Rig::sqlite();
    rig.policy("acme", UNLIMITED);
    let server = rig.start();
    let acme = server.tenant("acme");
    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 1 } });
    let spinning = send(&acme, "a", run_lua("while true do end", ""));
    server.await_metric("calls_running", 1);
    assert_eq!(send(&acme, "b", cancel.clone()).answer().status, 202);
    assert_eq!(server.metric("calls_running"), 1);
    send(&acme, "a", cancel).answer();
    assert_eq!(
        spinning.answer().result()["structuredContent"]["error"]["kind"],
        "cancelled"
    );
    server.await_metric("calls_running", 0);

    let spinning = send(&acme, "a", run_lua("while true do end", "s"));
    server.await_metric("calls_running", 1);
    drop(spinning);
    server.await_metric("calls_running", 0);
}

#[test]
fn tenants_call_the_servers_that_they_are_granted_and_lua_calls_the_service() {
    let rig = Rig::sqlite();
    rig.policy("acme", "capabilities.tools.call = ['mock.echo']");
    rig.files.write(
        "mcp.json",
        json!({ "mcpServers": { "mock": mock() } }).to_string(),
    );
    let server = rig.start_with(&["--servers", "mcp.json"]);
    let source = "return airsstack.tools.mock.echo{n = 5}.n";
    assert_eq!(
        run(&server.tenant("globex"), source, "")["error"]["kind"],
        "denied"
    );

    let url = format!("{}/v1/tenants/acme/mcp", server.url);
    let entry = |token: &str| json!({ "url": url, "headers": { "Authorization": format!("Bearer {token}") } });
    let scratch = with_servers(
        json!({ "good": entry(&server.tenant("acme").token), "bad": entry("wrong-token") }),
    );
    let call = |name: &str| {
        let code =
            format!("print(airsstack.tools.{name}.run_lua{{source = '{source}'}}.values[1])");
        scratch.eval(&["--servers", "mcp.json", "--allow-tool", "*"], &code)
    };
    assert_eq!(call("good").ok(), "5\n");
    assert!(
        !call("bad")
            .fails(1, &["did not start"])
            .stderr
            .contains("wrong-token")
    );
}
