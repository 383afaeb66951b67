//! Running scripts, and what is kept of each call.

use serde_json::{Value, json};

use super::rig::{Rig, SPIN};

#[test]
fn a_script_gets_its_input_and_gives_its_result_output_and_usage() {
    let rig = Rig::sqlite();
    let server = rig.start();
    let acme = server.tenant("acme");
    let source = "print(arg[1]) return { input = airsstack.stdio.read() }";
    let ran = acme
        .post(
            "/run",
            json!({ "source": source, "args": ["a"], "stdin": "é" }),
        )
        .ok();
    assert_eq!(
        [&ran["result"], &ran["stdout"], &ran["stderr"]],
        [&json!({ "input": "é" }), &json!("a\n"), &json!("")]
    );
    assert!(ran["usage"]["fuel"].as_u64().unwrap() > 0);
    // `confined` has neither limit.
    let limits = &ran["usage"]["limits"];
    assert_eq!(
        [&limits["timeout_ms"], &limits["output"]],
        [30_000, 1 << 20]
    );
    assert_eq!(acme.run("airsstack.proc.exit(0)").result(), Value::Null);
}

#[test]
fn each_way_that_a_script_fails_has_its_kind() {
    let rig = Rig::sqlite();
    let server = rig
        .policy(
            "acme",
            "limits = { instructions = 10_000, memory = '4MiB' }",
        )
        .start();
    let acme = server.tenant("acme");
    for (source, kind) in [
        ("return (", "syntax"),
        ("error('boom')", "runtime"),
        ("airsstack.env.get('HOME')", "denied"),
        ("airsstack.proc.exit(3)", "exit"),
        ("return print", "runtime"),
        (r"return '\xff'", "conversion"),
        (SPIN, "instructions"),
        ("return ('x'):rep(1 << 23)", "memory"),
        ("print(('x'):rep(1 << 20))", "output"),
    ] {
        let answer = acme.run(source);
        answer.fails(422, kind);
        assert!(answer.fuel() > 0, "{source}");
    }
    let failed = acme.run("print('before')\nerror({ code = 42 })").json;
    assert_eq!(
        [&failed["stdout"], &failed["error"]["value"]],
        [&json!("before\n"), &json!({ "code": 42 })]
    );
}

