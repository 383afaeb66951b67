//! What policies give to handlers, and the capabilities that extensions provide.

use airsl_wasm::events::{Event, ToolReply};
use serde_json::{Value, json};

use super::rig::{Rig, finished};
use crate::support::http_server::Server;
use crate::support::repository;
use crate::support::scripts::audited;

const COUNTER: &str =
    "function on_event() return { note = tostring(airsstack.kv.increment 'n') } end";
const WITH_POLICY: &str = "enabled: true\npermissions: {}\npolicy: own.toml";

fn handler(expression: &str) -> String {
    format!("function on_event(event, ctx) return {{ note = tostring({expression}) }} end")
}

/// Each run's note, or else its error's message.
fn outcomes(rig: &Rig, flags: &[&str]) -> Vec<String> {
    let report = rig.json(&[&["run", "/a"], flags].concat());
    let outcome = |run: &Value| {
        run["output"]
            .as_str()
            .or(run["error"]["message"].as_str())
            .unwrap()
            .to_owned()
    };
    let runs = report["runs"]
        .as_array()
        .unwrap_or_else(|| panic!("{report}"));
    runs.iter().map(outcome).collect()
}

#[track_caller]
fn assert_holds(text: &str, words: &str) {
    assert!(text.contains(words), "{text}");
}

#[test]
fn each_agent_counts_in_a_namespace_of_its_own() {
    let rig = Rig::sqlite();
    rig.agent("a", COUNTER)
        .agent("b", COUNTER)
        .route_all_to("a, a, b");
    assert_holds(&outcomes(&rig, &[])[0], "--kv");
    assert_eq!(outcomes(&rig, &["--kv", "kv.db"]), ["1", "2", "1"]);
    assert_eq!(outcomes(&rig, &["--kv", "kv.db"]), ["3", "4", "2"]);
    let outside = rig
        .files
        .eval(&["--kv", "kv.db"], "print(airsstack.kv.get 'n')");
    assert_eq!(outside.ok(), "nil\n");
}

#[test]
fn what_a_handler_reaches_is_audited() {
    let rig = Rig::sqlite();
    rig.agent("a", COUNTER).route_all_to("a");
    let flags = ["--kv", "kv.db", "--audit", "audit.jsonl"];
    assert_eq!(outcomes(&rig, &flags), ["1"]);
    assert_eq!(audited(&rig.files), ["kv.increment n true"]);
}

#[test]
fn no_preset_changes_a_handlers_lua() {
    let rig = Rig::sqlite();
    let absent = "io or os or debug or package or lfs or cjson or airsstack.host or airsstack.tools or airsstack.ctx";
    let script = handler(&format!("({absent}) or airsstack.json.decode('[7]')[1]"));
    rig.agent("a", &script).route_all_to("a");
    for preset in ["sealed", "pure", "standard", "trusted"] {
        assert_eq!(outcomes(&rig, &["--policy", preset]), ["7"], "{preset}");
    }
}

#[test]
fn an_agents_policy_narrows_the_workers_and_cannot_widen_it() {
    let (rig, server) = (Rig::sqlite(), Server::start());
    let fetch = handler(&format!(
        "airsstack.http.request({{ url = '{}' }}).status > 0",
        server.url("/")
    ));
    rig.agent("wide", &fetch)
        .agent_with("narrow", &fetch, WITH_POLICY)
        .agent_with("counter", COUNTER, WITH_POLICY)
        .route_all_to("wide, narrow, counter");
    rig.files
        .write("config/agents/narrow/own.toml", "version = 1");
    let with_kv = "version = 1\n[capabilities]\nkv = { quota = '1MiB' }";
    rig.files.write("config/agents/counter/own.toml", with_kv);
    let flags = [
        "--allow-net",
        &server.address,
        "--kv",
        "kv.db",
        "--memory-limit",
        "8MiB",
    ];
    let ran = outcomes(&rig, &flags);
    assert_eq!((&*ran[0], &*ran[2], server.seen().len()), ("true", "1", 1));
    assert_holds(&ran[1], "denied");

    rig.agent_with("narrow", &handler("#('x'):rep(9 << 20)"), WITH_POLICY);
    assert_holds(&outcomes(&rig, &flags)[1], "memory");
    rig.events(&["run", "/a"])
        .fails(1, &["counter/agent.yaml: policy", "exceeds", "`--kv`"]);
    let wider = "version = 1\n[capabilities]\nenv.read = ['HOME']";
    rig.files.write("config/agents/narrow/own.toml", wider);
    rig.events(&[&["run", "/a"], &flags[..]].concat())
        .fails(1, &["narrow/agent.yaml", "env.read = HOME"]);
    let fewer_tools = "version = 1\n[capabilities]\ntools.call = ['s.one']";
    rig.files
        .write("config/agents/narrow/own.toml", fewer_tools);
    rig.events(&[&["run", "/a", "--allow-tool", "s.*"], &flags[..]].concat())
        .fails(1, &["narrow/agent.yaml", "permissions.tools"]);
}

