//! Calling servers' tools from Lua.

use super::*;
use crate::support::finish;

const ALL: [&str; 6] = [
    "--policy",
    "standard",
    "--servers",
    "mcp.json",
    "--allow-tool",
    "*",
];
const PRELUDE: &str = "local mock, json = airsstack.tools.mock, airsstack.json
    local function try(...) local _, caught = pcall(...) print(caught.kind, caught.message) end ";

fn printed(scratch: &Scratch, flags: &[&str], code: &str) -> String {
    scratch
        .eval(&[&ALL, flags].concat(), &format!("{PRELUDE}{code}"))
        .ok()
}

#[test]
fn an_answer_becomes_the_value_that_it_holds() {
    let code = r#"
        print(json.encode(mock.echo{n = 1, tags = {}, other = {}, deep = {"é", 2.5}}), json.encode(mock.echo()))
        print(mock["say-it"]{text = "42"} == "42", mock["say-it"]{text = '[{"a": 7}]'}[1].a)
        print(mock["say-it"]({text = "[1]"}, {raw = true}).content[1].text, mock.picture()[1].mimeType)
        try(mock.fail)
        try(mock.echo, "text")
        try(mock.echo, {}, {timeuot = 1})
        try(airsstack.tools.other.echo)"#;
    let printed = printed(&with_mock(), &[], code);
    let start = "{\"deep\":[\"é\",2.5],\"n\":1,\"other\":{},\"tags\":[]}\t{}\ntrue\t7\n[1]\timage/png\n\
                 io\ttools.call failed on `mock.fail`: out of stock\ninvalid\ttools.call: bad argument";
    assert!(printed.starts_with(start), "{printed}");
    assert_has(&printed, &["timeuot", "no server named `other`"]);
}

