//! Shortening what the model is sent.

use airsl_wasm::agents::ResumeRequest;

use super::chat::client;
use super::server::{choice, refusal, text, tool_call};
use super::*;

const BIG: &str = "custom_tools = { ping = { description = 'd', handler = function(_, args) return ('é'):rep(args.n or 1000) end } }";
const SUMMARY: &str = "User: [A summary of the conversation so far]\nthe gist";

async fn stored_results(host: &AgentHost, id: &str) -> Vec<usize> {
    let stored = host.conversations().unwrap().messages(id).await.unwrap();
    let results = stored
        .iter()
        .flat_map(|stored| &stored.message.tool_results);
    results.map(|result| result.content.len()).collect()
}

#[tokio::test]
async fn old_results_are_masked_at_the_threshold_and_stay_whole_in_the_store() {
    let fixture = Fixture::with(&format!(
        "{BIG}, compaction = {{ threshold = 0.5, keep_window = 2, mask_preview_chars = 3 }}"
    ));
    let replies = [50, 550, 1050, 1550].map(|tokens| ping().with_tokens(tokens, 4000));
    let id = fixture.run(replies).await.unwrap().session_id;
    let (whole, masked) = (
        format!("User: {}", "é".repeat(1000)),
        "User: ééé\n[the rest of this result is masked]",
    );
    assert_eq!(line(&fixture.shared().requests[3].1[2]), whole);
    let results = Vec::from_iter(fixture.last_request().into_iter().skip(2).step_by(2));
    assert_eq!(results, [masked, masked, masked, &whole]);
    assert_eq!(fixture.shared().requests.len(), 5);
    assert_eq!(stored_results(&fixture.host(), &id).await, [2000; 4]);
}

#[tokio::test]
async fn a_summary_follows_the_agents_instructions_and_a_resume_starts_from_it() {
    let fixture =
        Fixture::with("compaction = { keep_window = 2, instructions = 'Keep the URLs.' }");
    let replies = [
        ping(),
        ping().with_tokens(950, 1000),
        says("the gist"),
        says("end"),
    ];
    let id = fixture.run(replies).await.unwrap().session_id;
    let (system_prompt, asked) = fixture.shared().requests[2].clone();
    assert!(
        system_prompt.ends_with("\n\nKeep the URLs."),
        "{system_prompt}"
    );
    assert!(
        asked[0]
            .content
            .ends_with("[user] go\n\n[tool call] ping {}\n\n[tool result] pong"),
        "{asked:?}"
    );
    let compacted = ["User: go", SUMMARY, "Assistant: ", "User: pong"];
    assert_eq!(fixture.last_request(), compacted);

    let host = fixture.host();
    host.resume(ResumeRequest::new(&id, "more")).await.unwrap();
    assert_eq!(
        fixture.last_request(),
        [&compacted[..], &["Assistant: end", "User: more"]].concat()
    );
    assert_eq!(stored_results(&host, &id).await, [4, 4]);
}

#[tokio::test]
async fn a_summary_that_fails_is_a_warning_and_loses_nothing() {
    let fixture = Fixture::with("compaction = { keep_window = 2 }");
    fixture
        .run([ping(), ping().with_tokens(950, 1000), says(" ")])
        .await
        .unwrap();
    fixture.assert_warned("cannot compact the conversation");
    assert_eq!(fixture.last_request().len(), 5);
}

/// A model that takes `most_bytes`, and calls `ping` with each of `sizes` in turn.
fn small_model(most_bytes: usize, sizes: Vec<usize>) -> Server {
    let mut sizes = sizes.into_iter();
    Server::answering(move |body| {
        Some(if body.to_string().len() > most_bytes {
            refusal(
                400,
                "0",
                json!({ "message": "This model's maximum context length is 2000 tokens." }),
            )
        } else if body.get("tools").is_none() {
            text("the gist")
        } else {
            sizes
                .next()
                .map_or_else(|| text("end"), |n| tool_call("ping", json!({ "n": n })))
        })
    })
}

