use std::io::Read;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Client, eval};
use crate::support::BINARY;

/// Starts a program from a call that is still under way, and another from one that has ended.
fn start_children(client: &mut Client) -> [String; 2] {
    let start = "pipe = io.popen('echo $$; exec sleep 600'); local id = pipe:read()";
    client.open(json!({ "policy": "trusted", "output": true }));
    client.open(json!({ "policy": "trusted", "handle": 2 }));
    let source = format!("{start}; return id");
    let idle = client.ask(1, json!({ "type": "eval", "handle": 2, "source": source }));
    let busy = client.ask(2, eval(&format!("{start}; print(id); pipe:read()")));
    let children = [
        idle.results()[0].as_str().unwrap().to_owned(),
        str::from_utf8(&busy.bytes).unwrap().trim().to_owned(),
    ];
    assert!(children.iter().all(|child| is_running(child)));
    children
}

fn is_running(process: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
}

fn assert_all_ends(client: &mut Client, children: [String; 2]) {
    client.output.read_to_end(&mut Vec::new()).unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while children.iter().any(|child| is_running(child)) {
        assert!(
            Instant::now() < deadline,
            "{children:?} outlived the worker"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn it_ends_with_its_children_when_its_input_does() {
    let mut client = Client::start(&[]);
    let children = start_children(&mut client);
    client.input = None;
    assert_all_ends(&mut client, children);
    assert!(client.process.wait().unwrap().success());
}

#[test]
fn it_ends_with_its_children_when_it_is_told_to() {
    let mut client = Client::start(&[]);
    let children = start_children(&mut client);
    kill_process(Pid::from_child(&client.process), Signal::TERM).unwrap();
    assert_all_ends(&mut client, children);
}

#[test]
fn it_ends_when_its_parent_is_killed_although_its_input_stays_open() {
    let mut client = Client::of(Command::new("sh").args(["-c", r#""$0" worker; exit"#, BINARY]));
    let children = start_children(&mut client);
    client.process.kill().unwrap();
    assert_all_ends(&mut client, children);
}
