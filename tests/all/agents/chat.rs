//! The chat-completions client.

use airsl_wasm::agents::{ChatCompletions, ToolResult};

use super::server::{choice, completion, refusal, text, tool_call};
use super::*;

pub fn client(server: &Server) -> ChatCompletions {
    ChatCompletions::new(&server.url, "default-model").unwrap()
}

pub async fn run_on(client: ChatCompletions, fields: &str) -> Result<Finished, AgentError> {
    let fixture = Fixture::with(fields);
    fixture
        .builder()
        .model(client)
        .build()
        .unwrap()
        .run(RunRequest::new("a").with_prompt("go"))
        .await
}

#[tokio::test]
async fn tool_calls_and_their_results_are_sent_in_the_apis_form() {
    let server = Server::start([tool_call("ping", json!({ "n": 1 })), text("bye")]);
    let client = client(&server)
        .with_key("secret\n")
        .with_alias("fast", "small")
        .with_context_window(100);
    let fields = "model = 'fast', reasoning_effort = 'low', pre_turn = function(s) return s.last_input_tokens .. '/' .. s.context_window end";
    assert_eq!(run_on(client, fields).await.unwrap().message, "bye");
    let call = json!({ "id": "call_ping", "type": "function", "function": { "name": "ping", "arguments": "{\"n\":1}" } });
    let schema = json!({ "type": "object", "properties": {}, "required": [] });
    let expected = json!({
        "model": "small",
        "reasoning_effort": "low",
        "tools": [{ "type": "function", "function": { "name": "ping", "description": "d", "parameters": schema } }],
        "messages": [
            { "role": "system", "content": "system" },
            { "role": "user", "content": "go" },
            { "role": "assistant", "content": null, "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "call_ping", "content": "pong\n\n<system-reminder>90/100</system-reminder>" },
        ],
    });
    assert_eq!(server.bodies()[1], expected);
    assert_eq!(server.targets()[1], "/v1/chat/completions");
    assert_eq!(server.authorization().as_deref(), Some("Bearer secret"));
}

#[tokio::test]
async fn an_unknown_alias_gets_the_default_model_and_no_tools_means_no_tools_key() {
    let server = Server::start([text("bye")]);
    run_on(client(&server), "model = 'costly', custom_tools = {}")
        .await
        .unwrap();
    let body = &server.bodies()[0];
    assert_eq!(
        (&body["model"], body.get("tools")),
        (&json!("default-model"), None)
    );
    assert_eq!(server.authorization(), None);
}

#[tokio::test]
async fn malformed_arguments_go_back_to_the_model_as_a_failed_result() {
    let server = Server::start([
        tool_call("ping", "{\"n\": "),
        tool_call("ping", ""),
        text("bye"),
    ]);
    run_on(client(&server), "").await.unwrap();
    let messages = &server.bodies()[2]["messages"];
    assert_eq!(messages[2]["tool_calls"][0]["function"]["arguments"], "{}");
    assert_eq!(
        messages[3]["content"],
        "Error: the arguments must be a JSON object, but were: {\"n\": "
    );
    assert_eq!(messages[5]["content"], "pong");
}

#[tokio::test]
async fn calls_without_ids_get_distinct_ones() {
    let call = json!({ "function": { "name": "ping", "arguments": {} } });
    let server = Server::start([
        completion(json!({ "tool_calls": [call, call] })),
        text("bye"),
    ]);
    run_on(client(&server), "").await.unwrap();
    let messages = &server.bodies()[1]["messages"];
    assert_eq!(
        messages[2]["tool_calls"][1]["id"],
        messages[4]["tool_call_id"]
    );
    assert_ne!(messages[3]["tool_call_id"], messages[4]["tool_call_id"]);
}

#[tokio::test]
async fn a_history_that_a_hook_has_cut_is_still_valid_for_the_server() {
    let server = Server::start([text("bye")]);
    let build = "build = function() return { system_prompt = 's', messages = {
        { role = 'user', content = '', tool_results = { { tool_use_id = 'gone', content = 'stray' } } },
        { role = 'assistant', content = '', tool_calls = { { id = 'open', name = 'ping', input = {} } } } } } end";
    run_on(client(&server), build).await.unwrap();
    let messages = &server.bodies()[0]["messages"];
    assert_eq!(messages[1], json!({ "role": "user", "content": "stray" }));
    assert_eq!(messages[2]["tool_calls"][0]["id"], "c00000000");
    assert_eq!(messages[3]["tool_call_id"], "c00000000");
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_for_as_long_as_the_server_asks() {
    let past = "Mon, 01 Jan 2001 00:00:00 GMT";
    let server = Server::start([
        refusal(429, "2", json!("slow down")),
        refusal(503, past, json!("busy")),
        text("bye"),
    ]);
    let fixture = Fixture::with("");
    let host = fixture.builder().model(client(&server)).build().unwrap();
    host.config("a").await.unwrap();
    let began = std::time::Instant::now();
    assert_eq!(host.run(RunRequest::new("a")).await.unwrap().message, "bye");
    assert!(began.elapsed() >= Duration::from_secs(2));
    assert_eq!(server.bodies().len(), 3);
}

