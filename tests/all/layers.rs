//! The layers of `host/`, as `docs/architecture.md` gives them: imports run one way.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use walkdir::WalkDir;

use crate::support::repository;

const LAYERS: [&[&str]; 7] = [
    &["base"],
    &["policy", "store"],
    &["sandbox"],
    &["engine"],
    &["extension", "hosting", "plumbing", "portable", "replay"],
    &["agents", "events", "mcp", "service", "worker"],
    &["cli"],
];
const FEATURES: usize = 5;
/// What features may import by path, besides the public modules.
const SHARED_WITH_FEATURES: [&str; 2] = ["hosting", "plumbing"];

/// The ways round the gate. A capability has to take a permit instead.
const AMBIENT_AUTHORITY: [&str; 14] = [
    "std::env",
    "ambient",
    "Command::new",
    "lookup_host",
    "to_socket_addrs",
    "TcpStream",
    "File::open",
    "File::create",
    "fs::read",
    "fs::write",
    "fs::remove",
    "read_dir",
    "read_link",
    "symlink_metadata",
];

fn layer_of(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&folder))
}

/// Each Rust file below `directory` that is not a test, by its path in `host/`, without comments.
fn sources(directory: &str) -> Vec<(String, String)> {
    let host = repository("host");
    let mut sources = Vec::new();
    for entry in WalkDir::new(host.join(directory)) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&host).unwrap().to_str().unwrap();
        if name.ends_with(".rs") && !name.contains("hostile_guest") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim().starts_with("//"));
            sources.push((name.into(), code.collect::<Vec<_>>().join("\n")));
        }
    }
    sources
}

/// The names at the top of the crate that `code`, which is in the file `name`, reaches for.
fn reached(name: &str, code: &str) -> BTreeSet<String> {
    let depth = Path::new(name).iter().count() - usize::from(name.ends_with("/mod.rs"));
    let climbs_out = "super::".repeat(depth);
    // A test module inside a file is one level further down.
    let outside_tests = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let after_roots = code.split("crate::").skip(1);
    let paths = after_roots.chain(outside_tests.split(&climbs_out).skip(1));
    paths.flat_map(first_names).collect()
}

/// `a` for `a::b`, and both `a` and `c` for `{a::{b}, c}`.
fn first_names(path: &str) -> Vec<String> {
    let word = |text: &str| -> String {
        let is_part = |c: &char| c.is_alphanumeric() || *c == '_' || *c == '*';
        text.trim_start().chars().take_while(is_part).collect()
    };
    let Some(group) = path.strip_prefix('{') else {
        return vec![word(path)];
    };
    let (mut names, mut depth) = (vec![word(group)], 0);
    for (at, character) in group.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => names.push(word(&group[at + 1..])),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// The names in `code` that a file of that `name` may not use.
fn violations(name: &str, code: &str) -> Vec<String> {
    let lib = fs::read_to_string(repository("host/lib.rs")).unwrap();
    let folder = name.split('/').next().unwrap();
    let layer = layer_of(folder).unwrap_or_else(|| panic!("`{name}` is in no layer"));
    let is_allowed = |target: &String| match layer_of(target) {
        _ if target == folder => true,
        // The service offers the MCP server to its tenants.
        _ if (folder, &**target) == ("service", "mcp") => true,
        // A name that `lib.rs` exports.
        None => layer >= FEATURES,
        Some(below) if layer >= FEATURES => {
            let is_public = lib.contains(&format!("pub mod {target};"));
            below < layer && (is_public || SHARED_WITH_FEATURES.contains(&&**target))
        }
        Some(other) => {
            other < layer
                || matches!(
                    (folder, &**target),
                    ("store", "policy") | ("hosting", "extension")
                )
        }
    };
    reached(name, code)
        .into_iter()
        .filter(|target| !is_allowed(target))
        .collect()
}

#[test]
fn every_file_is_in_a_layer_and_imports_only_from_below() {
    let mut checked = 0;
    for (name, code) in sources("") {
        // The command is a crate of its own, which the compiler keeps to the public API.
        if name != "lib.rs" && !name.starts_with("cli/") {
            assert_eq!(violations(&name, &code), [""; 0], "in {name}");
            checked += 1;
        }
    }
    assert!(checked > 100, "{checked}");
}

#[test]
fn each_kind_of_wrong_import_is_noticed() {
    for (name, code, wrong) in [
        ("policy/grants.rs", "use crate::sandbox::Gate;", "sandbox"),
        ("policy/grants.rs", "use crate::store::kv;", "store"),
        (
            "sandbox/meter.rs",
            "use crate::{base::{Error, Usage}, Policy};",
            "Policy",
        ),
        (
            "base/error.rs",
            "let _ = super::super::engine::MODULES;",
            "engine",
        ),
        ("engine/mod.rs", "use super::replay::Recorder;", "replay"),
        (
            "events/bus.rs",
            "use crate::{Engine, sandbox::Gate};",
            "sandbox",
        ),
        ("events/bus.rs", "use crate::agents::Agent;", "agents"),
    ] {
        assert_eq!(violations(name, code), [wrong], "{code}");
    }
}

#[test]
fn lib_names_each_export() {
    assert!(!sources("lib.rs")[0].1.contains('*'));
}

#[test]
fn a_capability_reaches_the_outside_only_with_a_permit() {
    for (name, code) in sources("sandbox/capabilities") {
        for way in AMBIENT_AUTHORITY {
            assert!(!code.contains(way), "{name} uses {way}");
        }
    }
    for (name, code) in sources("sandbox/gate") {
        assert!(
            !code.contains("capabilities::"),
            "{name} imports a capability"
        );
    }
}

#[test]
fn there_is_one_way_to_open_a_database_and_one_tokio_runtime() {
    let users = |ways: &[&str]| -> Vec<String> {
        let all = sources("").into_iter();
        let using = all.filter(|(_, code)| ways.iter().any(|way| code.contains(way)));
        using.map(|(name, _)| name).collect()
    };
    assert_eq!(users(&["Connection::open"]), ["store/database.rs"]);
    let runtimes = ["new_multi_thread", "new_current_thread", "tokio::main"];
    assert_eq!(users(&runtimes), ["base/reactor.rs"]);
    assert_eq!(users(&["install_default"]), [""; 0]);
}
