//! The loop, and each hook's failure rule.

use airsl_wasm::CancelToken;
use airsl_wasm::agents::{Ending, ResumeRequest};

use super::*;

const SPIN: &str = "function() while true do pcall(function() while true do end end) end end";
const COMPLETED: &str = "post_completion = function() print('completed') end";

#[tokio::test]
async fn a_failing_build_aborts_the_run() {
    for (body, expected) in [
        ("error('no')", "build: agents/a/agent.lua:2: no"),
        ("return {}", "system_prompt"),
        ("", "system_prompt"),
    ] {
        let fixture = Fixture::with(&format!("{COMPLETED}, build = function() {body} end"));
        assert_fails(fixture.run([]).await, expected);
        assert!(fixture.shared().requests.is_empty());
        assert_eq!(fixture.shared().printed, "");
    }
}

#[tokio::test]
async fn an_unknown_role_is_the_users() {
    let fixture = Fixture::with(
        "build = function() return { system_prompt = '', messages = { { role = 'robot', content = 'x' }, { role = 'system', content = 'y' } } } end",
    );
    fixture.run([]).await.unwrap();
    assert_eq!(fixture.last_request(), ["User: x", "System: y"]);
}

#[tokio::test]
async fn pre_turn_follows_each_round_and_sees_the_state() {
    let fixture = Fixture::with(
        "max_iterations = 5, tools = { 'todo' },
         pre_turn = function(s) return { text = json.encode(s), temporal_fired = true, context_pressure_fired = s.iteration == 1 } end",
    );
    fixture.shared().latency = Duration::from_millis(1500);
    let items = json!({ "items": [{ "text": "x", "status": "skipped" }, { "text": "y" }] });
    fixture
        .run([
            ping().with_tokens(10, 100),
            calls("todo", items).with_tokens(20, 100),
        ])
        .await
        .unwrap();
    let messages = fixture.shared().requests[2].1.clone();
    let state = |index: usize| serde_json::from_str::<Value>(&messages[index].content).unwrap();
    let first = json!({
        "iteration": 1, "max_iterations": 5, "remaining": 4, "elapsed_seconds": 1, "tool_counts": { "ping": 1 },
        "last_input_tokens": 10, "context_window": 100, "temporal_fire_count": 0, "context_pressure_fired": false,
    });
    let second = json!({
        "iteration": 2, "max_iterations": 5, "remaining": 3, "elapsed_seconds": 3, "tool_counts": { "ping": 1, "todo": 1 },
        "last_input_tokens": 20, "context_window": 100, "temporal_fire_count": 1, "context_pressure_fired": true,
        "todo_summary": { "total": 2, "completed": 1, "incomplete": 1 }, "todo_text": "1. [skipped] x\n2. [pending] y",
    });
    assert_eq!((state(3), state(6)), (first, second));
}

#[tokio::test]
async fn an_error_or_wrong_type_in_a_steering_hook_is_logged_and_treated_as_nil() {
    for hook in ["pre_turn", "on_end_turn"] {
        for body in [
            "error('no')",
            "return 5",
            "return {}",
            "return print",
            "return false",
        ] {
            let fixture = Fixture::with(&format!("{hook} = function() {body} end"));
            assert_eq!(fixture.run([ping()]).await.unwrap().message, "done");
            assert_eq!(
                fixture.last_request(),
                ["User: go", "Assistant: ", "User: pong"]
            );
            fixture.assert_warned(&format!("a: {hook}: "));
        }
    }
}

#[tokio::test]
async fn on_end_turn_may_refuse_three_times() {
    let fixture = Fixture::with(
        "on_end_turn = function(s) return s.iteration == 1 and { text = 'bare' } or 'not yet' end",
    );
    assert_eq!(fixture.run([]).await.unwrap().iterations, 3);
    let (refusal, done) = (
        "System: <system-reminder>not yet</system-reminder>",
        "Assistant: done",
    );
    assert_eq!(
        fixture.last_request(),
        [
            "User: go",
            done,
            refusal,
            done,
            "System: bare",
            done,
            refusal
        ]
    );
}

#[tokio::test]
async fn an_error_in_post_completion_is_logged_and_its_children_still_start() {
    let fixture = Fixture::with(
        "post_completion = function(ctx) ctx:spawn_agent('b', { prompt = 'hi' }) error('late') end",
    );
    fixture.agent("b", "");
    let child = fixture.run([]).await.unwrap().children.remove(0);
    assert_eq!(
        (&*child.agent, &*child.result.unwrap().message),
        ("b", "done")
    );
    fixture.assert_warned("late");
}

