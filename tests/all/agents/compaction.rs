//! Shortening what the model is sent.

use airsl_wasm::agents::ResumeRequest;

use super::chat::client;
use super::server::{refusal, text, tool_call};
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
