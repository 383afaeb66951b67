//! Each folder of `tests/released` holds what one release stored, and lists what it offered.
//! All of it must keep working. Never edit those files: a new release adds a folder.

use crate::support::{Scratch, cases};

/// A copy of each release's folder, since opening a store may migrate it.
fn releases() -> Vec<Scratch> {
    let folders = cases("tests/released");
    assert!(!folders.is_empty());
    let copy = |folder| {
        let scratch = Scratch::new();
        scratch.copy_from(folder);
        scratch
    };
    folders.iter().map(AsRef::as_ref).map(copy).collect()
}

#[track_caller]
fn assert_a_line_holds(output: &str, fragments: &[&str]) {
    let holds_all = |line: &str| fragments.iter().all(|fragment| line.contains(fragment));
    assert!(output.lines().any(holds_all), "{fragments:?} in {output}");
}

#[test]
fn a_key_value_store_keeps_its_values_and_takes_more() {
    let code = r"local kv = airsstack.kv
        print(kv.get 'text', kv.get 'bytes' == '\0\255\1', kv.increment 'count', #kv.list 'row/', kv.get 'row/012')";
    for release in releases() {
        let printed = release.eval(&["--kv", "kv.db"], code).ok();
        assert_eq!(printed, "é tea\ttrue\t42\t100\t144\n");
    }
}

#[test]
fn a_recording_replays_with_the_same_output() {
    for release in releases() {
        assert_eq!(
            release.run(&["replay", "run.rec"]).ok(),
            release.read("run.out")
        );
    }
}

#[test]
fn an_event_store_keeps_its_history_and_delivers_what_was_waiting() {
    for release in releases() {
        let events = |args: &[&str]| {
            let place = ["--project", "orders", "--store", "events.db"];
            release.run(&[&["events"], args, &place].concat()).ok()
        };
        assert_a_line_holds(&events(&["inspect"]), &["lost /nowhere"]);
        assert_a_line_holds(&events(&["logs", "handled"]), &["card service"]);
        events(&["serve", "--until-idle"]);
        assert_a_line_holds(&events(&["logs", "waiting"]), &["inventory", "handled"]);
        events(&["emit", "/orders/created", "--delay", "1h"]);
        events(&["serve", "--until-idle", "--max-events", "0"]);
        let shown = events(&["inspect"]);
        assert_a_line_holds(&shown, &["lost /nowhere"]);
        assert_a_line_holds(&shown, &["waiting for @delayed: 1"]);
    }
}

#[test]
fn an_agent_keeps_its_state_and_its_conversation() {
    for release in releases() {
        let tool = ["agent", "tool", "notes", "show", "--workspace", "workspace"];
        let shown = release.run_with_stdin(&tool, "{}").ok();
        assert_eq!(shown.trim_end(), "buy tea|Remember the tea|||Noted.");
    }
}

#[test]
fn an_agents_conversation_is_listed_and_printed_whole() {
    for release in releases() {
        let agent = |args: &[&str]| {
            release
                .run(&[&["agent"], args, &["--workspace", "workspace"]].concat())
                .ok()
        };
        assert_a_line_holds(&agent(&["runs"]), &["notes", "Remember the tea"]);
        let transcript = agent(&["transcript", "cli"]);
        let said = Vec::from_iter(
            transcript
                .lines()
                .map(|line| line.split_once(' ').unwrap().1),
        );
        let call = r#"call: keep {"text":"buy tea"}"#;
        assert_eq!(
            said,
            [
                "user: Remember the tea",
                call,
                "result: kept",
                "assistant: Noted."
            ]
        );
    }
}

#[test]
fn a_directory_of_policies_passes_review() {
    for release in releases() {
        let root = format!("--var=ROOT={}", release.path("root").display());
        release.run(&["policy", "check", "tenants", &root]).ok();
    }
}

#[test]
fn every_command_and_flag_is_still_offered() {
    for release in releases() {
        for line in release.read("flags.txt").lines() {
            let (command, flags) = line.split_once(':').unwrap();
            let args: Vec<_> = command.split_whitespace().chain(["--help"]).collect();
            let help = release.run(&args).ok();
            let words: Vec<_> = help
                .split(|c: char| !c.is_ascii_lowercase() && c != '-')
                .collect();
            for flag in flags.split_whitespace() {
                assert!(words.contains(&flag), "`{command}` has lost {flag}");
            }
        }
    }
}

#[test]
fn every_lua_function_is_still_there() {
    for release in releases() {
        let check = |name| format!("assert(airsstack.{name} ~= nil, '{name} is gone')\n");
        let code: String = release.read("functions.txt").lines().map(check).collect();
        release.eval(&[], &code).ok();
    }
}