#[tokio::test]
async fn a_hook_that_spins_fails_that_run_and_nothing_else() {
    let spinners = ["build", "pre_turn", "on_end_turn", "post_completion"]
        .map(|hook| format!("{hook} = {SPIN}"));
    let tool = format!("custom_tools = {{ ping = {{ description = 'd', handler = {SPIN} }} }}");
    for fields in spinners.iter().chain([&tool]) {
        let fixture = Fixture::with(&format!("{COMPLETED}, {fields}"));
        fixture.agent("calm", "");
        let host = fixture.host();
        let mut neighbour = host.open(RunRequest::new("calm")).await.unwrap();
        fixture.shared().replies = [ping()].into();
        match host.run(RunRequest::new("a")).await {
            Err(AgentError::Script { cause, .. }) => assert!(
                matches!(*cause, airsl_wasm::Error::InstructionLimit(_)),
                "{cause}"
            ),
            other => panic!("{fields}: {other:?}"),
        }
        assert_eq!(fixture.shared().printed, "");
        assert_eq!(
            neighbour
                .call_tool("ping", &json!({}))
                .await
                .unwrap()
                .unwrap(),
            "pong"
        );
        assert_eq!(
            host.run(RunRequest::new("calm")).await.unwrap().message,
            "done"
        );
    }
}

#[tokio::test]
async fn running_out_of_memory_in_a_steering_hook_fails_the_run() {
    for greedy in [
        "('x'):rep(1 << 23)",
        "read_file('big')",
        "json.decode('[' .. ('{},'):rep(200000) .. '1]')",
    ] {
        let mut fixture = Fixture::with(&format!("pre_turn = function() local _ = {greedy} end"));
        fixture.scratch.write("agents/a/big", "x".repeat(5 << 20));
        fixture.policy =
            Policy::confined().with_limits(Policy::confined().limits().with_memory(Some(4 << 20)));
        match fixture.run([ping()]).await {
            Err(AgentError::Script { cause, .. }) => assert!(
                matches!(*cause, airsl_wasm::Error::MemoryLimit(_)),
                "{cause}"
            ),
            other => panic!("{greedy}: {other:?}"),
        }
    }
}

#[tokio::test]
async fn each_call_has_its_own_budget() {
    let fixture = Fixture::with("pre_turn = function() for _ = 1, 900000 do end end");
    assert_eq!(
        fixture
            .run([ping(), ping(), ping()])
            .await
            .unwrap()
            .iterations,
        3
    );
}

#[tokio::test]
async fn a_terminal_tool_ends_the_run_unless_it_fails() {
    let fixture = Fixture::with(&format!(
        "{COMPLETED}, on_end_turn = function() print('asked') end, custom_tools = {{ stop = {{ description = 'd', terminal = true,
            handler = function(_, args) return assert(args.say, 'say what?') end }} }}"
    ));
    let finished = fixture
        .run([
            calls("stop", json!({ "say": null })),
            calls("stop", json!({ "say": [1, 2] })),
        ])
        .await
        .unwrap();
    assert_eq!(
        (finished.message.as_str(), finished.ending),
        ("[1,2]", Ending::TerminalTool)
    );
    let failure = fixture.last_request().remove(2);
    assert!(
        failure.starts_with("User: Error: ") && failure.ends_with("say what?"),
        "{failure}"
    );
    assert_eq!(fixture.shared().printed, "completed\n");
}

#[tokio::test]
async fn calls_past_the_last_iteration_are_not_run() {
    let fixture = Fixture::with(&format!(
        "{COMPLETED}, max_iterations = 2, custom_tools = {{ ping = {{ description = 'd', handler = function() print('ran') end }} }}"
    ));
    assert_eq!(
        fixture.run([ping(), ping(), ping()]).await.unwrap().ending,
        Ending::MaxIterations
    );
    assert_eq!(fixture.shared().printed, "ran\nran\ncompleted\n");

    fixture.shared().replies = [ping(), ping()].into();
    let capped = fixture
        .builder()
        .max_iterations(1)
        .build()
        .unwrap()
        .run(RunRequest::new("a"))
        .await
        .unwrap();
    assert_eq!(
        (capped.ending, capped.iterations),
        (Ending::MaxIterations, 1)
    );
}

