//! Names, and the project's files.

use std::os::unix::fs::symlink;

use airsl_wasm::events::{ErrorKind, Event, Pattern, Project};

use super::rig::{BROKEN, Rig, TRIVIAL};

const AGENT: &str = "config/agents/a/agent.yaml";
const ROUTES: &str = "config/routes/topics.yaml";

#[test]
fn patterns_match_by_segment() {
    let topics = ["/a", "/a/b", "/a/b/c", "/A", "/ab"];
    for (pattern, expected) in [
        ("/a", &["/a"][..]),
        ("/a/*", &["/a/b"]),
        ("/a/**", &["/a", "/a/b", "/a/b/c"]),
        ("/*/b/*", &["/a/b/c"]),
        ("/**", &topics),
    ] {
        let pattern: Pattern = pattern.parse().unwrap();
        let matched: Vec<_> = topics
            .into_iter()
            .filter(|topic| pattern.matches(topic))
            .collect();
        assert_eq!(matched, expected);
    }
}

#[test]
fn malformed_names_are_refused() {
    for text in [
        "", "a", "/", "/a/", "//a", "/a b", "/a*", "/**/a", "/**/**", "/***",
    ] {
        assert!(text.parse::<Pattern>().is_err(), "{text}");
        assert!(Event::new(text).validate().is_err(), "{text}");
    }
    assert!(Event::new("/a/*").validate().is_err());
    for id in ["", "a b", "é", "a/b", &"x".repeat(129)] {
        assert!(Event::new("/a").with_id(id).validate().is_err(), "{id}");
    }
    Event::new("/é/a.b").with_id("aZ0._-:").validate().unwrap();
}

#[test]
fn a_bad_file_is_named_with_its_field() {
    use ErrorKind::{InvalidArgument, NotFound};
    for (file, old, new, kind, field) in [
        (AGENT, "id: a", "id: a b", InvalidArgument, "id"),
        (
            AGENT,
            "enabled: true",
            "enabled: maybe",
            InvalidArgument,
            "enabled",
        ),
        (AGENT, "enabled: true", "", InvalidArgument, "enabled"),
        (AGENT, "permissions: {}", "", InvalidArgument, "permissions"),
        (
            AGENT,
            "subscriptions: []",
            "",
            InvalidArgument,
            "subscriptions",
        ),
        (
            AGENT,
            "{}",
            "{}\nid: b",
            InvalidArgument,
            "duplicate mapping key `id` is not allowed",
        ),
        (
            AGENT,
            "{}",
            "{}\n---\nid: b",
            InvalidArgument,
            "only single YAML document",
        ),
        (
            AGENT,
            "{}",
            "{emit: 5}\n---",
            InvalidArgument,
            "permissions.emit",
        ),
        (AGENT, "main.lua", "gone.lua", NotFound, "script"),
        (AGENT, "[]", "[/a, a*]", InvalidArgument, "subscriptions[1]"),
        (
            AGENT,
            "{}",
            "{emit: [x]}",
            InvalidArgument,
            "permissions.emit[0]",
        ),
        (
            AGENT,
            "{}",
            "{adapters: {capabilities: [a..b]}}",
            InvalidArgument,
            "adapters.capabilities[0]",
        ),
        (AGENT, "{}", "{}\nparent: b", NotFound, "parent"),
        (AGENT, "{}", "{}\nchildren: [b]", NotFound, "children[0]"),
        (
            AGENT,
            "{}",
            "{}\ninbox: {capacity: 0}",
            InvalidArgument,
            "inbox.capacity",
        ),
        (
            AGENT,
            "{}",
            "{}\ninbox: {overflow: drop}",
            InvalidArgument,
            "inbox.overflow",
        ),
        (
            AGENT,
            "{}",
            "{}\ntimeout: {event_ms: -1}",
            InvalidArgument,
            "timeout.event_ms",
        ),
        (ROUTES, "/**", "/**/a", InvalidArgument, "routes[0].pattern"),
        (
            ROUTES,
            "fanout",
            "random",
            InvalidArgument,
            "routes[0].delivery",
        ),
        (ROUTES, "[a]", "[]", InvalidArgument, "routes[0].agents"),
        (ROUTES, "[a]", "[a, b]", NotFound, "routes[0].agents[1]"),
        (
            ROUTES,
            "[a]",
            "[a]\n    weight: 2",
            InvalidArgument,
            "weight",
        ),
        (
            ROUTES,
            "routes:",
            "extra: 1\nroutes:",
            InvalidArgument,
            "extra",
        ),
    ] {
        let rig = Rig::sqlite();
        rig.agent("a", TRIVIAL).route_all_to("a");
        rig.files
            .write(file, rig.files.read(file).replace(old, new));
        let error = Project::load(&rig.files.root).expect_err(new);
        assert_eq!(error.kind, kind, "{error}");
        assert!(
            error.context["file"].ends_with(file) && error.message.contains(field),
            "{error}"
        );
    }
}

