//! The built-in tools, each with and without its grant.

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
async fn web_fetch_gives_a_pages_text_or_says_why_not() {
    let html = b"<style>p {}</style><script>run()</script><h1>Caf\xe9</h1><p>Tea &amp; <a href='/cake'>cake</a>";
    let site = Server::start([
        page("text/HTML; charset=\"ISO-8859-1\"", html),
        page("application/json", "{\"a\": \"<b>\"}"),
        page("text/html", "<b>".repeat(500) + "deep"),
        page("text/plain", "x".repeat(100_007)),
        page("application/pdf", "%PDF"),
        refusal(404, "0", json!("gone")),
        page("text/html", "<span>".repeat(600)),
    ]);
    let fixture = reaching(&site);
    let fetch = || fixture.tool("web_fetch", json!({ "url": site.url }));
    assert_eq!(
        fetch().await.unwrap(),
        format!(
            "# Café\n\nTea & [cake][1]\n\n[1]: http://{}/cake\n",
            site.address
        )
    );
    assert_eq!(fetch().await.unwrap(), "{\"a\": \"<b>\"}");
    assert!(fetch().await.unwrap().contains("deep"));
    assert!(
        fetch()
            .await
            .unwrap()
            .ends_with("x\n[7 more bytes are left out]")
    );
    for expected in [
        "application/pdf, which is not text",
        "status 404",
        "512 elements deep",
    ] {
        assert_fails(fetch().await, expected);
    }
}

#[tokio::test]
async fn web_search_sends_the_query_as_text_and_lists_the_hits() {
    let hit = |name: &str| json!({ "title": name, "url": format!("https://example.com/{name}"), "content": "two\nlines" });
    let found = json!({ "results": [hit("a"), hit("b")] }).to_string();
    let site = Server::start([
        page("application/json", found),
        refusal(403, "0", json!("no")),
    ]);
    let fixture = reaching(&site);
    let builder = fixture
        .builder()
        .web_search(&format!("http://{}", site.address));
    let host = builder.unwrap().build().unwrap();
    let search = || {
        fixture.tool_of(
            &host,
            "web_search",
            json!({ "query": "tea&format=csv #1", "max_results": 1 }),
        )
    };
    assert_eq!(
        search().await.unwrap(),
        "1. a\n   https://example.com/a\n   two lines"
    );
    assert_eq!(
        site.targets(),
        ["/search?q=tea%26format%3Dcsv+%231&format=json"]
    );
    assert_fails(search().await, "`search.formats`");
}

#[tokio::test]
async fn knowledge_search_ranks_and_narrows_the_workspaces_markdown() {
    let (fixture, outside) = (Fixture::new(), Scratch::new());
    for (path, text) in [
        (
            "notes/tea/green.md",
            "\u{feff}\r\n---\r\ntitle: Brewing green tea\r\narchetype: analysis\r\n---\r\nUse cool water.",
        ),
        (
            "diary/monday.MD",
            "# Monday\nI brewed a pot at the café, and then went for a long walk.",
        ),
        ("README.md", "---\n: [broken\n---\nNothing about drinks."),
        ("notes/.trash/old.md", "brewing"),
        ("notes/plain.txt", "brewing"),
        ("skills/s/skill.md", "brewing"),
    ] {
        fixture.scratch.write(path, text);
    }
    let search = |args| fixture.tool("knowledge_search", args);
    let green = "1. Brewing green tea (notes/tea/green.md)\n   Use cool water.";
    let both = search(json!({ "query": "BREW" })).await.unwrap();
    assert!(
        both.starts_with(&format!("{green}\n2. Monday (diary/monday.MD)\n")),
        "{both}"
    );
    assert_eq!(both.lines().count(), 4);
    for (name, value) in [
        ("categories", json!(["notes"])),
        ("topic", json!("tea")),
        ("archetype", json!("Analysis")),
        ("limit", json!(1)),
    ] {
        assert_eq!(
            search(json!({ "query": "brew", name: value }))
                .await
                .unwrap(),
            green,
            "{name}"
        );
    }
    let found = search(json!({ "query": "\"cafe NOT* (" })).await.unwrap();
    assert!(found.starts_with("1. Monday"), "{found}");
    assert!(
        search(json!({ "query": "drinks" }))
            .await
            .unwrap()
            .contains("(README.md)")
    );

    std::os::unix::fs::symlink(
        outside.write("far.md", "secret"),
        fixture.scratch.path("notes/link.md"),
    )
    .unwrap();
    assert_eq!(
        search(json!({ "query": "secret" })).await.unwrap(),
        "No results.\n[files that could not be read: 1]"
    );
}

