//! Finding, loading and validating agents.

use super::*;

#[tokio::test]
async fn listing_is_sorted_prefers_agents_and_skips_hidden_and_broken_ones() {
    let fixture = Fixture::with("");
    let write = |folder: &str| {
        fixture.scratch.write(
            &format!("{folder}/agent.lua"),
            format!("return {{ name = 'n', description = '{folder}' }}"),
        )
    };
    for folder in [
        "skills/x/a",
        "skills/x/y/deep",
        "skills/.hidden/h",
        "agents/.dot",
        "agents/group/nested",
        "agents/b",
    ] {
        write(folder);
    }
    fixture.scratch.write("agents/broken/agent.lua", "return {");
    let listed = fixture.host().list().await;
    let listed: Vec<_> = listed
        .iter()
        .map(|agent| (agent.name.as_str(), agent.description.as_str()))
        .collect();
    assert_eq!(
        listed,
        [
            ("a", "about a"),
            ("b", "agents/b"),
            ("deep", "skills/x/y/deep")
        ]
    );
    fixture.assert_warned("agents/broken/agent.lua:1:");
}

#[tokio::test]
async fn defaults_are_filled_in_and_unknown_keys_ignored() {
    let fixture = Fixture::with(
        "custom_tools = {}, reasoning_effort = 'max', compaction = { keep_window = 4 }, other = print, on_resume = print",
    );
    let expected = json!({
        "name": "a", "description": "about a", "model": null, "reasoning_effort": null, "max_iterations": 50,
        "tools": [], "skills": [], "custom_tools": [],
        "compaction": { "threshold": 0.9, "mask_preview_chars": 100, "instructions": null, "keep_window": 4 },
        "has_build": true, "has_pre_turn": false, "has_on_end_turn": false, "has_post_completion": false,
        "has_on_resume": true, "has_should_trigger": false,
    });
    assert_eq!(json!(fixture.host().config("a").await.unwrap()), expected);
}

#[tokio::test]
async fn both_spellings_of_custom_tools_load() {
    let fixture = Fixture::with(
        "custom_tools = { z = { description = 'd', handler = print }, m = { description = 'd', handler = print, terminal = true,
            parameters = { type = 'object', required = {}, properties = { required = {}, list = { type = 'array', items = { required = { 'x' } } } } } } }",
    );
    let tools = json!(fixture.host().config("a").await.unwrap().custom_tools);
    let properties =
        json!({ "required": {}, "list": { "type": "array", "items": { "required": ["x"] } } });
    let parameters = json!({ "type": "object", "required": [], "properties": properties });
    assert_eq!(
        tools[0],
        json!({ "name": "m", "description": "d", "terminal": true, "parameters": parameters })
    );

    fixture.agent("a", "custom_tools = { { name = 'z', description = 'd', handler = print, parameters = {
        { name = 'p', type = 'string', description = 'first', required = true }, { name = 'q', type = 'integer', description = 'second' } } },
        { name = 'm', description = 'd', handler = print, parameters = {} } }");
    let tools = json!(fixture.host().config("a").await.unwrap().custom_tools);
    let properties = json!({ "p": { "type": "string", "description": "first" }, "q": { "type": "integer", "description": "second" } });
    assert_eq!(
        tools[0]["parameters"],
        json!({ "type": "object", "properties": properties, "required": ["p"] })
    );
    assert_eq!(tools[1]["name"], "m");
}

#[tokio::test]
async fn a_load_error_names_its_cause() {
    for (fields, expected) in [
        ("tools = 'shell'", "tools: invalid type"),
        ("skills = print", "`skills` cannot be a function"),
        (
            "pre_turn = 'soon'",
            "`pre_turn` must be a function, not a string",
        ),
        (
            "on_resume = {}",
            "`on_resume` must be a function, not a table",
        ),
        (
            "compaction = { keep_window = 1.5 }",
            "compaction.keep_window: invalid type",
        ),
        ("name = nil", "missing field `name`"),
        ("max_iterations = -1", "max_iterations: invalid value"),
        (
            "custom_tools = { t = { description = 'd' } }",
            "`t` needs a `handler`",
        ),
        (
            "custom_tools = { t = { handler = print }, { name = 't', handler = print } }",
            "two tools are named `t`",
        ),
        ("x = (function() while true do end end)()", "instruction"),
    ] {
        assert_fails(Fixture::with(fields).host().config("a").await, expected);
    }
}

#[tokio::test]
async fn validation_lists_every_problem() {
    let fixture = Fixture::with(
        "name = '', description = '', build = nil, tools = { 'todo', 'browser' }, custom_tools = { t = { handler = print, parameters = 'x' } }",
    );
    let expected = [
        "`name` is empty",
        "`description` is empty",
        "there is no `build` function",
        "custom tool `t` has an empty description",
        "the `parameters` of custom tool `t` are not an object schema",
        "this host has no built-in tool `browser`",
    ];
    assert_eq!(fixture.host().problems("a").await, expected);
}

#[tokio::test]
async fn the_check_refuses_what_servers_would() {
    let fixture = Fixture::with(
        "compaction = { threshold = 90 }, custom_tools = { ['web.search'] = { description = 'd', handler = print } }",
    );
    let expected = [
        "servers refuse the tool name `web.search`: use 1 to 64 ASCII letters, digits, `_` and `-`",
        "`compaction.threshold` must be a fraction above 0, such as 0.9",
    ];
    assert_eq!(fixture.host().problems("a").await, expected);
}

