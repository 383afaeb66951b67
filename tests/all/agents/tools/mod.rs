//! The built-in tools, each with and without its grant.

mod notes;
mod web;

use airsl_wasm::GrantSet;
use airsl_wasm::agents::{RunContext, Tool, ToolSpec};

use super::chat::client;
use super::server::{page, refusal, text};
use super::*;

impl Fixture {
    fn granted(grants: impl FnOnce(GrantSet, &Scratch) -> GrantSet) -> Self {
        let mut fixture = Self::new();
        fixture.policy = Policy::confined().with_grants(grants(GrantSet::none(), &fixture.scratch));
        fixture
    }

    fn writable() -> Self {
        Self::granted(|grants, scratch| grants.allow_write(&scratch.root))
    }

    async fn tool_of(&self, host: &AgentHost, name: &str, args: Value) -> Result<String, String> {
        let code = format!("return ctx:call_tool('{name}', json.decode([==[{args}]==]))");
        self.evaluate_as(host, "a", &code).await
    }

    async fn tool(&self, name: &str, args: Value) -> Result<String, String> {
        self.tool_of(&self.host(), name, args).await
    }
}

fn reaching(site: &Server) -> Fixture {
    Fixture::granted(|grants, _| grants.allow_net(site.address.parse().unwrap()))
}

#[tokio::test]
async fn without_a_grant_each_tool_is_refused_and_does_nothing() {
    let (fixture, site) = (Fixture::new(), Server::start([]));
    fixture.scratch.write("kept", "old");
    let host = fixture
        .builder()
        .web_search(&site.url)
        .unwrap()
        .build()
        .unwrap();
    for (name, args) in [
        ("shell", json!({ "command": "echo new >kept" })),
        ("run_shell_command", json!({ "command": "echo new >kept" })),
        ("write_file", json!({ "path": "kept", "content": "new" })),
        (
            "file_edit",
            json!({ "path": "kept", "old_string": "old", "new_string": "new" }),
        ),
        (
            "note_write",
            json!({ "action": "create", "title": "T", "body": "b" }),
        ),
        ("web_fetch", json!({ "url": site.url })),
        ("web_search", json!({ "query": "tea" })),
    ] {
        assert_fails(fixture.tool_of(&host, name, args).await, "denied");
    }
    assert_eq!(fixture.scratch.read("kept"), "old");
    assert!(site.targets().is_empty() && !fixture.scratch.path("notes").exists());
}

#[tokio::test]
async fn shell_gives_the_exit_code_and_both_streams() {
    let (fixture, outside) = (
        Fixture::granted(|grants, _| grants.allow_exec("sh")),
        Scratch::new(),
    );
    fixture.scratch.write("sub/file", "text\n");
    let args = json!({ "command": "cat file; printf 'bad \\377' >&2; exit 3", "directory": "sub" });
    assert_eq!(
        fixture.tool("shell", args).await.unwrap(),
        "Exit code: 3\n\n--- stdout ---\ntext\n\n--- stderr ---\nbad \u{fffd}"
    );
    let flood = json!({ "command": "head -c 1048586 /dev/zero | tr '\\0' x" });
    assert!(
        fixture
            .tool("shell", flood)
            .await
            .unwrap()
            .ends_with("x\n[10 more bytes are left out]")
    );
    for (args, expected) in [
        (
            json!({ "command": "sleep 600", "timeout_ms": 50 }),
            "timed out after 50ms",
        ),
        (
            json!({ "command": "true", "timeout_ms": 0 }),
            "`timeout_ms` must be from 1",
        ),
        (
            json!({ "command": "true", "directory": outside.root }),
            "denied",
        ),
    ] {
        assert_fails(fixture.tool("shell", args).await, expected);
    }
}

#[tokio::test]
async fn file_edit_changes_one_passage_and_keeps_the_files_form() {
    let fixture = Fixture::writable();
    fixture
        .scratch
        .write("f", "\u{feff}aaa\r\n50% (b)\r\nc\r\n");
    let edit = |old, new| {
        fixture.tool(
            "file_edit",
            json!({ "path": "f", "old_string": old, "new_string": new }),
        )
    };
    assert_fails(edit("aa", "x").await, "more than once");
    assert_fails(edit("absent", "x").await, "does not have");
    assert_fails(edit("", "x").await, "is empty");
    assert_eq!(
        edit("50% (b)\nc", "%1\nd").await.unwrap(),
        "Edited f at line 2."
    );
    assert_eq!(fixture.scratch.read("f"), "\u{feff}aaa\r\n%1\r\nd\r\n");
}

#[tokio::test]
async fn an_edit_past_the_disk_limit_leaves_the_file_whole() {
    let mut fixture = Fixture::writable();
    fixture.policy = fixture
        .policy
        .clone()
        .with_limits(Policy::confined().limits().with_disk(Some(20_000)));
    let before = "start".to_owned() + &"x".repeat(30_000);
    fixture.scratch.write("f", &before);
    let args = json!({ "path": "f", "old_string": "start", "new_string": "" });
    assert_fails(fixture.tool("file_edit", args).await, "disk");
    assert_eq!(fixture.scratch.read("f"), before);
}