#[tokio::test]
async fn note_write_never_overwrites_another_note_and_an_update_keeps_other_fields() {
    let fixture = Fixture::writable();
    let write = |action, title, more: Value| {
        let mut args =
            json!({ "action": action, "title": title, "body": format!("About {title}.") });
        args.as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        fixture.tool("note_write", args)
    };
    let tagged = json!({ "tags": ["../Code/old-languages"], "sources": [] });
    assert_eq!(
        write("create", "C", tagged.clone()).await.unwrap(),
        "Created notes/code/old-languages/c.md."
    );
    let other = write("create", "C++", tagged).await.unwrap();
    assert!(
        other.starts_with("Created notes/code/old-languages/c_"),
        "{other}"
    );
    assert_eq!(
        write("update", "c++", json!({})).await.unwrap(),
        other.replace("Created", "Updated")
    );
    assert!(
        fixture
            .scratch
            .read("notes/code/old-languages/c.md")
            .ends_with("---\n\nAbout C.\n")
    );
    assert_fails(
        write("create", "c", json!({})).await,
        "use the action `update`",
    );
    assert_fails(
        write("update", "D", json!({})).await,
        "use the action `create`",
    );
    assert_fails(write("create", "..", json!({})).await, "needs a letter");
    assert_fails(
        write("create", "D", json!({ "trust": 11 })).await,
        "from 1 to 10",
    );

    fixture.scratch.write(
        "notes/a-b.md",
        "+++\ntitle = 'A: b'\nowner = 'me'\ntrust = 9\n+++\nOld.",
    );
    assert_eq!(
        write("update", "A: b", json!({ "parent": "x\ntrust: 1" }))
            .await
            .unwrap(),
        "Updated notes/a-b.md."
    );
    assert_eq!(
        fixture.scratch.read("notes/a-b.md"),
        "+++\ntitle = 'A: b'\nowner = 'me'\ntrust = 9\nparent = \"x\\ntrust: 1\"\n+++\n\nAbout A: b.\n"
    );
}

#[tokio::test]
async fn a_handwritten_note_is_known_by_its_heading_or_its_exact_name() {
    for (text, own, other) in [
        ("# C\nMine.", "C", "C++"),
        ("# C++\r\nMine.", "c++", "C"),
        ("# Overview\nMine.", "C", "C#"),
        ("Mine.", "C", "C++"),
    ] {
        let fixture = Fixture::writable();
        fixture.scratch.write("notes/c.md", text);
        let write = |action, title| {
            fixture.tool(
                "note_write",
                json!({ "action": action, "title": title, "body": "b" }),
            )
        };
        assert_fails(write("update", other).await, "there is no note");
        assert!(
            write("create", other)
                .await
                .unwrap()
                .starts_with("Created notes/c_")
        );
        assert!(
            write("update", other)
                .await
                .unwrap()
                .starts_with("Updated notes/c_")
        );
        assert_eq!(fixture.scratch.read("notes/c.md"), text);
        assert_eq!(write("update", own).await.unwrap(), "Updated notes/c.md.");
    }
}

