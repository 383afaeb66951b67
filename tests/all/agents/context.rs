//! `ctx`, and what an agent can reach.

use airsl_wasm::GrantSet;
use airsl_wasm::agents::{ContextMethod, RunContext};

use super::*;

#[tokio::test]
async fn saved_state_lasts_and_is_private_to_the_agent() {
    let fixture = Fixture::new();
    fixture
        .evaluate("ctx:set('k', 'v\\255') ctx:set('gone', 1) ctx:delete('gone')")
        .await
        .unwrap();
    let read = "return tostring(ctx:get('k') == 'v\\255') .. ' ' .. tostring(ctx:get('gone'))";
    assert_eq!(fixture.evaluate(read).await.unwrap(), "true nil");
    assert_eq!(
        fixture
            .evaluate_as(&fixture.host(), "b", read)
            .await
            .unwrap(),
        "false nil"
    );
}

#[tokio::test]
async fn the_hosts_databases_are_out_of_reach_even_with_the_workspace_writable() {
    let mut fixture = Fixture::new();
    fixture.policy =
        Policy::confined().with_grants(GrantSet::none().allow_write(&fixture.scratch.root));
    fixture.evaluate("ctx:set('k', 'v')").await.unwrap();
    for code in [
        "read_file('../../.agent-data/state.sqlite')",
        "ctx:call_tool('file_read', { path = '.agent-data/state.sqlite' })",
        "ctx:call_tool('file_write', { path = '.agent-data/state.sqlite', content = '' })",
        "airsstack.fs.remove_dir(ctx.workspace .. '/.agent-data')",
    ] {
        assert_fails(fixture.evaluate(code).await, "the host's own data");
    }
    assert_eq!(
        fixture
            .evaluate("return ctx:call_tool('file_list')")
            .await
            .unwrap(),
        "agents/"
    );
}

#[tokio::test]
async fn file_tools_obey_the_policy() {
    let (mut fixture, outside) = (Fixture::new(), Scratch::new());
    let read = format!(
        "return ctx:call_tool('file_read', {{ path = {:?} }})",
        outside.write("note", "far")
    );
    let write =
        "return ctx:call_tool('file_write', { path = 'out/deep/new.txt', content = '123456' })";
    assert_fails(fixture.evaluate(&read).await, "denied");
    assert_fails(fixture.evaluate(write).await, "denied");
    assert!(!fixture.scratch.path("out").exists());

    let grants = GrantSet::none()
        .allow_read(&outside.root)
        .allow_write(fixture.scratch.path("out"));
    fixture.policy = Policy::confined().with_grants(grants);
    assert_eq!(fixture.evaluate(&read).await.unwrap(), "far");
    assert_eq!(fixture.evaluate(write).await.unwrap(), "Wrote 6 bytes.");
    assert_eq!(fixture.scratch.read("out/deep/new.txt"), "123456");
}

#[tokio::test]
async fn the_disk_limit_covers_all_of_a_runs_file_tools() {
    let mut fixture = Fixture::new();
    let limits = Policy::confined().limits().with_disk(Some(100_000));
    fixture.policy = Policy::confined()
        .with_limits(limits)
        .with_grants(GrantSet::none().allow_write(&fixture.scratch.root));
    let write = |name| {
        format!(
            "pcall(ctx.call_tool, ctx, 'file_write', {{ path = '{name}', content = ('x'):rep(60000) }})"
        )
    };
    assert_eq!(
        fixture
            .evaluate(&format!(
                "return {{ {}, ({}) }}",
                write("one"),
                write("two")
            ))
            .await
            .unwrap(),
        "[true,false]"
    );
}

#[tokio::test]
async fn call_tools_gives_two_messages_and_does_not_raise() {
    let code = "return ctx:call_tools({ { name = 'file_list', args = { path = 'agents' } }, { 'browser', { c = 1 } } })";
    let expected = json!([
        { "role": "assistant", "content": "", "tool_calls": [
            { "id": "build_0", "name": "file_list", "input": { "path": "agents" } },
            { "id": "build_1", "name": "browser", "input": { "c": 1 } },
        ] },
        { "role": "user", "content": "", "tool_results": [
            { "tool_use_id": "build_0", "content": "a/", "is_error": false },
            { "tool_use_id": "build_1", "content": "Error: this host has no built-in tool `browser`", "is_error": true },
        ] },
    ]);
    assert_eq!(
        serde_json::from_str::<Value>(&Fixture::new().evaluate(code).await.unwrap()).unwrap(),
        expected
    );
}

#[tokio::test]
async fn children_start_last_know_their_parent_and_cannot_spawn() {
    let fixture = Fixture::with(
        "post_completion = function(ctx) ctx:spawn_agent('absent') ctx:spawn_agent('b', { n = 1 }) print('parent') end",
    );
    fixture.agent("b", "build = function(ctx, args) ctx:spawn_agent('a') print(type(args.n), ctx.agent_slug, ctx.trigger_session_id) return { system_prompt = '' } end");
    let finished = fixture.run([]).await.unwrap();
    assert_eq!(
        fixture.shared().printed,
        format!("parent\nstring\tb\t{}\n", finished.session_id)
    );
    assert_eq!(fixture.shared().started, ["a", "b"]);
    fixture.assert_warned("absent: the spawned run failed");
    fixture.assert_warned("cannot spawn another");
}

