//! `ext serve`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{COUNTER, write_extension};
use crate::support::Scratch;

const SERVE: [&str; 5] = ["ext", "serve", "e", "--event", "tick"];
const TICK: &str = "{\"event\":\"tick\"}\n";
const SPIN: &str = "{\"event\":\"tick\",\"payload\":{\"spin\":true}}\n";

fn answers(scratch: &Scratch, flags: &[&str], input: impl AsRef<[u8]>) -> Vec<Value> {
    let printed = scratch
        .run_with_stdin(&[&SERVE, flags].concat(), input)
        .ok();
    printed
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Each answer's result, or else its outcome.
fn summary(answers: &[Value]) -> Value {
    let one = |answer: &Value| {
        assert_ne!(
            answer.get("result").is_some(),
            answer["error"].is_string(),
            "{answer}"
        );
        answer
            .get("result")
            .unwrap_or(&answer["usage"]["outcome"])
            .clone()
    };
    answers.iter().map(one).collect()
}

#[test]
fn serve_carries_on_after_a_breach_in_either_lifetime() {
    let scratch = Scratch::new();
    write_extension(&scratch, "e", "[limits]\ninstructions = 100_000", COUNTER);
    let input = [TICK, TICK, SPIN, TICK].concat();
    assert_eq!(
        summary(&answers(&scratch, &[], &input)),
        json!([1, 2, "instructions", 1])
    );
    assert_eq!(
        summary(&answers(&scratch, &["--isolated"], &input)),
        json!([1, 1, "instructions", 1])
    );
}

#[test]
fn each_bad_line_gets_one_error_and_costs_no_state() {
    let scratch = Scratch::new();
    write_extension(&scratch, "e", "", COUNTER);
    let (deep, long) = ("[".repeat(100_000), "x".repeat((64 << 20) + 100));
    let bad: [(&[u8], &str); 9] = [
        (b"{", "not JSON"),
        (b"\"\xff\"", "not JSON"),
        (deep.as_bytes(), "recursion limit"),
        (long.as_bytes(), "larger than 64 MiB"),
        (b"[\"tick\"]", "not an object"),
        (b"{}", "missing field `event`"),
        (
            br#"{"event":"tick","paylaod":1}"#,
            "unknown field `paylaod`",
        ),
        (br#"{"event":"tick","refill":1}"#, "--fuel-account"),
        (br#"{"event":"other"}"#, "not one this host dispatches"),
    ];
    let mut input = format!("\u{feff}{}\r\n\r\n", TICK.trim()).into_bytes();
    bad.iter()
        .for_each(|(line, _)| input.extend([line, &b"\n"[..]].concat()));
    input.extend(TICK.trim().as_bytes());
    let answers = answers(&scratch, &[], input);
    assert_eq!(
        (answers.len(), &answers[0]["result"], &answers[10]["result"]),
        (11, &json!(1), &json!(2))
    );
    for (answer, (_, fragment)) in answers[1..].iter().zip(bad) {
        assert!(
            answer["error"].as_str().unwrap().contains(fragment),
            "{answer}"
        );
        assert_eq!(answer["usage"]["fuel"], 0);
    }
}

#[test]
fn a_script_can_neither_write_to_the_protocol_nor_read_it() {
    let scratch = Scratch::new();
    let entry = r#"print("loading")
        airsstack.ext.on("tick", function()
          print('{"result":"forged"}')
          return airsstack.stdio.read() .. "\n\u{2028}\u{85}"
        end)"#;
    write_extension(&scratch, "e", "", entry);
    let ran = scratch.run_with_stdin(&SERVE, TICK.repeat(2));
    assert_eq!(
        ran.stderr,
        "loading\n{\"result\":\"forged\"}\n{\"result\":\"forged\"}\n"
    );
    let lines = Vec::from_iter(
        ran.stdout
            .lines()
            .map(|line| line.split_once(",\"usage\"").unwrap().0),
    );
    assert_eq!(lines, [r#"{"result":"\n\u2028\u0085""#; 2]);
}

#[test]
fn an_empty_account_stops_calls_until_it_is_refilled() {
    let scratch = Scratch::new();
    write_extension(&scratch, "e", "", COUNTER);
    let input = [SPIN, TICK, "{\"event\":\"tick\",\"refill\":9000000}\n"].concat();
    let answers = answers(&scratch, &["--fuel-account", "20_000_000"], input);
    assert_eq!(summary(&answers), json!(["fuel", "fuel", 1]));
    let number = |value: &Value| value.as_u64().unwrap();
    assert_eq!(
        number(&answers[2]["balance"]),
        number(&answers[1]["balance"]) + 9_000_000 - number(&answers[2]["usage"]["fuel"])
    );
}

#[test]
fn each_answer_arrives_with_its_id_before_the_next_request_is_sent() {
    let scratch = Scratch::new();
    write_extension(&scratch, "e", "", COUNTER);
    let mut server = scratch
        .command(&SERVE)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut requests, mut lines) = (
        server.stdin.take().unwrap(),
        BufReader::new(server.stdout.take().unwrap()).lines(),
    );
    for count in 1..=2 {
        writeln!(requests, "{}", json!({ "id": [count], "event": "tick" })).unwrap();
        let answer: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        assert_eq!(
            (&answer["id"], &answer["result"]),
            (&json!([count]), &json!(count))
        );
    }
    drop(requests);
    assert!(server.wait().unwrap().success());
}

#[test]
fn an_extension_that_does_not_load_serves_nothing() {
    let scratch = Scratch::new();
    write_extension(&scratch, "e", "", "error('broken')");
    let ran = scratch
        .run_with_stdin(&SERVE, TICK)
        .fails(1, &["airsl ext serve: ", "broken"]);
    assert_eq!(ran.stdout, "");
}