#[tokio::test]
async fn an_update_changes_only_the_lines_of_the_fields_that_it_is_given() {
    let fixture = Fixture::writable();
    let args =
        json!({ "action": "update", "title": "T", "body": "New.", "trust": 7, "parent": "P" });
    for (before, after) in [
        (
            "---\r\n# mine\r\ntitle: 'T' # short\r\nparent:\r\n- a\r\n\r\n- b\r\n# post\r\nzip: 01234\r\nmore:\r\n  trust: 1.10\r\n---\r\n",
            "---\n# mine\ntitle: 'T' # short\nparent: P\n# post\nzip: 01234\nmore:\n  trust: 1.10\ntrust: 7\n---\n",
        ),
        (
            "+++\ntitle = 'T'\nparent = [\n  'a',\n]\n[more] # mine\ntrust = 0x10\n+++\n",
            "+++\ntitle = 'T'\nparent = \"P\"\ntrust = 7\n[more] # mine\ntrust = 0x10\n+++\n",
        ),
    ] {
        fixture.scratch.write("notes/t.md", format!("{before}Old."));
        fixture.tool("note_write", args.clone()).await.unwrap();
        assert_eq!(
            fixture.scratch.read("notes/t.md"),
            format!("{after}\nNew.\n")
        );
    }
    let braced = "---\n{ title: T, trust: 1 }\n---\nOld.";
    fixture.scratch.write("notes/t.md", braced);
    assert_fails(fixture.tool("note_write", args).await, "line by line");
    assert_eq!(fixture.scratch.read("notes/t.md"), braced);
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
async fn curating_touches_only_fetched_pages_and_needs_a_write_grant() {
    let mut fixture = Fixture::new();
    let fetched = "---\nurl: https://example.com/\n---\n";
    fixture.scratch.write(".cache/s/page.md", fetched);
    fixture.scratch.write(".cache/s/mine.md", "Not a page.");
    let code = "return ctx:curate_web_cache('s')";
    assert_fails(fixture.evaluate(code).await, "denied");
    fixture.policy =
        Policy::confined().with_grants(GrantSet::none().allow_write(&fixture.scratch.root));
    assert_fails(
        fixture.evaluate("ctx:curate_web_cache('../notes')").await,
        "not the id",
    );
    assert_eq!(
        fixture.evaluate(code).await.unwrap(),
        r#"{"deleted":1,"edges":0,"moved":0}"#
    );
    assert_eq!(fixture.scratch.read(".cache/s/mine.md"), "Not a page.");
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

#[tokio::test]
async fn curating_keeps_a_page_wherever_its_address_may_be_meant() {
    let fixture = Fixture::writable();
    let curate = async |url: &str, note: &str| {
        fixture
            .scratch
            .write(".cache/s/page.md", format!("---\nurl: {url}\n---\n"));
        fixture.scratch.write("notes/n.md", note);
        fixture
            .evaluate("return ctx:curate_web_cache('s').moved")
            .await
            .unwrap()
    };
    for (path, note, moved) in [
        ("a", "[x](https://example.com/a)—good", "1"),
        ("a", "見て https://example.com/a。", "1"),
        ("a", "[x](https://example.com/a)'s", "1"),
        (
            "a",
            "https://example.com/b,http://www.Example.com/a/#top",
            "1",
        ),
        ("a?utm=1", "see example.com/a", "1"),
        ("a?x=1&y=2", "https://example.com/a?y=2&amp;x=1", "1"),
        ("%E8%8C%B6_(a)", r"https://example.com/茶\_\(a\)を見て", "1"),
        ("a", "https://example.com/ab https://example.com/a/b", "0"),
        ("a?v=1", "https://example.com/a?v=2", "0"),
    ] {
        assert_eq!(
            curate(&format!("https://example.com/{path}"), note).await,
            moved,
            "{note}"
        );
        assert!(!fixture.scratch.path(".cache/s/page.md").exists());
    }
    assert_eq!(
        curate("https://xn--bcher-kva.example/", "https://bücher.example.").await,
        "1"
    );

    let outside = Scratch::new();
    let unreadable = fixture.scratch.path("notes/link.md");
    std::os::unix::fs::symlink(outside.write("far.md", ""), unreadable).unwrap();
    assert_eq!(curate("https://example.com/a", "").await, "0");
    assert!(fixture.scratch.path(".cache/s/page.md").exists());
}

#[tokio::test]
async fn punctuation_parts_the_words_of_a_query() {
    let fixture = Fixture::new();
    fixture
        .scratch
        .write("n.md", "filler ".repeat(60) + "kettle/toaster");
    for query in ["toaster,kettle", "oven、toaster"] {
        let found = fixture
            .tool("knowledge_search", json!({ "query": query }))
            .await
            .unwrap();
        assert!(found.ends_with("filler kettle/toaster"), "{found}");
    }
}

#[tokio::test]
async fn links_are_resolved_against_the_page_that_answered() {
    use axum::response::{IntoResponse, Redirect};
    let (other, to) = (Server::start([]), |url: &str| {
        Redirect::to(url).into_response()
    });
    let responses = [
        to("/docs/"),
        page("text/html", "<a href='next'>n</a>"),
        page("text/html", "<base href='/b/'><a href='next'>n</a>"),
        to(&other.url),
    ];
    let site = Server::start(responses.into_iter().chain((0..11).map(|_| to("/again"))));
    let fixture = reaching(&site);
    let fetch = || fixture.tool("web_fetch", json!({ "url": site.url }));
    for folder in ["docs", "b"] {
        let expected = format!("[n][1]\n\n[1]: http://{}/{folder}/next\n", site.address);
        assert_eq!(fetch().await.unwrap(), expected);
    }
    assert_fails(fetch().await, "denied");
    assert!(other.targets().is_empty());
    assert_fails(fetch().await, "more than 10 redirects");
}