#[tokio::test]
async fn conversations_can_be_read_and_notified() {
    let fixture = Fixture::with("");
    fixture
        .evaluate_as(
            &fixture.host(),
            "b",
            "ctx:notify_active_sessions('to nobody')",
        )
        .await
        .unwrap();
    fixture.run([]).await.unwrap();
    fixture.shared().now = time("2030-01-07T09:00:00Z");
    let code = "local active = ctx:list_interface_sessions()[1]
        ctx:notify_active_sessions('all') ctx:send_to_session(active.session_id, 'one')
        local messages = ctx:list_messages(active.session_id)
        return { active.interface, #messages, messages[3], ctx:count_messages_since(active.session_id, '2030-01-07T09:30:00+01:00') }";
    let expected = r#"["test",4,{"content":"all","created_at":"2030-01-07T09:00:00.000000Z","role":"system"},2]"#;
    assert_eq!(fixture.evaluate(code).await.unwrap(), expected);
}

#[tokio::test]
async fn misuse_of_ctx_raises_a_string_that_names_the_cause() {
    let fixture = Fixture::new();
    for (code, expected) in [
        ("ctx:count_messages_since('s', 'yesterday')", "RFC 3339"),
        (
            "ctx:send_to_session('nobody', 'x')",
            "no conversation `nobody`",
        ),
        (
            "ctx:read_mail()",
            "ctx:read_mail: this host does not provide",
        ),
        ("ctx:call_tool('browser', {})", "no built-in tool `browser`"),
        ("ctx.session_id = 'other'", "read-only"),
        ("ctx.get('k')", "with a colon"),
        ("ctx:set('k')", "bad argument"),
        (
            "ctx:set('k', { 104, 105 })",
            "agent.lua:2: ctx:set: bad argument #2: expected a string, got table",
        ),
        ("ctx:get('')", "a key has from 1"),
        ("for _ = 1, 33 do ctx:spawn_agent('a') end", "at most 32"),
        (
            "for _ = 1, 257 do ctx:notify_active_sessions('x') end",
            "256 messages",
        ),
    ] {
        let caught = fixture
            .evaluate(&format!(
                "local _, why = pcall(function() {code} end) return '' .. why"
            ))
            .await
            .unwrap();
        assert!(caught.contains(expected), "{code}: {caught}");
    }
}

struct Echo;

#[async_trait]
impl ContextMethod for Echo {
    async fn call(&self, run: &RunContext, args: Vec<Value>) -> HostResult<Value> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        Ok(json!({ "agent": run.session().agent, "args": args }))
    }
}

#[tokio::test]
async fn an_embedders_async_method_looks_synchronous_even_in_a_coroutine() {
    let fixture = Fixture::new();
    let host = fixture.builder().method("echo", Echo).build().unwrap();
    let code = "return coroutine.wrap(function() return ctx:echo('x', false, { n = 1 }) end)()";
    assert_eq!(
        fixture.evaluate_as(&host, "a", code).await.unwrap(),
        r#"{"agent":"a","args":["x",false,{"n":1}]}"#
    );
}

#[tokio::test]
async fn a_failure_points_at_the_agents_line_and_never_at_the_drivers() {
    let (fixture, message) = (Fixture::new(), "ctx:get: a key has from 1 to 1024 bytes");
    assert_eq!(
        fixture.evaluate("ctx:get('')").await.unwrap_err(),
        format!("agents/a/agent.lua:2: {message}")
    );
    assert_eq!(
        fixture.evaluate("return ctx:get('')").await.unwrap_err(),
        message
    );
    assert_eq!(fixture.evaluate("error('up', 2)").await.unwrap_err(), "up");
}

#[tokio::test]
async fn a_transcript_leaves_out_results_and_what_came_before_a_time() {
    let fixture = Fixture::with("");
    fixture.shared().latency = Duration::from_secs(60);
    let id = fixture
        .run([ping(), says("Two\nlines")])
        .await
        .unwrap()
        .session_id;
    let whole = fixture
        .evaluate(&format!("return ctx:filter_transcript('{id}', nil)"))
        .await;
    assert_eq!(
        whole.unwrap(),
        "[user] go\n\n[tool call] ping {}\n\n[assistant] Two\nlines"
    );
    let code = format!("return ctx:filter_transcript('{id}', '2030-01-07T08:01:00Z')");
    assert_eq!(
        fixture.evaluate(&code).await.unwrap(),
        "[assistant] Two\nlines"
    );
    assert_fails(
        fixture.evaluate("ctx:filter_transcript(nil)").await,
        "bad argument #1",
    );
    assert_fails(
        fixture.evaluate("ctx:filter_transcript('s', 'noon')").await,
        "RFC 3339",
    );
}

#[tokio::test]
async fn the_diary_is_todays_file_unless_an_embedder_has_its_own() {
    let (fixture, code) = (Fixture::new(), "return ctx:load_diary_today() or 'none'");
    assert_eq!(fixture.evaluate(code).await.unwrap(), "none");
    fixture.scratch.write("diary/2030-01-06.md", "Sunday");
    fixture.scratch.write("diary/2030-01-07.md", "\u{feff}\r\n");
    assert_eq!(fixture.evaluate(code).await.unwrap(), "none");
    fixture
        .scratch
        .write("diary/2030-01-07.md", "\u{feff}Monday");
    assert_eq!(fixture.evaluate(code).await.unwrap(), "Monday");
    let host = fixture
        .builder()
        .method("load_diary_today", Echo)
        .build()
        .unwrap();
    let own = fixture
        .evaluate_as(&host, "a", "return ctx:load_diary_today().agent")
        .await;
    assert_eq!(own.unwrap(), "a");
}
