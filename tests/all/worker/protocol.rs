use airsl_wasm::Value;
use serde_json::json;

use super::{Client, ENGINE, eval, pack};
use crate::support::Scratch;

const ASK: &str = "return airsstack.host.ask()";

fn asking(flags: &[&str]) -> Client {
    let mut client = Client::start(flags);
    client.open(json!({ "functions": ["host.ask"] }));
    assert_eq!(client.ask(1, eval(ASK)).r#type, "host");
    client
}

#[test]
fn bytes_and_wide_integers_cross_in_both_directions() {
    let mut client = Client::start(&[]);
    client.open(json!({ "functions": ["host.echo"] }));
    let values = Value::Array(vec![
        Value::Integer(i64::MIN),
        Value::Integer(i64::MAX),
        Value::Bytes(vec![0xff, 0]),
        Value::Text("é".repeat(1 << 20)),
    ]);
    let call = json!({ "type": "call", "handle": ENGINE, "name": "airsstack.host.echo" });
    client.send_bytes(1, &pack(&call), &pack(&values));
    let asked = client.receive();
    assert_eq!((asked.id, &*asked.name), (1, "host.echo"));
    assert!(asked.value.as_ref() == Some(&values));
    client.send_bytes(1, &pack(&json!({ "type": "return" })), &pack(&values));
    assert!(client.receive().value == Some(Value::Array(vec![values])));
}

#[test]
fn usage_is_the_commands_report() {
    let scratch = Scratch::new();
    let flags = ["--timeout", "1m", "--report", "report.json"];
    scratch.eval(&flags, "return").ok();
    let mut report: serde_json::Value = serde_json::from_str(&scratch.read("report.json")).unwrap();
    // It is the version of the file, and the protocol has its own.
    report.as_object_mut().unwrap().remove("format");
    let mut client = Client::start(&[]);
    client.open(json!({ "policy": { "limits": { "timeout": "1m" } } }));
    let usage = client.ask(1, eval("return")).usage;
    assert_eq!(usage["limits"], report["limits"]);
    let keys =
        |object: &serde_json::Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
    assert_eq!(keys(&usage), keys(&report));
}

#[test]
fn a_bad_frame_gets_an_error_and_harms_no_other_call() {
    let mut client = asking(&["--max-frame", "64KiB"]);
    let call = pack(&json!({ "type": "call", "handle": ENGINE, "name": "f" }));
    let deep = [vec![0x91; 60_000], vec![0xc0]].concat();
    let cases: [(&[u8], &[u8], &str, &str); 10] = [
        (b"", b"", "protocol", "cannot read the message"),
        (b"\xc1 nonsense", b"", "protocol", "cannot read the message"),
        (
            b"\xdd\xff\xff\xff\xff",
            b"",
            "protocol",
            "cannot read the message",
        ),
        (&deep, b"", "protocol", "cannot read the message"),
        (
            &pack(&json!({ "type": "dance" })),
            b"",
            "protocol",
            "`dance`",
        ),
        (
            &pack(&json!({ "type": "open", "handle": 2, "polcy": "pure" })),
            b"",
            "protocol",
            "`polcy`",
        ),
        (
            &pack(&json!({ "type": "eval", "handle": 9, "source": "" })),
            b"",
            "protocol",
            "9 is not open",
        ),
        (
            &call,
            &vec![0; 1 << 20],
            "protocol",
            "exceeds the limit of 65536",
        ),
        (&call, &deep, "conversion", "arguments"),
        (&call, b"\xdd\xff\xff\xff\xff", "conversion", "arguments"),
    ];
    for (id, (message, value, kind, fragment)) in (2..).zip(cases) {
        client.send_bytes(id, message, value);
        let refusal = client.receive();
        assert_eq!(refusal.id, id);
        refusal.fails(kind, fragment);
    }
    client
        .ask(0, eval("return"))
        .fails("protocol", "id above 0");
    client.send(1, eval("return"));
    let refusal = client.receive();
    assert_eq!(refusal.id, 0);
    refusal.fails("protocol", "request 1 is still under way");

    client.send_bytes(1, &pack(&json!({ "type": "return" })), &pack(&42));
    assert_eq!(client.receive().results(), json!([42]));
}

#[test]
fn an_answer_that_is_too_large_is_an_error_in_its_script() {
    let mut client = asking(&["--max-frame", "1KiB"]);
    client.send_bytes(
        1,
        &pack(&json!({ "type": "return" })),
        &pack(&"x".repeat(2000)),
    );
    client
        .receive()
        .fails("runtime", "exceeds the limit of 1024");
}

#[test]
fn a_call_is_cancelled_while_others_go_on() {
    let mut client = Client::start(&[]);
    let endless = json!({ "limits": { "instructions": "none" } });
    client.open(json!({ "policy": endless, "plugin": { "source": "", "lifetime": "isolated" } }));
    let spinning = 1..=8;
    for id in spinning.clone() {
        client.send(id, eval("while true do end"));
    }
    let sum = eval("local n = 0; for i = 1, 100000 do n = n + i end; return n");
    assert_eq!(client.ask(9, sum).results(), json!([5_000_050_000_i64]));
    for id in spinning {
        let stopped = client.ask(id, json!({ "type": "cancel" }));
        assert!(stopped.usage["fuel"].as_u64() > Some(0));
        stopped.fails("cancelled", "cancelled");
    }
}

#[test]
fn what_a_host_function_asked_for_is_cancelled_with_its_call() {
    let mut client = asking(&[]);
    client.open(json!({ "handle": 2, "functions": ["host.ask"] }));
    assert_eq!(client.ask(2, nested(2, 1)).r#type, "host");
    client
        .ask(3, nested(ENGINE, 2))
        .fails("reentry", "already running");
    client.send(1, json!({ "type": "cancel" }));
    for _ in [1, 2] {
        client.receive().fails("cancelled", "cancelled");
    }
}

fn nested(handle: u64, parent: u64) -> serde_json::Value {
    json!({ "type": "eval", "handle": handle, "parent": parent, "source": ASK })
}

#[test]
fn the_call_that_would_close_a_circle_of_engines_is_refused() {
    let mut client = asking(&[]);
    for handle in [2, 3] {
        client.open(json!({ "handle": handle, "functions": ["host.ask"] }));
        assert_eq!(client.ask(handle, nested(handle, 0)).r#type, "host");
    }
    client.send(4, nested(2, 1));
    client.send(5, nested(3, 2));
    let closing = client.ask(6, nested(ENGINE, 3));
    closing.fails("deadlock", "wait for ever");
    client.send(3, json!({ "type": "return" }));
    let mut next = [(); 2]
        .map(|()| client.receive())
        .map(|frame| (frame.id, frame.r#type));
    next.sort();
    assert_eq!(next, [(3, "done".into()), (5, "host".into())]);
}

#[test]
fn a_request_is_on_its_own_once_the_host_function_that_made_it_has_answered() {
    let mut client = Client::start(&[]);
    for handle in [ENGINE, 2] {
        client.open(json!({ "handle": handle, "functions": ["host.ask"] }));
    }
    client.ask(1, eval("airsstack.host.ask(); airsstack.host.ask()"));
    assert_eq!(client.ask(2, nested(2, 1)).r#type, "host");
    assert_eq!(client.ask(1, json!({ "type": "return" })).r#type, "host");
    client.send(3, nested(ENGINE, 2));
    client.send(1, json!({ "type": "cancel" }));
    let mut next = [(); 2]
        .map(|()| client.receive())
        .map(|frame| (frame.id, frame.r#type));
    next.sort();
    assert_eq!(next, [(1, "done".into()), (3, "host".into())]);
    let answered = client.ask(2, json!({ "type": "return" }));
    assert_eq!(answered.results(), json!([null]));
}

#[test]
fn a_ceiling_holds_the_default_policy_too() {
    let mut client = Client::start(&[]);
    let open = |ceiling| json!({ "type": "open", "handle": ENGINE, "cwd": "/nowhere", "ceiling": ceiling });
    client
        .ask(1, open("absent.toml"))
        .fails("policy", "absent.toml");
    client
        .ask(2, open("pure"))
        .fails("policy", "exceeds the ceiling");
}

#[test]
fn output_and_audit_records_come_in_order_before_the_end() {
    let mut client = Client::start(&[]);
    client.open(json!({ "output": true, "audit": true }));
    let source = "print('one'); pcall(airsstack.env.get, 'HOME'); return 2";
    assert_eq!(client.ask(1, eval(source)).bytes, b"one\n");
    assert_eq!(client.receive().target, "HOME");
    assert_eq!(client.receive().results(), json!([2]));
}

#[test]
fn a_client_may_write_everything_before_it_reads() {
    let mut client = Client::start(&[]);
    client.open(json!({}));
    let call = pack(&json!({ "type": "call", "handle": ENGINE, "name": "tostring" }));
    let text = "x".repeat(1 << 20);
    for id in 1..=40 {
        client.send_bytes(id, &call, &pack(&[&text]));
    }
    for _ in 1..=40 {
        assert!(client.receive().results() == json!([text]));
    }
}

#[test]
fn an_account_falls_by_the_fuel_that_is_reported() {
    let mut client = Client::start(&[]);
    let refill = |fuel| json!({ "type": "refill", "handle": 7, "fuel": fuel });
    client.send(0, refill(5_000_000));
    client.open(json!({ "account": 7 }));
    let fuel = client.ask(1, eval("return 1")).usage["fuel"]
        .as_u64()
        .unwrap();
    assert_eq!(
        client.ask(2, refill(0)).results(),
        json!([5_000_000 - fuel])
    );
}

#[test]
fn a_trusted_script_that_writes_to_dev_stdout_spoils_no_frame() {
    let mut client = Client::start(&[]);
    client.open(json!({ "policy": "trusted" }));
    let source = "local out = io.open('/dev/stdout', 'w'); out:write('text'); return out:close()";
    assert_eq!(client.ask(1, eval(source)).results(), json!([true]));
}

#[test]
fn another_version_of_the_protocol_is_refused() {
    let ran = Scratch::new().run(&["worker", "--protocol", "2"]);
    assert_eq!(ran.fails(2, &["speaks protocol 1"]).stdout, "");
}