#[tokio::test]
async fn the_model_reaches_only_the_tools_and_skills_it_is_offered() {
    let fixture = Fixture::with("skills = { 'open' }");
    fixture.scratch.write("skills/open/skill.md", "for you");
    fixture
        .scratch
        .write("skills/closed/skill.md", "not for you");
    let skill = |name| calls("load_skill", json!({ "name": name }));
    fixture
        .run([
            calls("file_list", json!({})),
            skill("open"),
            skill("closed"),
        ])
        .await
        .unwrap();
    let results: Vec<_> = fixture
        .last_request()
        .into_iter()
        .skip(2)
        .step_by(2)
        .collect();
    assert_eq!(
        results,
        [
            "User: Error: there is no tool `file_list`",
            "User: for you",
            "User: Error: `name` must be one of open"
        ]
    );
}

async fn resume(fixture: &Fixture, id: &str, prompt: &str) -> Result<Finished, AgentError> {
    fixture.host().resume(ResumeRequest::new(id, prompt)).await
}

async fn stored(fixture: &Fixture, id: &str) -> Vec<String> {
    let messages = fixture
        .host()
        .conversations()
        .unwrap()
        .messages(id)
        .await
        .unwrap();
    messages
        .iter()
        .map(|stored| line(&stored.message))
        .collect()
}

