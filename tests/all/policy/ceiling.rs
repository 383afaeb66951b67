//! What a ceiling refuses, and what it lowers.

use std::os::unix::fs::symlink;

use airsl_wasm::PolicyLoader;

use super::write_policy;
use crate::support::Scratch;

#[test]
fn every_excess_of_the_file_and_of_the_flags_is_listed_before_any_lua_runs() {
    let scratch = Scratch::new();
    write_policy(
        &scratch,
        "c.toml",
        "capabilities.fs.read = ['data']\nlimits = { timeout = '1m', fuel = 5_000_000_000 }",
    );
    write_policy(
        &scratch,
        "p.toml",
        "language = 'full'\ncapabilities.fs.read = ['data/fine', 'data-old']\nlimits.memory = '65MiB'",
    );
    let flags = "--fail-open --policy p.toml --ceiling c.toml --allow-exec git --allow-net a.test --kv kv.db \
                 --timeout none --child-env inherit --fuel 20_000_000_000";
    let ran = scratch.eval(&Vec::from_iter(flags.split_whitespace()), "print('ran')");
    let root = scratch.root.display();
    let expected = format!(
        "airsl: policy `p.toml` exceeds the ceiling `c.toml`:
  p.toml:2: language = full (allowed: restricted)
  p.toml:3: capabilities.fs.read = {root}/data-old (allowed: {root}/data)
  flag: capabilities.proc.run = git (allowed: none)
  flag: capabilities.http.hosts = a.test (allowed: none)
  flag: capabilities.proc.child_env = inherit (allowed: granted)
  flag: capabilities.kv.file = {root}/kv.db (allowed: none)
  p.toml:4: limits.memory = 65MiB (allowed: 64MiB)
  flag: limits.fuel = 20000000000 (allowed: 5000000000)
  flag: limits.timeout = none (allowed: 1m)
"
    );
    assert_eq!((ran.code, &*ran.stdout, ran.stderr), (2, "", expected));
}

#[test]
fn defaults_are_lowered_to_the_ceiling_but_trusted_is_refused() {
    let scratch = Scratch::new();
    write_policy(
        &scratch,
        "c.toml",
        "limits = { memory = '2MiB', fuel = 900_000_000, disk = 10 }",
    );
    let shown = scratch.run(&["doctor", "--ceiling", "c.toml"]).ok();
    for line in [
        "2097152 bytes",
        "900000000 fuel",
        "disk:         10 bytes",
        "granted variables and PATH",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
    scratch
        .eval(&["--ceiling", "c.toml", "--policy", "trusted"], "")
        .fails(2, &["unrestricted = true", "limits.memory = none"]);
}

#[test]
fn a_link_does_not_carry_a_root_past_the_ceiling() {
    let scratch = Scratch::new();
    write_policy(&scratch, "c.toml", "capabilities.fs.read = ['data']");
    scratch.write("data/f", "");
    scratch.write("private/f", "");
    symlink("../private", scratch.path("data/link")).unwrap();
    for root in ["data/link", "data/../private", "data/gone/../../private"] {
        scratch
            .eval(&["--ceiling", "c.toml", "--allow-read", root], "")
            .fails(2, &["exceeds the ceiling"]);
    }
    scratch
        .eval(&["--ceiling", "c.toml", "--allow-read", "data/f"], "")
        .ok();
}

#[test]
fn hosts_secrets_and_storage_are_held_to_the_ceiling() {
    let scratch = Scratch::new();
    let secret = |host, variable| {
        format!("http.secrets = [{{ host = '{host}', header = 'X-Key', variable = '{variable}' }}]")
    };
    let ceiling = format!(
        "[capabilities]\nhttp.hosts = ['*.a.test:443']\n{}\nkv = {{ file = 'kv.db', quota = '1MiB' }}",
        secret("api.a.test", "KEY")
    );
    write_policy(&scratch, "c.toml", &ceiling);
    let loader = PolicyLoader::new()
        .tenant("me")
        .ceiling(scratch.path("c.toml"));
    let cases = [
        (
            "http.hosts = ['x.a.test:443', '*.y.a.test:443']".into(),
            None,
        ),
        ("http.hosts = ['x.a.test']".into(), Some("http.hosts")),
        ("http.hosts = ['a.test:443']".into(), Some("http.hosts")),
        (secret("api.a.test:443", "KEY"), None),
        (secret("other.a.test", "KEY"), Some("http.secrets")),
        (secret("api.a.test", "OTHER"), Some("http.secrets")),
        ("env.read = ['KEY']".into(), Some("env.read")),
        ("kv.file = 'kv.db'".into(), None),
        ("kv.file = 'other.db'".into(), Some("kv.file")),
        (
            "kv = { file = 'kv.db', namespace = 'you' }".into(),
            Some("kv.namespace"),
        ),
        (
            "kv = { file = 'kv.db', quota = '2MiB' }".into(),
            Some("kv.quota"),
        ),
    ];
    for (body, key) in cases {
        write_policy(&scratch, "p.toml", &format!("[capabilities]\n{body}"));
        let error = loader.load(scratch.path("p.toml")).err();
        let keys = error.map(|error| {
            Vec::from_iter(error.excesses().iter().map(|excess| excess.key.to_owned()))
        });
        assert_eq!(
            keys,
            key.map(|key| vec![format!("capabilities.{key}")]),
            "{body}"
        );
    }
}

#[test]
fn the_directorys_ceiling_applies_by_itself_beside_any_other() {
    let scratch = Scratch::new();
    write_policy(&scratch, "d/t.toml", "capabilities.env.read = ['A', 'B']");
    write_policy(&scratch, "other.toml", "capabilities.env.read = ['B']");
    let flags = ["--tenant", "t", "--policy-dir", "d"];
    scratch.eval(&flags, "").ok();
    symlink("gone", scratch.path("d/ceiling.toml")).unwrap();
    scratch.eval(&flags, "").fails(2, &["ceiling.toml"]);
    write_policy(&scratch, "d/gone", "capabilities.env.read = ['A']");
    scratch.eval(&flags, "").fails(2, &["env.read = B"]);
    scratch
        .eval(&[&flags[..], &["--ceiling", "other.toml"]].concat(), "")
        .fails(2, &["env.read = A", "env.read = B"]);
    std::fs::rename(
        scratch.path("d/ceiling.toml"),
        scratch.path("d/Ceiling.TOML"),
    )
    .unwrap();
    scratch.eval(&flags, "").fails(2, &["env.read = B"]);
}
