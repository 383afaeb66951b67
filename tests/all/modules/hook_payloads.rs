use crate::support::{Ran, Scratch};

fn hook(payload: impl AsRef<[u8]>, code: &str) -> Ran {
    let code = format!("local json, p = airsstack.json, airsstack.hook.payload() {code}");
    Scratch::new().run_with_stdin(&["run", "-e", &code], payload)
}

#[test]
fn what_javascript_and_python_write_is_read() {
    let huge = format!("1{}", "0".repeat(400));
    let payload = format!(
        r#" {{"cut": "rm \ud83d", "\udc00": "\ud83d\ud83d\ude00\n", "n": [NaN, Infinity, -Infinity, {huge}],
            "rest": [{{}}, [], null, false, -0, 1.5, 9007199254740993, {{"a": 1, "a": [true]}}]}} "#
    );
    let code = r"print(p.cut, json.encode(p['\u{fffd}']), p.n[1] ~= p.n[1], p.n[2], p.n[3], p.n[4], json.encode(p.rest))";
    assert_eq!(
        hook(payload, code).ok(),
        "rm \u{fffd}\t\"\u{fffd}😀\\n\"\ttrue\tinf\t-inf\tinf\t[{},[],null,false,-0.0,1.5,9007199254740993,{\"a\":[true]}]\n"
    );
    assert_eq!(hook(b"[\"a\xff\"]", "print(p[1])").ok(), "a\u{fffd}\n");
}

#[test]
fn deep_nesting_does_not_hide_what_follows_it() {
    let (open, close) = (r#"[{"a":"#.repeat(50_000), "}]".repeat(50_000));
    let payload = format!(r#"{{"junk": {open}7{close}, "command": "rm"}}"#);
    let code =
        "local inner = p.junk for _ = 1, 50000 do inner = inner[1].a end print(inner, p.command)";
    assert_eq!(hook(payload, code).ok(), "7\trm\n");
}

#[test]
fn what_is_not_json_still_raises() {
    for payload in [
        "[1,]",
        "[,1]",
        "[1 2]",
        "[1}",
        "{1: 2}",
        r#"{"a" 1}"#,
        r#"["\x"]"#,
        "[01]",
        "[nan]",
        "[NaN",
        "{} x",
    ] {
        hook(format!("\n{payload}"), "").fails(1, &["hook.payload: invalid JSON", "line 2"]);
    }
}