#[test]
fn two_agents_with_one_id_conflict() {
    let rig = Rig::sqlite();
    rig.agent("a", TRIVIAL)
        .agent("b", TRIVIAL)
        .route_all_to("a");
    rig.files
        .write("config/agents/b/agent.yaml", rig.files.read(AGENT));
    let error = Project::load(&rig.files.root).unwrap_err();
    assert_eq!(
        (error.kind, error.context["field"].as_str()),
        (ErrorKind::Conflict, "id")
    );
    assert!(error.message.contains(AGENT), "{error}");
}

#[test]
fn files_saved_on_windows_with_unknown_keys_and_other_paths_load() {
    let rig = Rig::sqlite();
    let save = |name: &str, text: &str| {
        rig.files.write(
            name,
            format!("\u{feff}# é\n\n{text}\n").replace('\n', "\r\n"),
        )
    };
    save(
        "config/eva.yaml",
        "runtime: {env: dev}\nconfig:\n  agent_dir: team\n  route_file: r.yaml\n  other: x",
    );
    save(
        "r.yaml",
        "routes:\n  - {pattern: /a, delivery: compete, agents: [7]}",
    );
    save("team/deep/er/main.lua", "");
    save(
        "team/deep/er/agent.yaml",
        "id: 7\nenabled: true\nscript: main.lua\nscript_version: 1.0\nparent: null\nchildren:\nsubscriptions:\n  - /a\n\
         state: {1: x}\nroutes: {/a: [b]}\ninbox:\n  capacity: 8\n  overflow: dead_letter\n\
         permissions:\n  tools: [invoke_agent]\n  adapters:\n    providers: [cli-1]\n  other: true",
    );
    assert_eq!(
        Project::load(&rig.files.root)
            .unwrap()
            .route(&Event::new("/a")),
        ["7"]
    );
}

fn agent_ids(rig: &Rig) -> Vec<String> {
    let project = Project::load(&rig.files.root).unwrap();
    project.agent_ids().map(Into::into).collect()
}

#[test]
fn empty_keys_infinities_and_a_closing_marker_are_valid_yaml() {
    let rig = Rig::sqlite();
    rig.agent("a", TRIVIAL).route_all_to("a");
    rig.files.write(
        AGENT,
        "---\nid: a\nenabled: true\nscript: main.lua\nsubscriptions:\npermissions:\nconstraints: {cost: .inf, odd: .nan}\n---\n",
    );
    rig.files
        .write(ROUTES, rig.files.read(ROUTES) + "---\n# the end\n");
    for main in ["", "---\n", "budget: -.inf\n---\n"] {
        rig.files.write("config/eva.yaml", main);
        assert_eq!(agent_ids(&rig), ["a"]);
    }
}

#[test]
fn links_that_lead_nowhere_or_to_the_same_agent_are_passed_over() {
    let rig = Rig::sqlite();
    rig.agent("a", TRIVIAL).route_all_to("a");
    let link = |name: &str, target: &str| {
        symlink(target, rig.files.path("config/agents").join(name)).unwrap();
    };
    link("a/.#main.lua", "gone");
    link("a/itself", "itself");
    link("a/up", "..");
    link("current", "a");
    assert_eq!(agent_ids(&rig), ["a"]);

    link("agent.yaml", "gone");
    let error = Project::load(&rig.files.root).unwrap_err();
    assert_eq!(error.kind, ErrorKind::NotFound);
    assert!(
        error.context["file"].ends_with("agents/agent.yaml"),
        "{error}"
    );
}

#[test]
fn an_agent_in_a_kubernetes_volume_is_found_once() {
    let rig = Rig::sqlite();
    rig.agent("a", TRIVIAL).route_all_to("a");
    let volume = rig.files.path("config/agents/a");
    std::fs::create_dir(volume.join("..2030_01_07")).unwrap();
    symlink("..2030_01_07", volume.join("..data")).unwrap();
    for name in ["agent.yaml", "main.lua"] {
        std::fs::rename(volume.join(name), volume.join("..data").join(name)).unwrap();
        symlink(format!("..data/{name}"), volume.join(name)).unwrap();
    }
    assert_eq!(agent_ids(&rig), ["a"]);
}

