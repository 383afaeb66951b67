//! The globals, `ghost.nudges`, `ghost.template` and the type stubs.

use airsl_wasm::GrantSet;
use airsl_wasm::agents::TYPE_STUBS;

use super::*;

/// Each case is the fields that differ from a quiet state, and the answer as JSON.
async fn assert_nudges(factory: &str, cases: &[(&str, Value)]) {
    let states: Vec<_> = cases.iter().map(|(fields, _)| {
        format!("{{ iteration = 1, remaining = 9, elapsed_seconds = 0, tool_counts = {{}}, last_input_tokens = 0,
            context_window = 0, temporal_fire_count = 0, context_pressure_fired = false, {fields} }}")
    }).collect();
    let code = format!(
        "local n, said = require('ghost.nudges'), {{}} local nudge = n.{factory}
         for i, state in ipairs({{ {} }}) do said[i] = json.encode((nudge(state))) end return table.concat(said, '\\n')",
        states.join(",")
    );
    let said = Fixture::new().evaluate(&code).await.unwrap();
    let said: Vec<Value> = said
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        said,
        cases
            .iter()
            .map(|(_, expected)| expected.clone())
            .collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn compose_joins_those_that_speak_and_merges_their_flags() {
    let factory = "compose(n.todo_list(), n.temporal({ after_seconds = 5, messages = { 'late' } }), n.context_pressure({ threshold_pct = 1, message = 'full' }))";
    let said = |text, temporal, pressure| json!({ "text": format!("<system-reminder>\n{text}\n</system-reminder>"), "temporal_fired": temporal, "context_pressure_fired": pressure });
    let cases = [
        ("", Value::Null),
        ("todo_text = 'list'", said("list", false, false)),
        (
            "todo_text = 'list', elapsed_seconds = 5",
            said("list\nlate", true, false),
        ),
        (
            "last_input_tokens = 1, context_window = 1",
            said("full", false, true),
        ),
    ];
    assert_nudges(factory, &cases).await;
}

#[tokio::test]
async fn iteration_countdown_picks_the_tightest_rule() {
    let factory = "iteration_countdown({ { remaining = 2, message = '{remaining} at {iteration} {x}' }, { remaining = 5, message = '100% {remaining}' } })";
    let cases = [
        ("remaining = 6", Value::Null),
        ("remaining = 5", json!("100% 5")),
        ("remaining = 3", json!("100% 3")),
        ("remaining = 1", json!("1 at 1 {x}")),
    ];
    assert_nudges(factory, &cases).await;
}

#[tokio::test]
async fn temporal_escalates_and_stays_on_its_last_message() {
    let said = |text| json!({ "text": text, "temporal_fired": true });
    let cases = [
        ("elapsed_seconds = 59", Value::Null),
        ("elapsed_seconds = 60", said("one 1")),
        (
            "elapsed_seconds = 179, temporal_fire_count = 1",
            said("two 2"),
        ),
        (
            "elapsed_seconds = 180, temporal_fire_count = 7",
            said("two 3"),
        ),
    ];
    assert_nudges(
        "temporal({ after_seconds = 60, messages = { 'one {minutes}', 'two {minutes}' } })",
        &cases,
    )
    .await;
}

#[tokio::test]
async fn context_pressure_speaks_once_at_its_threshold() {
    let cases = [
        ("last_input_tokens = 79, context_window = 100", Value::Null),
        (
            "last_input_tokens = 80, context_window = 100",
            json!({ "text": "{x}", "context_pressure_fired": true }),
        ),
        (
            "last_input_tokens = 80, context_window = 100, context_pressure_fired = true",
            Value::Null,
        ),
        ("last_input_tokens = 80", Value::Null),
    ];
    assert_nudges(
        "context_pressure({ threshold_pct = 0.8, message = '{x}' })",
        &cases,
    )
    .await;
}