#[tokio::test]
async fn on_resume_may_replace_the_prompt_and_history_and_nothing_stored_is_lost() {
    let fixture = Fixture::with(
        "on_resume = function(ctx, prompt)
            ctx.messages[1].content = 'an edit to a copy'
            ctx.system_prompt = ctx.system_prompt .. ' ' .. ctx.messages[1].content
            ctx.messages = { ctx.messages[#ctx.messages], { role = 'user', content = prompt } }
         end",
    );
    let id = fixture.run([says("first")]).await.unwrap().session_id;
    resume(&fixture, &id, "go").await.unwrap();
    assert_eq!(fixture.shared().requests[1].0, "system go");
    assert_eq!(fixture.last_request(), ["Assistant: first", "User: go"]);
    assert_eq!(
        stored(&fixture, &id).await,
        [
            "User: go",
            "Assistant: first",
            "User: go",
            "Assistant: done"
        ]
    );
}

#[tokio::test]
async fn messages_that_on_resume_edits_are_not_stored_again() {
    let fixture = Fixture::with(
        "on_resume = function(ctx, prompt)
            local messages = ctx.messages
            for _, message in ipairs(messages) do message.content = message.content:sub(1, 1) end
            messages[#messages + 1] = { role = 'user', content = prompt }
            ctx.messages = messages
         end",
    );
    let id = fixture.run([]).await.unwrap().session_id;
    resume(&fixture, &id, "more").await.unwrap();
    assert_eq!(
        fixture.last_request(),
        ["User: g", "Assistant: d", "User: more"]
    );
    assert_eq!(
        stored(&fixture, &id).await,
        [
            "User: go",
            "Assistant: done",
            "User: more",
            "Assistant: done"
        ]
    );
}

#[tokio::test]
async fn what_on_resume_appends_is_stored() {
    let fixture = Fixture::with(
        "on_resume = function(ctx, prompt)
            local messages = ctx.messages
            messages[#messages + 1] = { role = 'system', content = 'resumed' }
            messages[#messages + 1] = { role = 'user', content = prompt .. '!' }
            ctx.messages = messages
         end",
    );
    let call = calls("ping", json!({ "absent": null, "empty": [] }));
    let id = fixture.run([call]).await.unwrap().session_id;
    resume(&fixture, &id, "more").await.unwrap();
    assert_eq!(
        stored(&fixture, &id).await[4..],
        ["System: resumed", "User: more!", "Assistant: done"]
    );
}

fn inputs_sent(fixture: &Fixture) -> Vec<Value> {
    let shared = fixture.shared();
    let messages = shared.requests.last().unwrap().1.iter();
    let calls = messages.flat_map(|message| &message.tool_calls);
    calls.map(|call| call.input.clone()).collect()
}

#[tokio::test]
async fn inputs_that_on_resume_does_not_edit_reach_the_model_as_stored() {
    // The calls all have one id, and Lua cannot tell the first three apart.
    let inputs = [
        json!({ "ids": {} }),
        json!({ "ids": [], "n": null }),
        json!({ "ids": [] }),
        json!({ "big": 12345678901234567890u64, "whole": 1.0 }),
        json!({ "holes": [1, null, 3, null, null, [null, 6], null] }),
        json!("{not json"),
        json!(null),
    ];
    let mut edited = inputs.to_vec();
    edited[0] = json!({ "ids": [7] });
    let rebuild = "local c = m[8].tool_calls[1] m[8].tool_calls = { { id = c.id, name = c.name, input = c.input } }";
    for (change, expected) in [
        ("", &inputs[..]),
        ("ctx.messages = m m = ctx.messages", &inputs),
        ("m[4].content = 'edited'", &inputs),
        (rebuild, &inputs),
        ("m = { table.unpack(m, 6) }", &inputs[2..]),
        ("m[2].tool_calls[1].input.ids[1] = 7", &edited),
    ] {
        let fixture = Fixture::with(&format!(
            "on_resume = function(ctx, prompt)
                local m = ctx.messages
                {change}
                m[#m + 1] = {{ role = 'user', content = prompt }}
                ctx.messages = m
             end"
        ));
        let replies = inputs.clone().map(|input| calls("ping", input));
        let id = fixture.run(replies).await.unwrap().session_id;
        resume(&fixture, &id, "more").await.unwrap();
        assert_eq!(inputs_sent(&fixture), expected, "{change}");
        assert_eq!(fixture.last_request().last().unwrap(), "User: more");
    }
}

#[tokio::test]
async fn an_integer_too_large_for_lua_reaches_handlers_and_hooks_as_a_float() {
    let fixture = Fixture::with(
        "custom_tools = { t = { description = 'd', handler = function(_, args) return { math.type(args.n[1]), args.n[2] } end } },
         pre_turn = function(state) return math.type(state.last_input_tokens) end",
    );
    let reply = calls("t", json!({ "n": [u64::MAX, i64::MAX] })).with_tokens(u64::MAX, 0);
    fixture.run([reply]).await.unwrap();
    assert_eq!(
        fixture.last_request()[2..],
        [r#"User: ["float",9223372036854775807]"#, "System: float"]
    );
}

#[tokio::test]
async fn deeply_nested_arguments_do_not_block_a_resume() {
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({ "a": inner }));
    let fixture = Fixture::with("on_resume = function(ctx) ctx.messages = ctx.messages end");
    let replies = [100, 127].map(|levels| calls("ping", nested(levels)));
    let id = fixture.run(replies).await.unwrap().session_id;
    resume(&fixture, &id, "more").await.unwrap();
    assert_eq!(inputs_sent(&fixture)[0], nested(100));
    let sent = fixture.last_request();
    assert_eq!(sent[2], "User: pong");
    assert_eq!(
        sent[4],
        "User: Error: the arguments must be a JSON object, but were: nested more than 100 levels deep"
    );
}

#[tokio::test]
async fn a_breach_names_the_agents_file() {
    let tool = format!("custom_tools = {{ ping = {{ description = 'd', handler = {SPIN} }} }}");
    for fields in [tool, format!("build = {SPIN}"), format!("x = ({SPIN})()")] {
        let failure = Fixture::with(&fields)
            .run([ping()])
            .await
            .unwrap_err()
            .to_string();
        assert!(
            failure.contains("script `agents/a/agent.lua` exceeded"),
            "{failure}"
        );
        assert!(!failure.contains("ghost"), "{failure}");
    }
}

#[tokio::test]
async fn a_resume_can_be_cancelled() {
    let (fixture, cancel) = (Fixture::with(""), CancelToken::new());
    let id = fixture.run([]).await.unwrap().session_id;
    cancel.cancel();
    let request = ResumeRequest::new(id, "more").with_cancel(&cancel);
    let result = fixture.host().resume(request).await;
    assert!(matches!(result, Err(AgentError::Cancelled)), "{result:?}");
}

#[tokio::test]
async fn on_resume_must_add_the_prompt_itself() {
    let fixture = Fixture::with("on_resume = function() end");
    let id = fixture.run([ping()]).await.unwrap().session_id;
    resume(&fixture, &id, "more").await.unwrap();
    assert_eq!(
        fixture.last_request(),
        ["User: go", "Assistant: ", "User: pong", "Assistant: done"]
    );
}

#[tokio::test]
async fn a_failing_on_resume_aborts_the_resume() {
    for (hook, expected) in [
        ("function() error('no') end", "on_resume: "),
        (SPIN, "instruction"),
    ] {
        let fixture = Fixture::with(&format!("on_resume = {hook}"));
        let id = fixture.run([]).await.unwrap().session_id;
        assert_fails(resume(&fixture, &id, "more").await, expected);
        assert_eq!(stored(&fixture, &id).await, ["User: go", "Assistant: done"]);
    }
}

#[tokio::test]
async fn a_history_past_the_limit_fails_the_run() {
    let fixture = Fixture::with(
        "custom_tools = { ping = { description = 'd', handler = function() return ('x'):rep(1024):rep(3 << 10) end } }",
    );
    let many = (0..12)
        .map(|id| ToolCall::new(id.to_string(), "ping", json!({})))
        .collect();
    assert_fails(
        fixture.run([ModelReply::new("", many)]).await,
        "larger than 32 MiB",
    );
}