#[tokio::test]
async fn a_run_outlasts_a_model_whose_size_only_its_refusals_tell() {
    let sizes = [vec![1000; 12], vec![100_000, 10]].concat();
    let (fixture, server) = (Fixture::with(BIG), small_model(8000, sizes.clone()));
    let host = fixture.builder().model(client(&server)).build().unwrap();
    let finished = host
        .run(RunRequest::new("a").with_prompt("go"))
        .await
        .unwrap();
    assert_eq!(finished.message, "end");
    let expected = Vec::from_iter(sizes.iter().map(|n| n * 2));
    assert_eq!(stored_results(&host, &finished.session_id).await, expected);
    let resumed = host
        .resume(ResumeRequest::new(finished.session_id, "more"))
        .await;
    assert_eq!(resumed.unwrap().message, "end");
}

#[tokio::test]
async fn a_conversation_that_has_outgrown_the_model_can_be_resumed() {
    let fixture = Fixture::with(BIG);
    let id = fixture.run(vec![ping(); 30]).await.unwrap().session_id;
    let server = small_model(12_000, Vec::new());
    let host = fixture.builder().model(client(&server)).build().unwrap();
    assert_eq!(
        host.resume(ResumeRequest::new(&id, "more"))
            .await
            .unwrap()
            .message,
        "end"
    );
    assert_eq!(stored_results(&host, &id).await, [2000; 30]);
}

#[tokio::test]
async fn a_prompt_that_cannot_fit_fails_at_once_and_is_not_cut() {
    let (fixture, server) = (Fixture::with(""), small_model(1000, Vec::new()));
    let host = fixture.builder().model(client(&server)).build().unwrap();
    let result = host
        .run(RunRequest::new("a").with_prompt("x".repeat(9000)))
        .await;
    assert!(
        matches!(result, Err(AgentError::ContextTooLong(_))),
        "{result:?}"
    );
    assert_eq!(server.bodies().len(), 1);
}

