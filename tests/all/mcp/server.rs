//! `airsl-wasm mcp`.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use super::*;
use crate::events::rig::{Process, eventually};

struct Client {
    server: Process,
    answers: BufReader<ChildStdout>,
    sent: u64,
}

impl Client {
    fn start(scratch: &Scratch, flags: &[&str]) -> Self {
        let mut command = scratch.command(&[&["mcp"], flags].concat());
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = Process(piped.spawn().unwrap());
        let answers = BufReader::new(server.0.stdout.take().unwrap());
        let mut client = Self {
            server,
            answers,
            sent: 0,
        };
        assert_eq!(
            client.ask("initialize", hello())["result"]["serverInfo"]["name"],
            "airsl-wasm"
        );
        client.send(json!({ "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        self.send(json!({ "id": self.sent, "method": method, "params": params }));
        let answers = (&mut self.answers).lines();
        let mut answers =
            answers.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        answers.find(|answer| answer["id"] == self.sent).unwrap()
    }

    fn tools(&mut self) -> Value {
        self.ask("tools/list", json!({}))["result"]["tools"].take()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        )["result"]
            .take()
    }

    fn run(&mut self, source: &str) -> Value {
        self.call("run_lua", json!({ "source": source }))
    }

    fn run_in(&mut self, session: &str, source: &str) -> Value {
        let arguments = json!({ "source": source, "session": session });
        self.call("run_lua", arguments)["structuredContent"].take()
    }

    fn look_up(&mut self, topic: &str) -> String {
        text_of(&self.call("lua_reference", json!({ "topic": topic }))).into()
    }
}

#[test]
fn a_script_gives_its_output_values_and_usage_in_both_forms() {
    let mut client = Client::start(&Scratch::new(), &[]);
    let result = client
        .run("print('é') io.stderr:write('psst') x = 1 return 42, nil, {a = {1}}, 0/0 ~= 0/0");
    let start = "é\nstderr: psst\nreturned: 42, null, {\"a\":[1]}, true\nusage: ok, ";
    assert!(text_of(&result).starts_with(start), "{result}");
    let structured = &result["structuredContent"];
    assert_eq!(result["isError"], false);
    assert_eq!(structured["values"], json!([42, null, { "a": [1] }, true]));
    assert_eq!(
        (&structured["stdout"], &structured["stderr"]),
        (&json!("é\n"), &json!("psst"))
    );
    assert!(structured["usage"]["fuel"].as_u64().unwrap() > 0);

    assert_eq!(
        client.run("return x")["structuredContent"]["values"],
        json!([null])
    );
    assert_eq!(client.run("os.exit(0)")["isError"], false);
    assert_eq!(
        client.run("return io.read('a')")["structuredContent"]["values"],
        json!([""])
    );
    drop(client.server.0.stdin.take());
    assert_eq!(client.server.exit_code(), Some(0));
}

#[test]
fn each_kind_of_failure_is_a_result_with_its_line() {
    let scratch = Scratch::new();
    scratch.write("data/a.txt", "");
    let flags = ["--allow-read", "data", "--instruction-limit", "100000"];
    let mut client = Client::start(&scratch, &flags);
    let allowed = format!(
        "Granted: read {}; nothing else.",
        scratch.path("data").display()
    );
    for (source, kind, fragment) in [
        ("return +", "syntax", "unexpected symbol"),
        ("error('boom')", "runtime", "boom"),
        ("airsstack.fs.read('secret.txt')", "denied", &allowed),
        ("while true do end", "instructions", "100000 instructions"),
        ("io.write(('x'):rep(2 << 20))", "output", "1MiB of output"),
    ] {
        let result = client.run(&format!("print('before')\n{source}"));
        assert_eq!(result["isError"], true, "{source}");
        let error = &result["structuredContent"]["error"];
        assert_eq!(
            (&error["kind"], &error["line"]),
            (&json!(kind), &json!(2)),
            "{error}"
        );
        assert_has(
            text_of(&result),
            &[&format!("error ({kind}) at line 2: "), fragment],
        );
    }
    for source in ["return print", "return 1, print"] {
        assert_eq!(client.run(source)["isError"], true);
    }
    let misspelt = client.call("run_lua", json!({ "code": "return 1" }));
    assert_has(text_of(&misspelt), &["unknown field `code`", "`source`"]);
    let unknown = client.ask("tools/call", json!({ "name": "other" }));
    assert_eq!(unknown["error"]["code"], -32602);
}

#[test]
fn long_output_and_values_are_cut_in_the_middle() {
    let mut client = Client::start(&Scratch::new(), &["--max-result", "10"]);
    let result = client.run("io.write('start', ('é'):rep(100), 'é end') return ('v'):rep(100)");
    let structured = &result["structuredContent"];
    assert_eq!(
        structured["stdout"],
        "start\n[… 202 of 211 bytes cut …]\n end"
    );
    assert_eq!(
        structured["values_text"],
        "\"vvvv\n[… 92 of 102 bytes cut …]\nvvvv\""
    );
    assert_eq!(
        (&structured["values"], &structured["cut"]),
        (&json!([]), &json!(true))
    );
    assert_eq!(
        client.run("return 12345")["structuredContent"]["cut"],
        false
    );
}

#[test]
fn a_file_that_is_left_open_is_written_and_stdout_cannot_be_spoilt() {
    let scratch = Scratch::new();
    let mut client = Client::start(&scratch, &["--policy", "trusted"]);
    client
        .run("io.open('out.txt', 'w'):write('kept') io.open('/dev/stdout', 'w'):write('junk\\n')");
    assert_eq!(scratch.read("out.txt"), "kept");
}

#[test]
fn sessions_keep_globals_until_they_are_crowded_out_or_stopped() {
    let flags = ["--max-sessions", "2", "--instruction-limit", "100000"];
    let mut client = Client::start(&Scratch::new(), &flags);
    let mut count = |name| client.run_in(name, "n = (n or 0) + 1 return n")["values"][0].take();
    assert_eq!(
        ["a", "b", "a", "c", "a", "b"].map(&mut count),
        [1, 1, 2, 1, 3, 1]
    );

    assert_eq!(client.run_in("a", "error('x')")["session"]["kept"], true);
    assert_eq!(client.run_in("a", "return n")["values"], json!([3]));
    assert_eq!(
        client.run_in("a", "while true do end")["session"]["kept"],
        false
    );
    let after = client.run_in("a", "return n");
    assert_eq!(
        (&after["values"], &after["session"]["new"]),
        (&json!([null]), &json!(true))
    );
    assert_eq!(
        client.run_in(&"n".repeat(129), "")["error"]["kind"],
        "invalid_request"
    );
}

#[test]
fn an_idle_session_expires() {
    let mut client = Client::start(&Scratch::new(), &["--session-timeout", "20ms"]);
    eventually("the session expires", || {
        client.run_in("a", "n = 1");
        std::thread::sleep(std::time::Duration::from_millis(100));
        (client.run_in("a", "return n")["values"] == json!([null])).then_some(())
    });
}

#[test]
fn the_description_comes_from_the_policy() {
    let scratch = with_mock();
    let describe = |flags: &[&str]| -> String {
        let tools = Client::start(&scratch, flags).tools();
        tools[0]["description"].as_str().unwrap().into()
    };
    let default = describe(&[]);
    assert_has(
        &default,
        &[
            "Granted: no files",
            "Limits: 30s, 64MiB of memory",
            "1MiB of output",
        ],
    );
    assert!(
        default.len() < 500 && !default.contains("airsstack.tools"),
        "{default}"
    );
    let flags = [
        "--servers",
        "mcp.json",
        "--allow-tool",
        "mock.e*",
        "--allow-env",
        "A",
        "--timeout",
        "2s",
    ];
    let granted = [
        "Granted: variables A; tools mock.e*;",
        "Limits: 2s,",
        "airsstack.tools",
    ];
    assert_has(&describe(&flags), &granted);
    assert!(!scratch.path("heard").exists());
}

#[test]
fn the_reference_covers_each_module_and_the_granted_tools() {
    let flags = [
        "--servers",
        "mcp.json",
        "--allow-tool",
        "mock.echo",
        "--allow-tool",
        "mock.say*",
    ];
    let scratch = with_mock();
    let mut client = Client::start(&scratch, &flags);
    for module in airsl_wasm::MODULES {
        assert_has(
            &client.look_up(module),
            &[&format!("function airsstack.{module}.")],
        );
    }
    assert_has(
        &client.look_up("airsstack.HTTP"),
        &["---@class airsstack.Response"],
    );
    assert_eq!(
        client.look_up("json.decode").matches("\nfunction ").count(),
        1
    );
    assert_has(
        &client.look_up("jsno"),
        &["no topic `jsno`", "json, ", "tools."],
    );

    let tools = client.look_up("tools");
    let signatures = [
        "tools.mock.echo{tags?: array} -- The echo tool.",
        "tools.mock[\"say-it\"]{",
    ];
    assert_has(&tools, &signatures);
    assert!(!tools.contains("die"));
    assert_has(&client.look_up("tools.mock.echo"), &["arguments: {"]);
    assert_has(&client.look_up("tools.mock.die"), &["No granted tool"]);
}

#[test]
fn declared_events_become_tools() {
    let scratch = Scratch::new();
    scratch.write("ext/maths/extension.toml", MANIFEST);
    scratch.write("ext/maths/main.lua", DOUBLER);
    let greedy = MANIFEST.replace("maths", "greedy") + "[capabilities]\nenv.read = ['HOME']";
    scratch.write("ext/greedy/extension.toml", greedy);
    scratch.write("ext/greedy/main.lua", DOUBLER);
    let mut client = Client::start(&scratch, &["--extensions", "ext"]);
    let expected = json!([{
        "name": "maths__double",
        "description": "Doubles a number.",
        "inputSchema": { "type": "object", "required": ["n"], "properties": { "n": { "type": "integer" } } },
        "outputSchema": { "type": "object", "properties": { "twice": { "type": "integer" } } },
    }]);
    assert_eq!(json!(client.tools().as_array().unwrap()[2..]), expected);
    let doubled = client.call("maths__double", json!({ "n": 21 }));
    assert_eq!(doubled["structuredContent"], json!({ "twice": 42 }));
    assert_eq!(text_of(&doubled), r#"{"twice":42}"#);
    assert_has(
        text_of(&client.call("maths__double", json!({}))),
        &["missing field `n`"],
    );
    assert_eq!(
        client.call("maths__double", json!({ "n": {} }))["isError"],
        true
    );

    let start = || scratch.run(&["mcp", "--extensions", "ext"]);
    start().fails(0, &["`ext/greedy` is left out", "HOME"]);
    scratch.write(
        "ext/maths/extension.toml",
        MANIFEST.replace("events.double", "events.Double"),
    );
    start().fails(0, &["invalid event name `Double`"]);
    scratch.write(
        "ext/maths/extension.toml",
        MANIFEST.replace("input = {", "input = { type = 'string',"),
    );
    start().fails(0, &["events.double.input", "object"]);
    scratch
        .run(&["mcp", "--extensions", "nowhere"])
        .fails(2, &["nowhere"]);
}

#[test]
fn cancellation_stops_a_script_and_every_run_is_audited_and_recorded() {
    let scratch = Scratch::new();
    let flags = [
        "--allow-write",
        ".",
        "--audit",
        "audit.jsonl",
        "--record",
        "runs",
        "--instruction-limit",
        "none",
        "--timeout",
        "1h",
    ];
    let mut client = Client::start(&scratch, &flags);
    let source = "airsstack.fs.write('began', '') while true do end";
    let params = json!({ "name": "run_lua", "arguments": { "source": source, "session": "a" } });
    client.send(json!({ "id": "spin", "method": "tools/call", "params": params }));
    eventually("the script begins", || {
        scratch.path("began").exists().then_some(())
    });
    client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": "spin" } }));
    // This has to wait for the spinner's turn to end.
    client.run_in("a", "n = math.random(1 << 40)");
    let in_session = client.run_in("a", "print(n)");
    let alone = client.run("print(math.random(1 << 40))")["structuredContent"].take();
    for run in [in_session, alone] {
        let recording = format!("runs/{}", run["recording"].as_str().unwrap());
        assert_eq!(scratch.run(&["replay", &recording]).ok(), run["stdout"]);
    }
    assert_eq!(std::fs::read_dir(scratch.path("runs")).unwrap().count(), 3);

    for kept in ["audit.jsonl", "runs/new"] {
        let result = client.run(&format!("airsstack.fs.write('{kept}', '')"));
        assert_eq!(result["structuredContent"]["error"]["kind"], "denied");
    }
    assert_has(&scratch.read("audit.jsonl"), &["\"fs.write\"", "/began\""]);
}

#[test]
fn recordings_are_whole_when_the_client_leaves_in_the_middle_of_a_script() {
    let scratch = Scratch::new();
    let flags = ["--record", "runs", "--instruction-limit", "none"];
    let mut client = Client::start(&scratch, &flags);
    // Past 1 MiB, a small call is not saved by itself.
    for _ in 0..2 {
        client.run_in("a", "io.write(('x'):rep(600000))");
    }
    let name = client.run_in("a", "print('last')")["recording"].take();
    let params = json!({ "name": "run_lua", "arguments": { "source": "while true do end" } });
    client.send(json!({ "id": "spin", "method": "tools/call", "params": params }));
    drop(client.server.0.stdin.take());
    assert_eq!(client.server.exit_code(), Some(0));
    let recording = format!("runs/{}", name.as_str().unwrap());
    assert!(
        scratch
            .run(&["replay", &recording])
            .ok()
            .ends_with("xlast\n")
    );
    assert_eq!(std::fs::read_dir(scratch.path("runs")).unwrap().count(), 2);
}