#[test]
fn no_grant_lets_a_handler_change_the_store_or_the_project() {
    let rig = Rig::sqlite();
    rig.agent("a", &handler("airsstack.fs.write(event.payload, 'x')"))
        .route_all_to("a");
    let write = |path| outcomes(&rig, &["--allow-write", ".", "--payload", path]).remove(0);
    for path in [
        "events.db",
        "events.db-wal",
        "config/eva.yaml",
        "config/routes/topics.yaml",
        "config/agents/a/main.lua",
        "config/agents/agent.yaml",
    ] {
        assert_holds(&write(path), "the host's own data");
    }
    write("notes.txt");
    assert_eq!(rig.files.read("notes.txt"), "x");

    rig.files.write("config/agents/a/rates.txt", "12");
    rig.agent(
        "a",
        &handler("airsstack.fs.read 'config/agents/a/rates.txt'"),
    );
    assert_eq!(outcomes(&rig, &["--allow-read", "."]), ["12"]);
}

#[test]
fn a_shadow_load_uses_no_grant_and_the_new_script_has_them_all() {
    let rig = Rig::sqlite();
    let _worker = rig
        .agent("a", "")
        .route_all_to("a")
        .worker(&["--kv", "kv.db"]);
    let probed = rig.agent("a", COUNTER).reload("a", &[]);
    assert_eq!(
        probed["note"],
        "the probe ended at the script's first use of a grant"
    );
    assert_eq!(
        rig.agent("a", &handler("nothing.x")).reload("a", &[])["status"],
        "rejected"
    );
    let store = rig.store();
    store.publish(&Event::new("/a").with_id("e")).unwrap();
    assert_eq!(finished(&store, "e").runs[0].output.as_deref(), Some("1"));
}

fn with_extension(rig: &Rig, asks: &str, tools: &str) {
    let files = &rig.files;
    files.write(
        "config/eva.yaml",
        "extensions: [{path: cards, provides: [cards.charge]}]",
    );
    let head = "[extension]\nname = 'cards'\nversion = '1'\nentry = 'main.lua'\napi = 1";
    files.write(
        "cards/extension.toml",
        format!("{head}\n[capabilities]\n{asks}"),
    );
    files.write(
        "cards/main.lua",
        "airsstack.ext.on('charge', function(order)
           if order == 'spin' then while true do end end
           if order == 'fail' then error('declined', 0) end
           return { order, airsstack.kv.increment 'n', airsstack.capability.request().request_id }
         end)",
    );
    let script = "function on_event(e, ctx)
        local reply = ctx.tools.call('cards.charge', e.payload)
        return { note = reply.status .. ' ' .. (reply.output or reply.error) } end";
    rig.agent_with(
        "a",
        script,
        &format!("enabled: true\npolicy: pure\npermissions: {{tools: [{tools}]}}"),
    );
    rig.route_all_to("a");
}

