//! `policy learn`.

use airsl_wasm::Policy;
use serde_json::json;

use crate::support::{Scratch, finish};

fn learn(scratch: &Scratch, records: &[(&str, &str)]) -> Policy {
    let line = |(operation, target): &(&str, &str)| {
        format!(
            "{}\r\n\r\n",
            json!({ "operation": operation, "target": target, "allowed": true })
        )
    };
    scratch.write(
        "audit",
        format!("\u{feff}{}", String::from_iter(records.iter().map(line))),
    );
    Policy::load(scratch.write(
        "learnt.toml",
        scratch.run(&["policy", "learn", "audit"]).ok(),
    ))
    .unwrap()
}

#[test]
fn the_learnt_policy_allows_what_the_run_did_or_was_refused_and_no_more() {
    let scratch = Scratch::new();
    scratch.write("in/a", "a");
    scratch.write("in/other", "");
    scratch.write("tmp/keep", "");
    scratch.write(
        "s.lua",
        r#"local fs = airsstack.fs
           fs.mkdir("out/deep"); fs.atomic_write("out/deep/f", fs.read("in/a")); fs.atomic_write("single", "")
           fs.read(fs.tempfile())
           print(pcall(airsstack.env.get, "WANTED") and "granted", (pcall(airsstack.proc.run, { "true" })))"#,
    );
    let run = |flags: &[&str]| {
        finish(
            scratch
                .command(&[&["run"], flags, &["s.lua"]].concat())
                .env("TMPDIR", scratch.path("tmp")),
            b"",
        )
        .ok()
    };
    assert_eq!(
        run(&[
            "--allow-read=.",
            "--allow-write=.",
            "--audit=audit",
            "--report=report"
        ]),
        "false\tfalse\n"
    );
    let draft = scratch
        .run(&["policy", "learn", "audit", "--report", "report"])
        .ok();
    assert!(draft.contains("\"WANTED\", # was refused"), "{draft}");
    let policy = Policy::load(scratch.write("learnt.toml", draft)).unwrap();
    assert_eq!(
        policy
            .grants()
            .to_string()
            .replace(scratch.root.to_str().unwrap(), ""),
        "read /in/a; read /tmp; write /out/deep; write /single; write /tmp; env WANTED; exec true"
    );
    assert_eq!(
        (policy.limits().memory(), policy.limits().instructions()),
        (Some(1 << 20), Some(100_000))
    );
    std::fs::remove_dir_all(scratch.path("out/deep")).unwrap();
    assert_eq!(run(&["--policy", "learnt.toml"]), "granted\ttrue\n");
}

#[test]
fn many_siblings_become_their_directory_unless_it_is_shallow() {
    let paths =
        |directory: &str, count| Vec::from_iter((0..count).map(|n| format!("{directory}/{n}")));
    let all = [
        paths("/no/such/many", 9),
        paths("/no/such/few", 8),
        paths("/no/shallow", 9),
    ]
    .concat();
    let policy = learn(
        &Scratch::new(),
        &Vec::from_iter(all.iter().map(|path| ("fs.read", path.as_str()))),
    );
    let roots = Vec::from_iter(
        policy
            .grants()
            .read_roots()
            .map(|root| root.to_str().unwrap()),
    );
    assert_eq!(
        roots,
        [
            paths("/no/shallow", 9),
            paths("/no/such/few", 8),
            vec!["/no/such/many".into()]
        ]
        .concat()
    );
}

#[test]
fn requests_and_storage_are_learnt_but_modules_need_nothing() {
    let records = [
        ("http.request", "a.test:443"),
        ("kv.set", "key"),
        ("require", "/lib/a.lua"),
        ("host.call", "db.get"),
    ];
    assert_eq!(
        learn(&Scratch::new(), &records).grants().to_string(),
        "net a.test:443; kv default"
    );
}

#[test]
fn a_scripts_choice_of_names_stays_text_in_the_draft() {
    let name = "x\"]\nunrestricted = true # $HOME \\ \u{1b}\u{202e}";
    let records = [
        ("env.get", name),
        ("http.request", "*.test:443"),
        ("fs.write", "/a/../b"),
        (name, name),
        ("env.get", ""),
    ];
    let policy = learn(&Scratch::new(), &records);
    assert_eq!(policy.grants().to_string(), format!("env {name}"));
}

#[test]
fn a_line_that_is_no_record_is_refused_by_number() {
    let scratch = Scratch::new();
    scratch.write("audit", "\n{\"operation\":\"fs.read\"");
    scratch
        .run(&["policy", "learn", "audit"])
        .fails(2, &["audit:2: not an audit record"]);
    scratch.write("audit", "");
    scratch
        .run(&["policy", "learn", "audit", "--report", "audit"])
        .fails(2, &["cannot read report"]);
}

#[test]
fn a_refused_request_and_a_refused_store_are_learnt_from_a_real_audit() {
    let scratch = Scratch::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let script = format!(
        "pcall(airsstack.http.request, {{ url = 'http://{address}/', timeout = 1 }}); pcall(airsstack.kv.get, 'k')"
    );
    scratch.eval(&["--audit", "audit"], &script).ok();
    let draft = scratch.write(
        "learnt.toml",
        scratch.run(&["policy", "learn", "audit"]).ok(),
    );
    assert_eq!(
        Policy::load(draft).unwrap().grants().to_string(),
        format!("net {address}; kv default")
    );
}

#[test]
fn what_lua_reads_for_itself_is_not_drafted() {
    let scratch = Scratch::new();
    scratch
        .eval(
            &["--policy", "trusted", "--audit", "audit"],
            "os.getenv('LANG')",
        )
        .ok();
    let draft = scratch.run(&["policy", "learn", "audit"]).ok();
    let policy = Policy::load(scratch.write("learnt.toml", draft)).unwrap();
    assert_eq!(Vec::from_iter(policy.grants().variables()), ["LANG"]);
}
