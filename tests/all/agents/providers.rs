//! What real servers and their chat templates demand.

use airsl_wasm::agents::{ChatCompletions, ResumeRequest};

use super::chat::{client, run_on};
use super::server::{choice, completion, refusal, text, tool_call};
use super::*;

fn field_of_each(body: &Value, field: &str) -> Vec<String> {
    let messages = body["messages"].as_array().unwrap().iter();
    messages
        .filter_map(|message| Some(message[field].as_str()?.into()))
        .collect()
}

#[tokio::test]
async fn reasoning_is_stored_and_goes_back_unchanged_to_the_model_that_gave_it() {
    let reply = json!({
        "role": "assistant",
        "content": null,
        "reasoning_content": "Let me think.",
        "reasoning_details": [{ "id": "tool_ping_1", "signature": null, "parts": [] }],
        "tool_calls": [{
            "id": "tool_ping_1",
            "type": "function",
            "function": { "name": "ping", "arguments": "{}" },
            "extra_content": { "google": { "thought_signature": "c2ln" } },
        }],
    });
    let mut given = reply.clone();
    given["annotations"] = json!([]);
    let server = Server::start([completion(given), text("one"), text("two"), text("three")]);
    let fixture = Fixture::with(
        "on_resume = function(ctx, prompt) local m = ctx.messages m[#m + 1] = { role = 'user', content = prompt } ctx.messages = m end",
    );
    let host = |client| fixture.builder().model(client).build().unwrap();
    let request = RunRequest::new("a").with_prompt("go");
    let id = host(client(&server)).run(request).await.unwrap().session_id;
    for client in [
        client(&server),
        ChatCompletions::new(&server.url, "other").unwrap(),
    ] {
        host(client)
            .resume(ResumeRequest::new(&id, "more"))
            .await
            .unwrap();
    }
    let bodies = server.bodies();
    assert_eq!(bodies[1]["messages"][2], reply);
    assert_eq!(bodies[2]["messages"][2], reply);
    let call = json!({ "id": "c00000000", "type": "function", "function": { "name": "ping", "arguments": "{}" } });
    assert_eq!(
        bodies[3]["messages"][2],
        json!({ "role": "assistant", "content": null, "tool_calls": [call] })
    );
}

#[tokio::test]
async fn the_lowest_efforts_are_passed_on() {
    for effort in ["none", "minimal"] {
        let server = Server::start([text("bye")]);
        run_on(client(&server), &format!("reasoning_effort = '{effort}'"))
            .await
            .unwrap();
        assert_eq!(server.bodies()[0]["reasoning_effort"], effort);
    }
}

#[tokio::test]
async fn nudges_are_stored_as_system_messages_and_sent_with_the_roles_in_turn() {
    let server = Server::start([
        tool_call("ping", "{}"),
        text("early"),
        tool_call("ping", "{}"),
        text("bye"),
    ]);
    let fixture = Fixture::with(
        "max_iterations = 2, pre_turn = function() return 'hurry' end, on_end_turn = function(s) return s.iteration == 1 and 'not yet' or nil end",
    );
    let host = fixture.builder().model(client(&server)).build().unwrap();
    let id = host
        .run(RunRequest::new("a").with_prompt("go"))
        .await
        .unwrap()
        .session_id;
    host.resume(ResumeRequest::new(&id, "more")).await.unwrap();
    let last = &server.bodies()[3];
    assert_eq!(
        field_of_each(last, "role").join(" "),
        "system user assistant tool assistant user assistant tool assistant user"
    );
    assert_eq!(
        field_of_each(last, "content")[2..5],
        [
            "pong\n\n<system-reminder>hurry</system-reminder>",
            "early",
            "<system-reminder>not yet</system-reminder>"
        ]
    );
    let stored = host.conversations().unwrap().messages(&id).await.unwrap();
    assert_eq!(
        [line(&stored[2].message), line(&stored[3].message)],
        ["User: pong", "System: hurry"]
    );
}

#[tokio::test]
async fn repeated_call_ids_are_unique_on_the_wire_and_keep_their_results() {
    let server = Server::start([
        tool_call("echo", r#"{"n":"c"}"#),
        tool_call("echo", r#"{"n":"d"}"#),
        text("bye"),
    ]);
    let fields = "custom_tools = { echo = { description = 'd', handler = function(_, args) return args.n end } },
        build = function(ctx)
            local one, two = ctx:call_tools({ { 'echo', { n = 'a' } } }), ctx:call_tools({ { 'echo', { n = 'b' } } })
            return { system_prompt = 's', messages = { one[1], one[2], two[1], two[2] } }
        end";
    run_on(client(&server), fields).await.unwrap();
    let (last, ids) = (
        &server.bodies()[2],
        ["c00000000", "c00000001", "call_echo", "c00000003"],
    );
    assert_eq!(field_of_each(last, "tool_call_id"), ids);
    assert_eq!(
        field_of_each(last, "content"),
        ["s", "Begin.", "a", "b", "c", "d"]
    );
    for (id, place) in ids.into_iter().zip([2, 4, 6, 8]) {
        assert_eq!(last["messages"][place]["tool_calls"][0]["id"], id);
    }
}

#[test]
fn an_unknown_finish_reason_is_a_failure() {
    let reply =
        |reason| choice(json!({ "finish_reason": reason, "message": { "content": "words" } }));
    let server = Server::start(["network_error", "repetition", "STOP", "eos"].map(reply));
    let Fixture { scratch, .. } = Fixture::with("");
    let run = || with_model(&scratch, &server, &["run", "a", "go"]);
    run().fails(1, &["finish_reason is `network_error`"]);
    run().fails(1, &["finish_reason is `repetition`"]);
    assert_eq!([run().ok(), run().ok()], ["words\n"; 2]);
}

#[tokio::test]
async fn a_failure_inside_a_200_is_retried_and_its_metadata_shown() {
    let inside = |code: Value| {
        refusal(
            200,
            "0",
            json!({ "code": code, "message": "Provider error", "metadata": { "raw": "busy" } }),
        )
    };
    let server = Server::start([
        inside(json!(429)),
        inside(json!("502")),
        text("bye"),
        inside(json!(402)),
    ]);
    assert_eq!(run_on(client(&server), "").await.unwrap().message, "bye");
    assert_fails(
        run_on(client(&server), "").await,
        r#"402 Payment Required: Provider error (metadata: {"raw":"busy"})"#,
    );
    assert_eq!(server.bodies().len(), 4);
}

#[test]
fn a_plain_http_model_needs_no_certificate_store() {
    let (Fixture { scratch, .. }, server) = (Fixture::with(""), Server::start([text("bye")]));
    let mut command = scratch.command(&[
        "agent",
        "run",
        "a",
        "go",
        "--model-url",
        &server.url,
        "--model",
        "m",
    ]);
    command
        .env("SSL_CERT_FILE", scratch.path("absent"))
        .env("SSL_CERT_DIR", scratch.path("absent"));
    assert_eq!(finish(&mut command, b"").ok(), "bye\n");
}
