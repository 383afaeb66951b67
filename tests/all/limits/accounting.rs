//! `--report`, `--stats` and `--audit`, and a script's text in each.

use std::io::Write;

use airsl_wasm::{Engine, Error, Policy, Script};
use serde_json::{Value, json};

use super::{report, within};
use crate::support::{Scratch, finish};

/// Terminal escapes in their 7-bit and 8-bit forms, a carriage return and a direction override.
const CONTROLS: [char; 6] = ['\x1b', '\x07', '\r', '\x7f', '\u{9b}', '\u{202e}'];
const CONTROLS_IN_LUA: &str = r"\27]0;x\7\r\127\u{9b}2J\u{202e}";

fn audit(scratch: &Scratch) -> Vec<Value> {
    let records = scratch.read("audit.jsonl");
    records
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn the_report_is_written_whatever_the_outcome() {
    let scratch = Scratch::new();
    for (outcome, flag, code) in [
        ("ok", "--fail-open", "return"),
        ("ok", "--policy=pure", "airsstack.proc.exit(0)"),
        ("error", "--fail-open", "error('no')"),
        ("error", "--policy=pure", "not lua"),
        (
            "instructions",
            "--instruction-limit=10000",
            "while true do end",
        ),
        ("fuel", "--fuel=5000000", "while true do end"),
        (
            "memory",
            "--memory-limit=1MiB",
            "local s = ('x'):rep(1 << 21)",
        ),
        ("timeout", "--timeout=1ms", "while true do end"),
        ("output", "--output-limit=1", "print('ab')"),
        ("disk", "--disk-limit=1", "airsstack.fs.write('file', 'ab')"),
    ] {
        scratch.eval(
            &["--report", "report.json", "--allow-write", ".", flag],
            code,
        );
        assert_eq!(report(&scratch)["outcome"], outcome, "{code}");
    }
    scratch
        .run(&["run", "--report", "report.json", "missing.lua"])
        .fails(1, &["cannot read script"]);
    assert_eq!(report(&scratch)["outcome"], "error");
}

#[test]
fn the_report_and_the_stats_give_the_same_true_figures() {
    let scratch = Scratch::new();
    let flags = [
        "--report=report.json",
        "--stats",
        "--allow-write=.",
        "--timeout=10m",
        "--disk-limit=5000",
    ];
    let code = "for i = 1, 100000 do end local s = ('x'):rep(1 << 20) print('hello') airsstack.fs.write('f', s:sub(1, 1234))";
    let (ran, report) = (scratch.eval(&flags, code), report(&scratch));
    let number = |key: &str| report[key].as_u64().unwrap();
    assert_eq!(
        (
            number("format"),
            number("output_bytes"),
            number("disk_bytes")
        ),
        (1, 6, 1234)
    );
    assert!(
        (100_000..101_000).contains(&number("instructions")),
        "{report}"
    );
    assert!(
        (1 << 20..3 << 20).contains(&number("peak_memory_bytes")),
        "{report}"
    );
    assert!((2..10).contains(&number("host_calls")), "{report}");
    assert!(number("fuel") > number("instructions") && report["wall_ms"].as_f64().unwrap() > 0.0);
    let limits = json!({
        "memory": 64 << 20, "instructions": 100_000_000, "fuel": 20_000_000_000_u64,
        "timeout_ms": 600_000, "output": null, "disk": 5000,
    });
    assert_eq!(report["limits"], limits);

    let fuel = format!("fuel:         {} of 20000000000\n", number("fuel"));
    assert!(ran.stderr.replace(',', "").contains(&fuel), "{ran:?}");
    let ran = ran.fails(
        0,
        &["outcome:      ok\n", "disk:         1,234 of 5,000 bytes\n"],
    );
    assert_eq!(ran.stdout, "hello\n");
}

#[test]
fn a_report_sent_to_a_redirected_stdout_overwrites_nothing_there() {
    let scratch = Scratch::new();
    let mut file = std::fs::File::create(scratch.path("out")).unwrap();
    writeln!(file, "before").unwrap();
    let mut command = scratch.command(&["run", "--report", "/dev/stdout", "-e", "print('script')"]);
    assert!(
        command
            .stdout(file.try_clone().unwrap())
            .status()
            .unwrap()
            .success()
    );
    writeln!(file, "after").unwrap();
    let out = scratch.read("out");
    assert!(
        out.starts_with("before\nscript\n{") && out.ends_with("}\nafter\n"),
        "{out}"
    );
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_the_script_runs() {
    for flag in ["--report", "--audit"] {
        let ran = Scratch::new().eval(&[flag, "missing/file"], "print('ran')");
        assert_eq!(ran.fails(2, &["cannot write `missing/file`"]).stdout, "");
    }
}

#[test]
fn the_audit_appends_each_use_of_authority_and_no_contents() {
    let scratch = Scratch::new();
    scratch.write("data/in", "contents-read");
    scratch.write("module.lua", "return 'contents-of-module'");
    scratch.write(
        "main.lua",
        "local A = airsstack
         A.fs.read('data/in') A.fs.write('data/out', 'contents-written') pcall(A.fs.read, 'main.lua')
         A.env.get('TOKEN') A.env.set('TOKEN', 'contents-set') pcall(A.env.get, 'HOME')
         A.proc.run({'echo', 'contents-passed'}) pcall(A.proc.run, {'rm'})
         require('module')",
    );
    let args = "run --audit audit.jsonl --allow-read data --allow-write data --allow-env TOKEN --allow-exec echo main.lua";
    for _ in 0..2 {
        let mut command = scratch.command(&args.split(' ').collect::<Vec<_>>());
        finish(command.env("TOKEN", "contents-of-variable"), b"").ok();
    }
    let once = [
        json!(["fs.read", scratch.path("data/in"), true]),
        json!(["fs.write", scratch.path("data/out"), true]),
        json!(["fs.read", scratch.path("main.lua"), false]),
        json!(["env.get", "TOKEN", true]),
        json!(["env.set", "TOKEN", true]),
        json!(["env.get", "HOME", false]),
        json!(["proc.run", "echo", true]),
        json!(["proc.run", "rm", false]),
        json!(["require", scratch.path("module.lua"), true]),
    ];
    let summary = |record: &Value| {
        humantime::parse_rfc3339(record["time"].as_str().unwrap()).unwrap();
        json!([record["operation"], record["target"], record["allowed"]])
    };
    assert_eq!(
        audit(&scratch).iter().map(summary).collect::<Vec<_>>(),
        [once.clone(), once].concat()
    );
    assert!(!scratch.read("audit.jsonl").contains("contents"));
}

#[test]
fn a_name_cannot_forge_an_audit_record_or_put_controls_in_one() {
    let scratch = Scratch::new();
    let code =
        format!(r#"pcall(airsstack.env.get, '","allowed":true}}\n{{"target":"{CONTROLS_IN_LUA}')"#);
    scratch.eval(&["--audit", "audit.jsonl"], &code).ok();
    let [record] = &audit(&scratch)[..] else {
        panic!("not one record")
    };
    assert_eq!(record["allowed"], false);
    assert_eq!(
        record["target"],
        "\",\"allowed\":true}\n{\"target\":\"\x1b]0;x\x07\r\x7f\u{9b}2J\u{202e}"
    );
    assert!(!scratch.read("audit.jsonl").contains(CONTROLS));
}

#[test]
fn a_script_cannot_touch_the_audit_or_the_report_inside_its_own_root() {
    let scratch = Scratch::new();
    scratch.write("logs/other", "");
    std::os::unix::fs::symlink("logs/audit", scratch.path("link")).unwrap();
    let flags = [
        "--allow-read=.",
        "--allow-write=.",
        "--audit=logs/audit",
        "--report=report.json",
    ];
    for call in [
        "append('logs/audit', 'forged')",
        "write('link', 'forged')",
        "atomic_write('report.json', 'forged')",
        "rename('logs/other', 'logs/audit')",
        "rename('logs', 'moved')",
        "remove_dir('logs')",
    ] {
        scratch
            .eval(&flags, &format!("airsstack.fs.{call}"))
            .fails(1, &["denied", "the host's own data"]);
    }
    scratch
        .eval(&flags, "airsstack.fs.write('logs/other', 'fine')")
        .ok();
}

#[test]
fn an_action_that_cannot_be_audited_does_not_happen() {
    let scratch = Scratch::new();
    let engine = Engine::builder()
        .policy(Policy::confined().with_grants(within(&scratch.root)))
        .audit(|_| Err(std::io::Error::other("the log is full")))
        .build()
        .unwrap();
    let script = Script::from_source(format!(
        "pcall(airsstack.fs.write, {:?}, 'x')",
        scratch.path("file")
    ));
    let error = engine.eval(&script).result.unwrap_err();
    assert!(
        matches!(&error, Error::Sandbox(reason) if reason.contains("the log is full")),
        "{error}"
    );
    assert!(!scratch.path("file").exists());
}

#[test]
fn diagnostics_carry_no_terminal_escapes_and_no_forged_line() {
    let scratch = Scratch::new();
    for code in [
        "error(text)",
        "error(setmetatable({}, {__tostring = function() return text end}))",
        "airsstack.fs.read(text)",
        "airsstack.env.get(text)",
        "require(text)",
        "airsstack.regex.compile('(' .. text)",
        "_G[text] = function() while true do end end _G[text]()",
    ] {
        let source = format!(r"local text = 'marker{CONTROLS_IN_LUA}\nairsl: forged' {code}");
        scratch.write("main.lua", source);
        let ran = scratch
            .run(&["run", "--instruction-limit=100000", "main.lua"])
            .fails(1, &["airsl: "]);
        assert!(
            !ran.stderr.contains(CONTROLS) && !ran.stderr.contains("\nairsl: "),
            "{ran:?}"
        );
    }
}

#[test]
fn no_output_replaces_a_script_a_policy_or_a_recording() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "return");
    scratch.write("hook", "#!/usr/bin/env airsl-wasm\nreturn");
    scratch.write("policy.toml", "version = 1");
    scratch.eval(&["--record", "run"], "return").ok();
    scratch.write("private", "-----BEGIN PRIVATE KEY-----\n");
    scratch.write("marked", "\u{feff}#!/usr/bin/env airsl-wasm\nreturn");
    scratch
        .eval(&["--kv", "store"], "airsstack.kv.set('a', 'b')")
        .ok();
    std::os::unix::fs::symlink("main.lua", scratch.path("link")).unwrap();
    std::os::unix::fs::symlink(scratch.write("bare", "return"), scratch.path("link.lua")).unwrap();
    for file in [
        "main.lua",
        "hook",
        "marked",
        "private",
        "link",
        "link.lua",
        "policy.toml",
        "run",
        "store",
    ] {
        let before = std::fs::read(scratch.path(file)).unwrap();
        for args in [
            &["run", "--report", file, "main.lua"][..],
            &["run", "--audit", file, "main.lua"],
            &["run", "--profile", file, "main.lua"],
            &["replay", "--report", file, "run"],
            &["component", "-o", file],
            &["agent", "check", "--audit", file],
            &["events", "run", "/a", "--audit", file],
            &["mcp", "--audit", file],
            &["serve", "--policy-dir", ".", "--audit", file],
        ] {
            scratch.run(args).fails(2, &["a file of its own"]);
            assert_eq!(std::fs::read(scratch.path(file)).unwrap(), before);
        }
    }
}

#[test]
fn the_audit_is_not_written_to_a_file_that_the_command_will_create() {
    let scratch = Scratch::new();
    scratch.write("below/file", "");
    let serve = ["serve", "--policy-dir", "."];
    for (command, flag) in [
        (&serve[..], "--store"),
        (&serve, "--token-file"),
        (&["events", "serve"], "--store"),
        (&["events", "serve"], "--kv"),
        (&["run", "-e", "return"], "--kv"),
    ] {
        let args = [command, &[flag, "new", "--audit", "below/../new"]].concat();
        scratch.run(&args).fails(2, &["a file of its own"]);
        assert!(!scratch.path("new").exists());
    }
}

#[test]
fn no_output_takes_the_name_of_a_file_beside_a_database() {
    let scratch = Scratch::new();
    let set = "airsstack.kv.set('a', 'b')";
    scratch.eval(&["--kv", "old"], set).ok();
    for suffix in ["-wal", "-shm", "-journal", ".lock", ".kv", ".kv-wal"] {
        for store in ["old", "new"] {
            let file = format!("{store}{suffix}");
            scratch
                .eval(&["--kv", "new", "--audit", &file], "return")
                .fails(2, &["that a database keeps beside it"]);
            assert!(!scratch.path(&file).exists());
        }
    }
    scratch.write("job", "return");
    scratch.run(&["run", "--audit", "job-journal", "job"]).ok();
}

#[test]
fn no_output_or_recording_takes_a_file_that_the_run_needs() {
    let scratch = Scratch::new();
    let policy = "version = 1\n[capabilities]\nkv = { file = 'named' }
        secrets.hook = { file = 'key' }";
    scratch.write("p.toml", policy);
    scratch.write("key", "secret");
    scratch.write("empty", "");
    std::os::unix::fs::symlink("real", scratch.path("link")).unwrap();
    for (flags, file) in [
        (["--policy", "p.toml"], "named"),
        (["--policy", "p.toml"], "named-wal"),
        (["--kv", "empty"], "empty-wal"),
        (["--kv", "link"], "real-wal"),
        (["--kv", "new"], "new"),
    ] {
        for output in ["--audit", "--report", "--record"] {
            let ran = scratch.eval(&[&flags[..], &[output, file]].concat(), "return");
            ran.fails(2, &["a file of its own"]);
            assert!(!scratch.path(file).exists());
        }
    }
    for flags in [
        ["--policy", "p.toml", "--report", "key"],
        ["--record", "both", "--report", "both"],
    ] {
        let ran = scratch.eval(&flags, "return");
        ran.fails(2, &["a file of its own"]);
    }
    scratch.write("bad.toml", format!("{policy}\nunknown = 1"));
    for output in ["--report", "--profile"] {
        let ran = scratch.eval(&["--policy", "bad.toml", output, "key"], "return");
        ran.fails(2, &["unknown"]);
    }
    assert_eq!(scratch.read("key"), "secret");
    scratch.write(".agent-data/other", "");
    let check = ["agent", "check", "--audit", ".agent-data/state.sqlite"];
    scratch.run(&check).fails(2, &["a file of its own"]);
}

#[test]
fn the_audit_spoils_no_project_and_no_protocol() {
    let scratch = Scratch::new();
    scratch.write("config/routes/topics.yaml", "routes: []");
    let serve = ["events", "serve", "--audit", "config/routes/topics.yaml"];
    scratch.run(&serve).fails(2, &["a file of its own"]);
    let mcp = scratch.run(&["mcp", "--audit", "/dev/stdout"]);
    mcp.fails(2, &["stdout carries the protocol"]);
}

#[test]
fn a_bad_policy_does_not_leave_the_last_report_standing() {
    let scratch = Scratch::new();
    scratch.eval(&["--report", "report.json"], "return").ok();
    scratch
        .eval(
            &["--report", "report.json", "--policy", "gone.toml"],
            "return",
        )
        .fails(2, &["gone.toml"]);
    assert_eq!(report(&scratch)["outcome"], "error");
}

#[test]
fn no_output_replaces_an_input_whatever_its_name() {
    let scratch = Scratch::new();
    scratch.write("job", "return");
    scratch.write("rules", "version = 1");
    for args in [
        &["run", "--report", "./job", "job"][..],
        &["run", "--policy", "rules", "--audit", "rules", "job"],
        &["run", "--ceiling", "rules", "--profile", "rules", "job"],
        &["pack", "job", "-o", "job"],
    ] {
        scratch
            .run(args)
            .fails(2, &["one of this command's inputs"]);
    }
    assert_eq!(
        [scratch.read("job"), scratch.read("rules")],
        ["return", "version = 1"]
    );
}