#[tokio::test]
async fn progress_gate_checks_in_order() {
    let cases = [
        (
            "todo_summary = { total = 2, incomplete = 2 }, temporal_fire_count = 1",
            Value::Null,
        ),
        ("", Value::Null),
        (
            "todo_summary = { total = 0, incomplete = 0 }",
            json!("plan"),
        ),
        (
            "todo_summary = { total = 3, incomplete = 2 }",
            json!("2 open"),
        ),
        ("todo_summary = { total = 3, incomplete = 0 }", Value::Null),
    ];
    assert_nudges(
        "progress_gate({ no_todo = 'plan', incomplete = '{incomplete} open' })",
        &cases,
    )
    .await;
}

#[tokio::test]
async fn todo_list_repeats_the_list() {
    assert_nudges(
        "todo_list()",
        &[("", Value::Null), ("todo_text = 'list'", json!("list"))],
    )
    .await;
}

#[tokio::test]
async fn tool_count_speaks_from_the_first_call_until_its_minimum() {
    let (once, thrice) = ("tool_counts = { t = 1 }", "tool_counts = { t = 3 }");
    let cases = [
        ("", Value::Null),
        (once, json!("t 1/3")),
        (thrice, Value::Null),
    ];
    assert_nudges(
        "tool_count({ tool = 't', min = 3, message = '{tool} {count}/{min}' })",
        &cases,
    )
    .await;
    assert_nudges(
        "tool_count({ tool = 't', message = '{count}/{min}' })",
        &[(thrice, json!("3/"))],
    )
    .await;
    assert_nudges(
        "tool_count({ tool = 't', min = 3 })",
        &[(once, Value::Null)],
    )
    .await;
}

#[tokio::test]
async fn recency_speaks_while_the_tool_has_never_been_called() {
    let cases = [
        ("iteration = 2", Value::Null),
        ("iteration = 3", json!("{tool}")),
        ("iteration = 30, tool_counts = { t = 1 }", Value::Null),
    ];
    assert_nudges(
        "recency({ tool = 't', window = 3, message = '{tool}' })",
        &cases,
    )
    .await;
}

#[tokio::test]
async fn templates_are_filled_in_one_pass() {
    let code = "local render = require('ghost.template').render
        return { render('{{a}} {{ b\t}} {{ x }} {{c.d}} {{{b}}}', { a = '{{b}} 5%', b = false, c = { d = 1 } }), render('{{ x }}') }";
    assert_eq!(
        Fixture::new().evaluate(code).await.unwrap(),
        r#"["{{b}} 5% false {{x}} {{c.d}} {false}","{{ x }}"]"#
    );
}

#[tokio::test]
async fn json_follows_the_agents_rules() {
    let fixture = Fixture::new();
    for (code, expected) in [
        (
            "json.encode({ b = print, a = 0/0, c = math.huge, d = {}, e = { 1, 2.5, x = 1 } })",
            r#"{"a":null,"b":null,"c":null,"d":{},"e":[1,2.5]}"#,
        ),
        (
            "json.encode({ airsstack.decimal.new '1.50', airsstack.json.decode '[[],{},null]' })",
            r#"["1.50",[[],{},null]]"#,
        ),
        (
            "json.encode(ctx:call_tools({ { 'ping', { airsstack.decimal.new '1.5', airsstack.json.array() } } })[1].tool_calls[1].input)",
            r#"["1.5",[]]"#,
        ),
        (
            "json.encode(json.decode('{\"gone\":null,\"n\":9007199254740993}'))",
            r#"{"n":9007199254740993}"#,
        ),
        (
            "tostring(json.decode('null')) .. tostring(json.decode('false')) .. tostring(json.decode('[1,null,3]')[2])",
            "nilfalsenil",
        ),
        ("('é!'):sub(2)", "\u{fffd}!"),
    ] {
        assert_eq!(
            fixture.evaluate(&format!("return {code}")).await.unwrap(),
            expected
        );
    }
    assert_fails(fixture.evaluate("json.decode('{')").await, "invalid JSON");
    assert_fails(
        fixture
            .evaluate("local t = {} t.t = t json.encode(t)")
            .await,
        "contains itself",
    );
}