#[tokio::test]
async fn todo_takes_each_action_and_a_bad_batch_changes_nothing() {
    let fixture = Fixture::with(
        "tools = { 'todo' }, on_end_turn = function(state) print(state.todo_summary) end",
    );
    let done = json!({ "index": 1, "status": "done", "note": "easy" });
    let steps = [
        json!({ "action": "plan", "items": [{ "title": "a", "description": "first" }] }),
        json!({ "action": "batch_update", "updates": [done, { "index": 2, "status": "done" }] }),
        json!({ "action": "add", "title": "b" }),
        json!({ "action": "batch_update", "updates": [done] }),
        json!({ "action": "update", "index": 2, "status": "skipped" }),
        json!({ "action": "clear" }),
    ];
    fixture
        .run(steps.map(|args| calls("todo", args)))
        .await
        .unwrap();
    assert_eq!(
        Vec::from_iter(fixture.last_request().into_iter().skip(2).step_by(2)),
        [
            "User: 1. [pending] a: first",
            "User: Error: there is no item 2; the list has 1",
            "User: 1. [pending] a: first\n2. [pending] b",
            "User: 1. [done] a: first (easy)\n2. [pending] b",
            "User: 1. [done] a: first (easy)\n2. [skipped] b",
            "User: There is no list now.",
        ]
    );
    assert_eq!(fixture.shared().printed, "nil\n");
}

#[tokio::test]
async fn a_custom_tool_satisfies_tools_and_call_tool_and_can_wrap_a_built_in_one() {
    let fixture = Fixture::with(
        "tools = { 'browser' }, custom_tools = {
            browser = { description = 'd', parameters = { { name = 'url', required = true } },
                handler = function(_, args) return assert(args.url ~= 'bad' and { args.url }, 'no such page') end },
            knowledge_search = { description = 'd', handler = function(ctx) return ctx:call_tool('knowledge_search', { query = 'x' }):upper() end } },
         build = function(ctx)
            print(ctx:call_tool('knowledge_search'))
            return { system_prompt = '', messages = ctx:call_tools({
                { 'browser', { url = 'u' } }, { 'browser' }, { 'browser', { url = 'bad' } }, { 'knowledge_search' } }) }
         end",
    );
    assert!(fixture.host().problems("a").await.is_empty());
    fixture.run([]).await.unwrap();
    assert_eq!(fixture.shared().printed, "NO RESULTS.\n");
    assert_eq!(
        fixture.last_request()[1],
        "User: [\"u\"] | Error: the required argument `url` is missing | Error: agents/a/agent.lua:4: no such page | NO RESULTS."
    );
}

struct OwnShell;

#[async_trait]
impl Tool for OwnShell {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("shell", "d", json!({}))
    }

    async fn call(&self, _: &RunContext, _: Value) -> HostResult<String> {
        Ok("the embedder's".into())
    }
}

#[tokio::test]
async fn an_embedders_tool_outlasts_the_standard_one_of_its_name() {
    let fixture = Fixture::new();
    let host = fixture
        .builder()
        .tool(OwnShell)
        .standard_tools()
        .build()
        .unwrap();
    let result = fixture.tool_of(&host, "run_shell_command", json!({})).await;
    assert_eq!(result.unwrap(), "the embedder's");
}

#[tokio::test]
async fn skills_are_offered_with_their_descriptions() {
    let (fixture, server) = (
        Fixture::with("custom_tools = {}, skills = { 'folded', 'loose', 'bare' }"),
        Server::start([text("bye")]),
    );
    for (name, text) in [
        (
            "folded",
            "\u{feff}---\r\nname: folded\r\ndescription:\r\n  Over two\r\n  lines.\r\n---\r\nBody",
        ),
        ("loose", "---\ndescription: Use when: stuck\n---\nBody"),
        ("bare", "Body"),
    ] {
        fixture
            .scratch
            .write(&format!("skills/{name}/skill.md"), text);
    }
    let host = fixture.builder().model(client(&server)).build().unwrap();
    host.run(RunRequest::new("a")).await.unwrap();
    assert_eq!(
        server.bodies()[0]["tools"][0]["function"]["description"],
        "Read the instructions of a skill:\n- folded: Over two lines.\n- loose: Use when: stuck\n- bare"
    );
}

#[tokio::test]
async fn through_ctx_the_first_releases_tools_and_an_embedders_outrank_custom_ones() {
    let fixture = Fixture::with(
        "tools = { 'file_read' }, custom_tools = (function()
            local tools = {}
            for name in ('file_read file_write file_list todo shell file_edit read_file web_search'):gmatch('%S+') do
                tools[name] = { description = 'd', handler = function() return 'custom' end }
            end
            return tools
         end)(),
         build = function(ctx)
            print(ctx:call_tool('file_read', { path = 'f' }))
            return { system_prompt = '', messages = ctx:call_tools({
                { 'file_write' }, { 'file_list', { path = 'agents' } }, { 'todo', { action = 'clear' } },
                { 'shell' }, { 'file_edit' }, { 'read_file' }, { 'web_search' } }) }
         end",
    );
    fixture.scratch.write("f", "text");
    fixture.shared().replies = [calls("file_read", json!({}))].into();
    let site = Server::start([]);
    let builder = fixture.builder().tool(OwnShell).web_search(&site.url);
    let host = builder.unwrap().build().unwrap();
    host.run(RunRequest::new("a")).await.unwrap();
    assert_eq!(fixture.shared().printed, "text\n");
    assert_eq!(
        fixture.last_request()[1..],
        [
            "User: Error: the required argument `path` is missing | a/ | There is no list now. | the embedder's | custom | custom | custom",
            "Assistant: ",
            "User: custom"
        ]
    );
}