#[test]
fn several_texts_become_a_list_and_a_vast_integer_a_float() {
    let code = r#"local items = mock.items{texts = {'{"id":1}', '{"id":12345678901234567890}'}}
        print(#items, items[1].id, items[2].id)
        print(json.encode(mock.items{texts = {'Found', '{"a":1}', '[1,', '2]'}}))"#;
    assert_eq!(
        printed(&with_mock(), &[], code),
        "2\t1\t1.2345678901235e+19\n[\"Found\",{\"a\":1},\"[1,\",\"2]\"]\n"
    );
}

#[test]
fn credentials_are_masked_wherever_the_file_has_them_and_other_settings_are_not() {
    let mut server = mock();
    server["env"]["STAGE"] = "production".into();
    server["env"]["PORT"] = 8080.into();
    server["env"]["DATABASE"] = "postgres://u:in-a-variable@db/x".into();
    let args = [
        "--",
        "--api-key",
        "after-a-flag",
        "--token=joined-to-it",
        "mysql://u:in%2Fan-argument@db",
        "plain-argument",
    ];
    server["args"]
        .as_array_mut()
        .unwrap()
        .extend(args.map(Value::from));
    let off = json!({ "disabled": true, "env": null, "url": "${LATER}" });
    let unset = json!({ "command": "x", "env": { "A": "${AIRSL_TEST_UNSET}", "B": "${SECOND}" } });
    let scratch = with_servers(
        json!({ "mock": server, "off": off, "unset": unset, "odd": { "type": "sdk" } }),
    );
    let code = "print(mock['say-it']{text = 'production in-a-variable after-a-flag joined-to-it in/an-argument plain-argument'})
        print(mock.variable{name = 'PORT'})";
    let expected = "production [secret] [secret] [secret] [secret] plain-argument\nit is 8080\n";
    assert_eq!(printed(&scratch, &[], code), expected);
    for name in ["LATER", "SECOND"] {
        let flags = [&ALL[..], &["--allow-env", name]].concat();
        scratch.eval(&flags, "").fails(1, &[name, "granted"]);
    }
}

#[test]
fn a_server_that_is_slow_dies_or_talks_nonsense_gives_a_catchable_error() {
    let scratch = with_mock();
    let code = "mock.echo()
        try(mock.hang, {}, {timeout = 0.2}) try(mock.babble, {}, {timeout = 0.2}) try(mock.nonsense)
        try(mock.large, {bytes = 3 << 20}) try(mock.die) print(mock.echo{again = true}.again)";
    let expected = "\
io\ttools.call failed on `mock.hang`: timed out after 0.2s
io\ttools.call failed on `mock.babble`: timed out after 0.2s
io\ttools.call failed on `mock.nonsense`: the server's answer is not one that the protocol allows
io\ttools.call failed on `mock.large`: the answer is larger than the memory limit
io\ttools.call failed on `mock.die`: the server ended before it answered
true
";
    assert_eq!(
        printed(&scratch, &["--memory-limit", "2MiB"], code),
        expected
    );
    assert_has(&scratch.read("heard"), &["notifications/cancelled"]);
}

#[test]
fn a_call_gives_up_before_the_run_would() {
    let printed = printed(&with_mock(), &["--timeout", "10s"], "try(mock.hang)");
    assert_has(&printed, &["timed out after"]);
}

#[test]
fn a_server_that_cannot_start_fails_only_the_calls_to_it() {
    let scratch = with_servers(json!({
        "mock": mock(),
        "missing": { "command": "./missing" },
        "mute": { "command": "true" },
        "old": { "type": "sse", "url": "" },
        "un.set": { "command": "true", "env": { "A": "${AIRSL_TEST_UNSET}" } },
        "off": { "disabled": true },
    }));
    let code = "for name, server in pairs(airsstack.tools) do
        if name ~= 'mock' then try(server.x) end end print(mock.echo{n = 1}.n)";
    let printed = printed(&scratch, &[], code);
    let causes = [
        "cannot run `./missing`",
        "`mute.x`: the server did not start",
        "old SSE transport",
    ];
    assert_has(&printed, &causes);
    assert_has(
        &printed,
        &["`un_set.x`", "`AIRSL_TEST_UNSET`, which is not set\n1\n"],
    );
}

#[test]
fn a_server_that_ignores_the_end_of_its_input_does_not_outlive_the_command() {
    let stubborn = json!({ "command": "sh", "args": ["-c", "exec sleep 1000"] });
    // It holds the command's stderr open, so the run would not be over while it lived.
    let printed = printed(
        &with_servers(json!({ "mock": stubborn })),
        &[],
        "try(mock.x, {}, {timeout = 0.5})",
    );
    assert_has(&printed, &["timed out"]);
}

#[test]
fn credentials_reach_the_server_and_not_the_script() {
    let mut server = mock();
    server["env"]["PASSED"] = "${MCP_KEY}".into();
    server["env"]["SHORT"] = "${AIRSL_TEST_UNSET:-on}".into();
    let scratch = with_servers(json!({ "mock": server }));
    let run = |flags: &[&str], code: &str| {
        let code = format!("{PRELUDE}{code}");
        let mut command = scratch.command(&[&["run"], &ALL[..], flags, &["-e", &code]].concat());
        finish(
            command
                .env("MCP_KEY", "from-the-host")
                .env("OTHER", "private"),
            b"",
        )
    };
    let code = "for _, name in ipairs{'TOKEN', 'PASSED', 'SHORT', 'OTHER'} do print(mock.variable{name = name}) end
        try(mock.variable, {name = 'TOKEN', fail = true})
        print(os.getenv('TOKEN'), os.getenv('MCP_KEY'), (io.open('mcp.json')), (io.open('/proc/self/environ')))";
    let expected = "it is [secret]\nit is [secret]\nit is on\nit is nil\n\
                    io\ttools.call failed on `mock.variable`: it is [secret]\nnil\tnil\tnil\tnil\n";
    let flags = [
        "--allow-read",
        ".",
        "--allow-read",
        "/proc",
        "--record",
        "run.rec",
    ];
    assert_eq!(run(&flags, code).ok(), expected);
    let granted = run(&["--allow-env", "MCP_KEY"], "print('ran')");
    assert_eq!(granted.fails(1, &["MCP_KEY", "granted"]).stdout, "");
}

#[test]
fn calls_are_charged_audited_and_replayed_with_no_server() {
    let scratch = with_mock();
    let fuel = |calls: u64| {
        let flags = [
            "--report",
            "report.json",
            "--audit",
            "audit.jsonl",
            "--record",
            "run.rec",
        ];
        printed(
            &scratch,
            &flags,
            &format!("for n = 1, {calls} do print(mock.echo{{n = n}}.n) end try(mock.fail)"),
        );
        serde_json::from_str::<Value>(&scratch.read("report.json")).unwrap()["fuel"]
            .as_u64()
            .unwrap()
    };
    assert!(fuel(1) + 2_000_000 < fuel(3));
    let audit = scratch.read("audit.jsonl");
    assert_eq!(
        audit
            .matches(r#""operation":"tools.call","target":"mock.echo","allowed":true"#)
            .count(),
        4
    );
    for file in ["mcp.json", "heard"] {
        std::fs::remove_file(scratch.path(file)).unwrap();
    }
    let replayed = scratch.run(&["replay", "run.rec"]).ok();
    assert_eq!(
        replayed,
        "1\n2\n3\nio\ttools.call failed on `mock.fail`: out of stock\n"
    );
    assert!(!scratch.path("heard").exists());
}

#[test]
fn the_file_is_read_as_hosts_write_it_and_a_bad_one_is_explained() {
    let scratch = Scratch::new();
    let mut server = mock();
    server["autoApprove"] = json!(["echo"]);
    let file = json!({ "theme": "dark", "servers": { "mock": server } });
    scratch.write(
        "mcp.json",
        format!("\u{feff}{file:#}\n").replace('\n', "\r\n"),
    );
    assert_eq!(printed(&scratch, &[], "print(mock.echo{n = 1}.n)"), "1\n");
    for (text, cause) in [
        ("", "EOF"),
        ("{}", "mcpServers"),
        (
            r#"{"mcpServers": {"a": {}}}"#,
            "`a` needs either `command` or `url`",
        ),
        (
            r#"{"mcpServers": {"a": {"command": "x", "args": "y"}}}"#,
            "mcpServers.a.args",
        ),
        (
            r#"{"mcpServers": {"a.b": {"command": "x"}, "a_b": {"command": "x"}}}"#,
            "`a_b`",
        ),
    ] {
        scratch.write("mcp.json", text);
        scratch.eval(&ALL, "").fails(2, &["`mcp.json`", cause]);
    }
    let flags = [&ALL[..], &["--report", "mcp.json"]].concat();
    scratch
        .eval(&flags, "")
        .fails(2, &["one of this command's inputs"]);
}