#[tokio::test]
async fn the_language_is_the_contracts_whatever_the_policy() {
    for policy in [Policy::pure(), Policy::trusted()] {
        let fixture = Fixture {
            policy,
            ..Fixture::new()
        };
        let code = "return { absent = { io or debug or package or loadfile or dofile or os.getenv or os.exit or false },
            loaded = load('return 1')(), year = os.date('!%Y', 0), kind = type(coroutine) }";
        assert_eq!(
            fixture.evaluate(code).await.unwrap(),
            r#"{"absent":[false],"kind":"table","loaded":1,"year":"1970"}"#
        );
        assert_fails(
            fixture.evaluate("require('io')").await,
            "module 'io' not found",
        );
    }
}

#[tokio::test]
async fn read_file_and_load_skill_stay_in_the_workspace_whatever_is_granted() {
    let (mut fixture, outside) = (Fixture::new(), Scratch::new());
    outside.write("skill.md", "secret");
    fixture.scratch.write(
        "skills/closed/skill.md",
        "\n---\nname: x\n---\n\n\nbody\n---\n",
    );
    fixture
        .scratch
        .write("skills/unclosed/skill.md", "---\nname: x\n");
    let ruled = "\n---\n# A: b\n---\nc";
    fixture.scratch.write("skills/ruled/skill.md", ruled);
    let loaded = fixture.evaluate("return load_skill('ruled')").await;
    assert_eq!(loaded.unwrap(), ruled);
    std::os::unix::fs::symlink(&outside.root, fixture.scratch.path("skills/link")).unwrap();
    let code = "return { load_skill('closed'), load_skill('unclosed'), #read_file('../../skills/unclosed/skill.md') }";
    assert_eq!(
        fixture.evaluate(code).await.unwrap(),
        r#"["body\n---\n","---\nname: x\n",12]"#
    );
    assert_fails(
        fixture.evaluate("load_skill('absent')").await,
        "skills/absent",
    );
    for (code, expected) in [
        (
            "load_skill('link')",
            "load_skill: `skills/link/skill.md` lies outside the workspace",
        ),
        (
            "read_file('../../../x')",
            "read_file: `../../../x` lies outside the workspace",
        ),
        (
            "read_file()",
            "read_file: bad argument #1: expected a string, got nil",
        ),
    ] {
        assert_eq!(
            fixture.evaluate(code).await.unwrap_err(),
            format!("agents/a/agent.lua:2: {expected}")
        );
    }
    fixture.policy = Policy::confined().with_grants(GrantSet::none().allow_read(&outside.root));
    assert_fails(
        fixture
            .evaluate("read_file('../../skills/link/skill.md')")
            .await,
        "outside the workspace",
    );
}

#[tokio::test]
async fn the_stubs_declare_every_global_member_and_factory() {
    const LUAS_OWN: &str = "_G _VERSION airsstack assert collectgarbage coroutine error getmetatable ipairs load math next os
        pairs pcall rawequal rawget rawlen rawset require select setmetatable string table tonumber tostring type utf8 warn xpcall";
    let code = "local names = {}
        for prefix, owner in pairs({ [''] = _G, ['json.'] = json, ['nudges.'] = require('ghost.nudges'), ['template.'] = require('ghost.template') }) do
            for name in pairs(owner) do names[#names + 1] = prefix .. name end
        end
        for name in pairs(ctx) do names[#names + 1] = 'ctx:' .. name end
        return table.concat(names, ' ')";
    let names = Fixture::new().evaluate(code).await.unwrap();
    assert!(
        [
            "read_file",
            "nudges.recency",
            "ctx:spawn_agent",
            "ctx:messages"
        ]
        .iter()
        .all(|name| names.contains(name)),
        "{names}"
    );
    let context_class = TYPE_STUBS
        .split_once("---@class AgentContext")
        .unwrap()
        .1
        .split_once("local ctx")
        .unwrap()
        .0;
    for name in names
        .split(' ')
        .filter(|name| !LUAS_OWN.split_whitespace().any(|own| own == *name))
    {
        let is_field = |field| {
            [" ", "? "]
                .iter()
                .any(|end| context_class.contains(&format!("---@field {field}{end}")))
        };
        let declared = TYPE_STUBS.contains(&format!("\nfunction {name}("))
            || TYPE_STUBS.contains(&format!("\n{name} = "))
            || name.strip_prefix("ctx:").is_some_and(is_field);
        assert!(declared, "the stubs lack {name}");
    }
}