#[tokio::test]
async fn a_listed_parameter_may_have_items() {
    let fixture = Fixture::with(
        "custom_tools = { { name = 't', description = 'd', handler = print, parameters = {
            { name = 'tags', type = 'array', items = { type = 'object', required = {} } }, { name = 'size', enum = { 's', 'l' } } } } }",
    );
    let config = fixture.host().config("a").await.unwrap();
    assert_eq!(
        config.custom_tools[0].spec.parameters["properties"],
        json!({ "tags": { "type": "array", "items": { "type": "object", "required": [] } }, "size": { "enum": ["s", "l"] } })
    );
}

#[tokio::test]
async fn a_missing_skill_fails_the_check_but_not_a_run() {
    let fixture = Fixture::with("skills = { 'here', 'nope' }");
    fixture.scratch.write("skills/here/SKILL.md", "text");
    let ran = fixture.scratch.run(&["agent", "check"]);
    assert!(
        ran.stdout.starts_with("a: skill `nope` cannot be read: "),
        "{ran:?}"
    );
    assert_eq!(ran.stdout.lines().count(), 1, "{ran:?}");
    ran.fails(1, &[]);
    assert_eq!(fixture.run([]).await.unwrap().message, "done");
    fixture.scratch.write("skills/nope/skill.md", "text");
    assert_eq!(fixture.scratch.run(&["agent", "check"]).ok(), "a: ok\n");
}

#[tokio::test]
async fn files_saved_on_windows_load() {
    let fixture = Fixture::new();
    fixture.scratch.write(
        "skills/s/skill.md",
        "\u{feff}---\r\nname: s\r\n---\r\n\r\nbody",
    );
    fixture.scratch.write(
        "agents/a/agent.lua",
        "\u{feff}return {\r\n name = 'a',\r\n description = load_skill('s') }\r\n",
    );
    assert_eq!(
        fixture.host().config("a").await.unwrap().description,
        "body"
    );
}

#[tokio::test]
async fn symlinks_planted_in_a_workspace_lead_nowhere() {
    let (fixture, outside) = (Fixture::with(""), Scratch::new());
    outside.write("agent.lua", "return { name = 'n', description = 'd' }");
    for link in ["agents/linked", "agents/.types", ".agent-data"] {
        std::os::unix::fs::symlink(&outside.root, fixture.scratch.path(link)).unwrap();
    }
    assert_fails(
        fixture.host().config("linked").await,
        "not a file inside the workspace",
    );
    assert_fails(fixture.host().install_types(), "cannot write");
    assert_fails(fixture.run([]).await, "symlink");
    assert_eq!(std::fs::read_dir(&outside.root).unwrap().count(), 1);
}

#[tokio::test]
async fn conversations_from_a_newer_version_are_refused() {
    let fixture = Fixture::with("");
    fixture.run([]).await.unwrap();
    let database =
        rusqlite::Connection::open(fixture.scratch.path(".agent-data/conversations.sqlite"))
            .unwrap();
    database.pragma_update(None, "user_version", 3).unwrap();
    assert_fails(fixture.run([]).await, "its schema version is 3");
}

#[tokio::test]
async fn a_whole_float_counts_as_an_integer_in_compaction() {
    let fixture = Fixture::with(
        "compaction = { threshold = 1.0, mask_preview_chars = 400 / 2, keep_window = 2 ^ 3 }",
    );
    assert_eq!(
        json!(fixture.host().config("a").await.unwrap().compaction),
        json!({ "threshold": 1.0, "mask_preview_chars": 200, "instructions": null, "keep_window": 8 })
    );
}

#[tokio::test]
async fn a_load_error_shows_only_the_agents_frames() {
    let fixture = Fixture::new();
    for (source, expected) in [
        ("return 1", "the file must return a table"),
        (
            "error('no')",
            "agents/a/agent.lua:1: no\nstack traceback:\n\t[C]: in function 'error'\n\tagents/a/agent.lua:1: in main chunk",
        ),
        (
            "local _ = json.decode('')",
            "agents/a/agent.lua:1: json.decode: invalid JSON: EOF while parsing a value at line 1 column 0\nstack traceback:\n\tagents/a/agent.lua:1: in main chunk",
        ),
        (
            "return {",
            "agents/a/agent.lua:1: unexpected symbol near <eof>",
        ),
    ] {
        fixture.scratch.write("agents/a/agent.lua", source);
        assert_eq!(
            fixture.host().problems("a").await,
            [format!("loading agents/a/agent.lua: {expected}")]
        );
    }
}

#[tokio::test]
async fn a_skill_may_be_spelt_in_capitals() {
    let fixture = Fixture::with("description = load_skill('s')");
    fixture
        .scratch
        .write("skills/s/SKILL.md", "---\nname: s\n---\nupper");
    assert_eq!(
        fixture.host().config("a").await.unwrap().description,
        "upper"
    );
    fixture.scratch.write("skills/s/skill.md", "lower");
    assert_eq!(
        fixture.host().config("a").await.unwrap().description,
        "lower"
    );
}