#[test]
fn a_result_and_an_error_are_bounded() {
    let rig = Rig::sqlite();
    let server = rig.policy("globex", "limits.output = '2MiB'").start();
    let acme = server.of("acme");
    // Two bytes are the quotes.
    acme.run("return ('x'):rep((1 << 20) - 2)").ok();
    let large = "return ('x'):rep((1 << 20) - 1)";
    acme.store("p", &format!("function f() {large} end")).ok();
    for refused in [acme.run(large), acme.call("p")] {
        assert!(refused.fails(422, "output").contains("1048576 bytes"));
        assert_eq!(refused.json["usage"]["outcome"], "output");
    }
    server.of("globex").run(large).ok();
    for source in ["error(('x'):rep(2 << 20))", "error({ ('x'):rep(2 << 20) })"] {
        for failed in [acme.run(source), acme.store("p", source)] {
            failed.fails(422, "runtime");
            assert!(failed.bytes.len() < 70_000, "{source}");
        }
    }
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let rig = Rig::sqlite();
    let server = rig.start_with(&["--max-body", "1KiB"]);
    let acme = server.tenant("acme");
    for (path, body, cause) in [
        ("/run", "", "missing field `source`"),
        ("/run", "{", "EOF"),
        ("/run", r#"["return 1"]"#, "not a JSON object"),
        ("/run", r#"{"source": "", "args": [1]}"#, "args[0]"),
        ("/plugins/p/rollback", r#"{"version": 1.5}"#, "whole number"),
        ("/plugins/p/rollback", r#"{"version": 0}"#, "from 1"),
        (
            "/plugins/p/rollback",
            r#"{"version": 1e20}"#,
            "whole number",
        ),
        ("/run", r#"{"sorce": ""}"#, "unknown field `sorce`"),
        (
            "/plugins/p/call",
            r#"{"function": "f", "event": "e"}"#,
            "either",
        ),
        (
            "/plugins/a%00b/call",
            r#"{"function": "f"}"#,
            "a plugin's name",
        ),
    ] {
        let answer = acme.send("POST", path, body).answer();
        assert!(
            answer.fails(400, "invalid_request").contains(cause),
            "{body}: {answer:?}"
        );
    }
    let marked = acme.send("POST", "/run", "\u{feff}{\"source\":\r\n\"return 1\"}\r\n");
    assert_eq!(marked.answer().result(), 1);
    acme.run(&" ".repeat(8 << 20)).fails(413, "too_large");
    // The refusal does not wait for the body.
    let head = acme.head("POST", "/run", 1 << 40);
    acme.send_raw(&format!("{head}\r\n"))
        .answer()
        .fails(413, "too_large");
    acme.get("/run").fails(405, "invalid_request");
    acme.get("/nothing").fails(404, "not_found");
}

#[test]
fn the_latest_calls_are_listed_within_bounds() {
    let rig = Rig::sqlite();
    let server = rig.start();
    let acme = server.tenant("acme");
    for _ in 0..100 {
        acme.run("").ok();
    }
    let failed = acme.run("print('x' .. ('é'):rep(5000)) error('boom')").json;
    let listed = acme.get("/calls").ok();
    let calls = listed["calls"].as_array().unwrap();
    assert_eq!((calls.len(), &calls[0]["id"]), (100, &failed["id"]));
    assert_eq!(calls[0]["stdout"], format!("x{}", "é".repeat(2047)));
    assert!(
        calls[0]["error"]["message"]
            .as_str()
            .unwrap()
            .contains("boom")
    );
    assert_eq!(calls[0]["has_recording"], false);
    assert_eq!(server.of("globex").get("/calls").ok()["calls"], json!([]));
    for _ in 0..33 {
        acme.run("print(('x'):rep(4096))").ok();
    }
    let listed = acme.get("/calls").ok();
    assert_eq!(listed["calls"].as_array().unwrap().len(), 32);
}

#[test]
fn a_failed_call_can_be_fetched_and_replayed() {
    let rig = Rig::sqlite();
    let server = rig.start_with(&["--record-dir", "recordings"]);
    let acme = server.tenant("acme");
    let body = "print(math.random(1 << 40)) error('boom')";
    acme.store("p", &format!("function f() {body} end")).ok();
    for failed in [acme.run(body).json, acme.call("p").json] {
        let path = format!("/calls/{}/recording", failed["id"].as_str().unwrap());
        server.of("globex").get(&path).fails(404, "not_found");
        rig.files.write("call.rec", acme.get(&path).bytes);
        let replayed = rig.files.run(&["replay", "call.rec"]).fails(1, &["boom"]);
        assert_eq!(replayed.stdout, failed["stdout"]);
    }
    for _ in 0..12 {
        acme.run(body).fails(422, "runtime");
    }
    assert_eq!(rig.files.path("recordings").read_dir().unwrap().count(), 10);
}

#[test]
fn the_audit_and_the_log_name_the_tenant_plugin_and_call() {
    let rig = Rig::sqlite();
    rig.policy("acme", "capabilities.env.read = ['LANG']");
    let server = rig.start_with(&["--audit", "audit.jsonl", "--log-level", "debug"]);
    let acme = server.tenant("acme");
    acme.store("p", "function f() airsstack.env.get('LANG') end")
        .ok();
    let id = acme.call("p").ok()["id"].take();
    let audited: Value = serde_json::from_str(&rig.files.read("audit.jsonl")).unwrap();
    assert_eq!(
        [&audited["target"], &audited["allowed"]],
        [&json!("LANG"), &json!(true)]
    );
    let log = server.log();
    let line = log.lines().find(|line| line.contains(id.as_str().unwrap()));
    for entry in [audited, serde_json::from_str(line.unwrap()).unwrap()] {
        assert_eq!(
            [&entry["tenant"], &entry["plugin"], &entry["call"]],
            [&json!("acme"), &json!("p"), &id]
        );
    }
    assert!(!log.contains(&acme.token));
}

#[test]
fn the_audit_can_share_the_file_of_the_log() {
    let rig = Rig::sqlite();
    rig.policy("acme", "capabilities.env.read = ['LANG']");
    let server = rig.start_with(&["--audit", "/dev/stderr", "--log-level", "debug"]);
    let acme = server.tenant("acme");
    acme.store("p", "function f() airsstack.env.get('LANG') end")
        .ok();
    acme.call("p").ok();
    let log = server.log();
    let entries = log.lines().filter(|line| !line.starts_with("listening"));
    let entries = entries.map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(entries.filter(|entry| entry["target"] == "LANG").count(), 1);
}