#[tokio::test]
async fn retries_are_bounded() {
    let server =
        Server::start((0..4).map(|_| refusal(429, "0", json!({ "message": "slow down" }))));
    assert_fails(
        run_on(client(&server).with_retries(2), "").await,
        "429 Too Many Requests: slow down (tried 3 times)",
    );
    assert_eq!(server.bodies().len(), 3);
}

#[tokio::test]
async fn what_waiting_cannot_cure_is_not_retried() {
    for (response, expected) in [
        (
            refusal(401, "0", json!({ "message": "bad key secret" })),
            "401 Unauthorized: bad key [key]",
        ),
        (
            refusal(
                429,
                "0",
                json!({ "message": "pay", "code": "insufficient_quota" }),
            ),
            "pay",
        ),
        (refusal(429, "3600", json!("later")), "retry after 3600 s"),
        (
            refusal(429, "Fri, 01 Jan 2100 00:00:00 GMT", json!("later")),
            "retry after",
        ),
        (
            refusal(200, "0", json!("odd")),
            "failed during the reply: odd",
        ),
        (refusal(200, "0", json!(null)), "not a chat completion"),
    ] {
        let server = Server::start([response, text("never")]);
        assert_fails(
            run_on(client(&server).with_key("secret"), "").await,
            expected,
        );
        assert_eq!(server.bodies().len(), 1);
    }
}

#[tokio::test]
async fn a_silent_server_times_out() {
    let server = Server::start([]);
    let client = client(&server)
        .with_timeout(Duration::from_millis(100))
        .with_retries(1);
    assert_fails(
        run_on(client, "").await,
        "no answer within 100ms (tried 2 times)",
    );
}

#[tokio::test]
async fn cancelling_ends_a_wait_for_the_model_and_skips_post_completion() {
    let (server, cancel) = (Server::start([]), airsl_wasm::CancelToken::new());
    let fixture = Fixture::with("post_completion = function() print('completed') end");
    let host = fixture.builder().model(client(&server)).build().unwrap();
    let (result, ()) = tokio::join!(host.run(RunRequest::new("a").with_cancel(&cancel)), async {
        while server.bodies().is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        cancel.cancel();
    });
    assert!(matches!(result, Err(AgentError::Cancelled)), "{result:?}");
    assert_eq!(fixture.shared().printed, "");
}

#[tokio::test]
async fn a_reply_that_is_cut_short_or_refused_fails_the_run() {
    let call = json!({ "id": "c", "function": { "name": "ping", "arguments": "" } });
    let part = json!({ "type": "refusal", "refusal": "no" });
    for (reason, message, expected) in [
        ("length", json!({ "content": "half an ans" }), "token limit"),
        ("length", json!({ "tool_calls": [call] }), "token limit"),
        ("model_length", json!({ "content": "half" }), "token limit"),
        (
            "error",
            json!({ "content": "half" }),
            "finish_reason is `error`",
        ),
        (
            "error",
            json!({ "tool_calls": [call] }),
            "finish_reason is `error`",
        ),
        (
            "abort",
            json!({ "content": "half" }),
            "finish_reason is `abort`",
        ),
        (
            "content_filter",
            json!({ "content": null }),
            "content filter",
        ),
        (
            "stop",
            json!({ "content": null, "refusal": "no" }),
            "the model refused: no",
        ),
        (
            "stop",
            json!({ "content": "", "refusal": "no" }),
            "the model refused: no",
        ),
        (
            "stop",
            json!({ "content": [part] }),
            "the model refused: no",
        ),
    ] {
        let first = choice(json!({ "finish_reason": reason, "message": message }));
        let server = Server::start([first, text("never")]);
        assert_fails(run_on(client(&server), "").await, expected);
        assert_eq!(server.bodies().len(), 1);
    }
    let failed = json!({ "error": { "message": "overloaded" }, "message": { "content": "half" } });
    let server = Server::start([choice(failed)]);
    assert_fails(
        run_on(client(&server), "").await,
        "failed during the reply: overloaded",
    );
    let whole = json!({ "finish_reason": "stop", "message": { "content": "bye", "refusal": "" } });
    let server = Server::start([choice(whole)]);
    assert_eq!(run_on(client(&server), "").await.unwrap().message, "bye");
}

#[tokio::test]
async fn an_embedders_own_loop_can_ask_the_model_and_answer_its_calls() {
    let server = Server::start([tool_call("ping", "{}"), text("bye")]);
    let (fixture, client) = (Fixture::with(""), client(&server).with_context_window(100));
    let mut agent = fixture.host().open(RunRequest::new("a")).await.unwrap();
    let config = agent.config().clone();
    let tools = [config.custom_tools[0].spec.clone()];
    let reply = client
        .complete(ModelRequest::new(&config, "s", &[], &tools))
        .await
        .unwrap();
    assert_eq!((reply.input_tokens, reply.context_window), (90, 100));

    let call = &reply.message.tool_calls[0];
    let result = call.answered(agent.call_tool(&call.name, &call.input).await.unwrap());
    assert_eq!(result, ToolResult::new("call_ping", "pong", false));
    let mut answer = Message::default();
    answer.tool_results.push(result);
    let history = [reply.message, answer];
    let last = client
        .complete(ModelRequest::new(&config, "s", &history, &tools))
        .await
        .unwrap();
    assert_eq!(last.message.content, "bye");
    assert_eq!(server.bodies()[1]["messages"][3]["content"], "pong");
}