#[tokio::test]
async fn compaction_does_not_make_a_trim_by_on_resume_last() {
    let fixture = Fixture::with(
        "compaction = { keep_window = 2 }, on_resume = function(ctx, prompt)
            local messages = prompt == 'trim' and {} or ctx.messages
            messages[#messages + 1] = { role = 'user', content = prompt }
            ctx.messages = messages
        end",
    );
    let id = fixture.run([says("first")]).await.unwrap().session_id;
    fixture.shared().replies = [ping(), ping().with_tokens(950, 1000), says("the gist")].into();
    let host = fixture.host();
    host.resume(ResumeRequest::new(&id, "trim")).await.unwrap();
    assert_eq!(fixture.last_request()[..2], ["User: trim", SUMMARY]);
    host.resume(ResumeRequest::new(&id, "more")).await.unwrap();
    assert_eq!(
        fixture.last_request()[..3],
        ["User: go", "Assistant: first", "User: trim"]
    );
}

#[tokio::test]
async fn a_summary_is_written_from_results_that_an_earlier_compaction_masked() {
    let fixture = Fixture::with(&format!(
        "{BIG}, compaction = {{ threshold = 0.5, keep_window = 2, mask_preview_chars = 3 }}"
    ));
    let replies = [
        (1001, 50),
        (1002, 550),
        (1003, 1050),
        (1004, 1550),
        (1005, 3900),
    ]
    .map(|(n, tokens)| calls("ping", json!({ "n": n })).with_tokens(tokens, 4000));
    fixture.run(replies).await.unwrap();
    let requests = fixture.shared().requests.clone();
    assert!(line(&requests[4].1[2]).ends_with("is masked]"));
    let asked = &requests[5].1[0].content;
    let results = asked
        .lines()
        .filter_map(|line| line.strip_prefix("[tool result] "));
    assert_eq!(
        Vec::from_iter(results.map(str::len)),
        [2002, 2004, 2006, 2008]
    );
}

#[tokio::test]
async fn the_task_stays_when_calls_come_before_it() {
    let fixture = Fixture::with(
        "compaction = { keep_window = 2 }, build = function(ctx, args)
            local messages = ctx:call_tools({ { 'ping' } })
            messages[3] = { role = 'user', content = args.prompt }
            return { system_prompt = '', messages = messages }
        end",
    );
    fixture
        .run([ping().with_tokens(950, 1000), says("the gist")])
        .await
        .unwrap();
    assert_eq!(
        fixture.last_request(),
        ["User: go", SUMMARY, "Assistant: ", "User: pong"]
    );
}

#[tokio::test]
async fn the_prompt_of_a_resumed_run_stays_beside_the_first() {
    let fixture = Fixture::with("compaction = { keep_window = 2 }");
    let id = fixture.run([says("end")]).await.unwrap().session_id;
    fixture.shared().replies = [ping(), ping().with_tokens(950, 1000), says("the gist")].into();
    let host = fixture.host();
    host.resume(ResumeRequest::new(&id, "more")).await.unwrap();
    let kept = ["User: go", SUMMARY, "User: more"];
    assert_eq!(
        fixture.last_request(),
        [&kept[..], &["Assistant: ", "User: pong"]].concat()
    );
}

#[tokio::test]
async fn a_threshold_that_is_no_fraction_counts_as_the_default() {
    for threshold in [0, -1, 80] {
        for (tokens, is_summed_up) in [(500, false), (950, true)] {
            let fixture = Fixture::with(&format!(
                "compaction = {{ threshold = {threshold}, keep_window = 2 }}"
            ));
            let replies = [ping(), ping().with_tokens(tokens, 1000), says("the gist")];
            fixture.run(replies).await.unwrap();
            assert_eq!(
                fixture.last_request()[1] == SUMMARY,
                is_summed_up,
                "{threshold}"
            );
        }
    }
}

/// Runs `a` and resumes it, with a server that takes 30 kB. Gives the run's last request.
fn run_and_resume(replies: Vec<Value>, summary: Value) -> String {
    let mut replies = replies.into_iter();
    let server = Server::answering(move |body| {
        Some(if body.to_string().len() > 30_000 {
            refusal(413, "0", json!("too large"))
        } else if body.get("tools").is_none() {
            choice(summary.clone())
        } else {
            let next = replies.next();
            next.map_or_else(
                || text("end"),
                |message| choice(json!({ "message": message })),
            )
        })
    });
    let fixture = Fixture::with(BIG);
    assert_eq!(
        with_model(&fixture.scratch, &server, &["run", "a", "go"]).ok(),
        "end\n"
    );
    let last = server.bodies().pop().unwrap().to_string();
    assert_eq!(
        with_model(&fixture.scratch, &server, &["resume", "cli", "more"]).ok(),
        "end\n"
    );
    last
}

fn says_and_pings(content: &str, arguments: Value) -> Value {
    let function = json!({ "name": "ping", "arguments": arguments.to_string() });
    json!({ "content": content, "tool_calls": [{ "function": function }] })
}

#[test]
fn a_call_or_a_reply_that_is_larger_than_the_server_takes_is_cut() {
    let large = "x".repeat(31_000);
    let many = Value::from_iter((0..4000).map(|key| (format!("key{key}"), 1)));
    for reply in [
        says_and_pings("", json!({ "path": "f", "content": large })),
        says_and_pings("", json!({ "rows": vec!["row"; 6000] })),
        says_and_pings("", many),
        says_and_pings(&large, json!({})),
    ] {
        let last = run_and_resume(vec![reply], json!({ "message": { "content": "the gist" } }));
        assert!(last.contains("more bytes are left out]"), "{last}");
    }
}

#[test]
fn a_summary_that_is_cut_off_or_missing_does_not_fail_the_run() {
    for (content, expected) in [
        ("half a gist ".repeat(4000), "half a gist"),
        (String::new(), "[Earlier messages are left out]"),
    ] {
        let summary = json!({ "message": { "content": content }, "finish_reason": "length" });
        let last = run_and_resume(vec![says_and_pings("", json!({})); 16], summary);
        assert!(last.contains(expected), "{last}");
    }
}