#[test]
fn an_extension_provides_a_capability_with_grants_that_its_caller_lacks() {
    let rig = Rig::sqlite();
    with_extension(
        &rig,
        "kv = true\n[limits]\ninstructions = 100000",
        "cards.charge",
    );
    let call = |payload| {
        outcomes(
            &rig,
            &["--kv", "kv.db", "--request-id", "r", "--payload", payload],
        )
        .remove(0)
    };
    rig.events(&["validate"]).ok();
    assert_eq!(
        call("A-1"),
        r#"completed ["A-1",1,"r:lua-tool:1:cards.charge"]"#
    );
    assert_eq!(call("fail"), "failed declined");
    assert_holds(&call("spin"), "timeout ");
    rig.events(&["run", "/a"]).fails(
        1,
        &["eva.yaml: extensions[0]", "no key-value store is granted"],
    );
    with_extension(&rig, "kv = true", "");
    assert_holds(&call("A-1"), "add it to permissions.tools");
    rig.files.write("cards/main.lua", "(");
    rig.events(&["validate"])
        .fails(1, &["extensions[0]", "main.lua:1:"]);
}

#[test]
fn an_embedders_capability_replaces_an_extensions() {
    let rig = Rig::sqlite();
    with_extension(&rig, "", "cards.charge");
    let bus = rig
        .builder()
        .capability("cards.charge", |_| Ok(ToolReply::Completed("ours".into())));
    let report = bus.build().unwrap().run(Event::new("/a")).unwrap();
    assert_eq!(json!(report.runs[0].output), "completed ours");
}

#[test]
fn a_policy_that_names_nothing_leaves_its_agent_no_grants() {
    let rig = Rig::sqlite();
    let script = handler("(pcall(airsstack.fs.read, 'config/routes/topics.yaml'))");
    rig.agent("plain", &script).route_all_to("plain, a");
    for form in [
        "{level: strict}",
        "strict",
        "missing.toml",
        "[a]",
        "3",
        "''",
    ] {
        let settings = format!("enabled: true\npermissions: {{}}\npolicy: {form}");
        rig.agent_with("a", &script, &settings);
        for flags in [["--allow-read", "."], ["--policy", "trusted"]] {
            assert_eq!(outcomes(&rig, &flags), ["true", "false"], "{form}");
        }
    }
    rig.events(&["validate"])
        .fails(0, &["a/agent.yaml: policy", "the agent gets no grants"]);
}

#[test]
fn a_probe_excuses_only_a_kind_of_grant_that_the_agent_holds() {
    let rig = Rig::sqlite();
    let flags = ["--kv", "kv.db", "--allow-env", "LANG"];
    let _worker = rig.agent("a", "").route_all_to("a").worker(&flags);
    for (call, status) in [
        ("airsstack.kv.get 'n'", "healthy"),
        ("airsstack.env.get 'LANG'", "healthy"),
        ("airsstack.fs.read 'notes.txt'", "rejected"),
        ("airsstack.fs.write('notes.txt', '')", "rejected"),
    ] {
        let probed = rig.agent("a", &handler(call)).reload("a", &[]);
        assert_eq!(probed["status"], status, "{call}: {probed}");
    }
}

#[test]
fn a_capability_with_no_handler_fails_and_one_that_returns_nothing_does_not() {
    let rig = Rig::sqlite();
    with_extension(&rig, "", "cards.charge");
    for flags in [&[][..], &["--instruction-limit", "none"]] {
        rig.files.write("cards/main.lua", "local unused = 1");
        assert_holds(
            &outcomes(&rig, flags)[0],
            "failed the extension `cards` has no handler for `charge`",
        );
        rig.files.write(
            "cards/main.lua",
            "airsstack.ext.on('charge', function() end)",
        );
        assert_eq!(outcomes(&rig, flags), ["completed null"]);
    }
}

#[test]
fn the_reminders_agent_lacks_the_grant_of_its_extension() {
    let rig = Rig::sqlite();
    rig.files.copy_from(&repository("examples/reminders"));
    rig.files.write("config/agents/dunning/main.lua", COUNTER);
    let report = rig.json(&["run", "/invoices/due", "--kv", "kv.db"]);
    assert_holds(
        &report["runs"][0]["error"].to_string(),
        "no key-value store is granted",
    );
}