#[test]
fn validate_compiles_the_scripts_and_runs_none() {
    let rig = Rig::sqlite();
    rig.agent("a", "\u{feff}error('ran')\r\n").route_all_to("a");
    rig.agent_with("off", "(", "enabled: false\npermissions: {}");
    rig.events(&["validate"]).ok();
    rig.agent("a", "\nfunction on_event(");
    rig.events(&["validate"])
        .fails(1, &["a/agent.yaml: script", "main.lua:2:"]);
    assert_eq!(
        rig.json(&["validate"])["error"]["provider_code"],
        "lua_syntax_error"
    );
    rig.agent("a", "require 'x'");
    rig.events(&["validate"])
        .fails(1, &["may not use `require`"]);
    rig.agent_with("a", "", "enabled: true\npermissions: {}\npolicy: own.toml");
    rig.files.write(
        "config/agents/a/own.toml",
        "version = 1\n[capabilities]\nfs.read = ['$DATA']",
    );
    rig.events(&["validate"])
        .fails(1, &["agent.yaml: policy", "DATA"]);
    rig.events(&["validate", "--var", "DATA=/srv"]).ok();
}

#[test]
fn a_file_named_yml_is_pointed_out() {
    let rig = Rig::sqlite();
    rig.agent("a", "").agent("b", "").route_all_to("a");
    let file = rig.files.path("config/agents/b/agent.yaml");
    std::fs::rename(&file, file.with_extension("yml")).unwrap();
    let hint = "b/agent.yml is not read: name it agent.yaml";
    rig.events(&["validate"]).fails(0, &[hint]);
    rig.route_all_to("b")
        .events(&["validate"])
        .fails(1, &["there is no agent `b`", hint]);
}

#[test]
fn a_bad_number_is_explained() {
    for (setting, words) in [
        (
            "timeout: {event_ms: 5s}",
            "timeout.event_ms: it is in milliseconds, with no unit: write 5000",
        ),
        (
            "timeout: {tool_ms: -1}",
            "timeout.tool_ms: expected a whole number of milliseconds",
        ),
        (
            "inbox: {capacity: lots}",
            "inbox.capacity: expected a whole number from 1",
        ),
    ] {
        let rig = Rig::sqlite();
        rig.agent_with(
            "a",
            "",
            &format!("enabled: true\npermissions: {{}}\n{setting}"),
        );
        let error = Project::load(&rig.route_all_to("a").files.root).unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}

#[test]
fn a_foreign_retry_is_ignored_with_a_warning() {
    for (form, words) in [
        ("3", "agent.yaml: retry"),
        ("true", "agent.yaml: retry"),
        ("[1, .inf]", "agent.yaml: retry"),
        ("{max_attempts: 3}", "max_attempts"),
        (
            "{attempts: 0}",
            "retry.attempts: expected a whole number from 1",
        ),
        ("{backoff_ms: 1m}", "write 60000"),
        ("{attempts: 3, backoff: 5}", "backoff"),
    ] {
        let rig = Rig::sqlite();
        let settings = format!("enabled: true\npermissions: {{}}\nretry: {form}");
        rig.agent_with("a", BROKEN, &settings).route_all_to("a");
        let project = Project::load(&rig.files.root).unwrap();
        let [warning] = project.warnings() else {
            panic!("{form}: {:?}", project.warnings());
        };
        assert!(
            warning.contains(words) && warning.ends_with("`retry` is ignored"),
            "{warning}"
        );
        // Only an agent with no `retry` gets a tick.
        rig.store().publish(&Event::new("/a").with_id("e")).unwrap();
        rig.serve_until_idle();
        assert_eq!(
            rig.store().dead_letter("e").unwrap().unwrap().replay_count,
            1
        );
    }
}

#[test]
fn foreign_extensions_are_ignored_with_a_warning() {
    let rig = Rig::sqlite();
    rig.agent("a", TRIVIAL).route_all_to("a");
    for form in ["{enabled: true}", "false", "[lint]", "[{name: lint}]"] {
        rig.files
            .write("config/eva.yaml", format!("extensions: {form}"));
        rig.events(&["run", "/a"])
            .fails(0, &["eva.yaml: extensions", "`extensions` is ignored"]);
    }
}
