//! `policy check`, `explain`, `diff` and `schema`.

use serde_json::{Value, json};

use super::write_policy;
use crate::support::Scratch;

#[test]
fn check_reports_every_bad_file_and_a_broken_ceiling_once() {
    let scratch = Scratch::new();
    write_policy(&scratch, "d/a.toml", "oops = 1");
    write_policy(&scratch, "d/b.toml", "capabilities.env.read = ['X']");
    write_policy(&scratch, "d/c.toml", "");
    write_policy(&scratch, "d/ceiling.toml", "");
    let ran = scratch
        .run(&["policy", "check", "d", "gone.toml"])
        .fails(2, &["d/a.toml:2:", "`d/b.toml` exceeds", "gone.toml"]);
    assert_eq!(ran.stdout, "2 file(s) valid, 3 error(s), 0 warning(s)\n");

    write_policy(&scratch, "d/ceiling.toml", "[");
    let ran = scratch.run(&["policy", "check", "d"]).fails(2, &[]);
    assert_eq!(ran.stderr.matches("ceiling.toml:2:").count(), 1, "{ran:?}");
    scratch.write("empty/notes.txt", "");
    scratch
        .run(&["policy", "check", "empty"])
        .fails(2, &["no policy files"]);
}

#[test]
fn check_warns_of_each_kind_of_unwise_grant_and_of_nothing_else() {
    let cases = [
        (
            "fs.write = ['../mine']\nfs.read = ['../mine']\nproc.run = ['git', 'shasum']",
            "",
        ),
        ("fs.write = ['../theirs-old', 'out']", ""),
        ("fs.write = ['../theirs/in']", "overlaps what `b` can read"),
        ("fs.write = ['../deep']", "overlaps what `b` can read"),
        ("fs.write = ['.']", "can write to policy files"),
        ("fs.write = ['new.toml']", "can write to policy files"),
        ("fs.write = ['../base']", "can write to policy files"),
        ("proc.run = ['/bin/bash']", "a shell or interpreter"),
        ("proc.run = ['python3.12']", "a shell or interpreter"),
        (
            "proc.run = ['git']\nproc.child_env = 'inherit'",
            "every variable",
        ),
        (
            "proc.run = ['bin/tool']\nfs.write = ['../bin']",
            "both write and run",
        ),
        ("kv.file = '../kv/db'", ""),
        (
            "kv = { file = '../kv/db', namespace = 'b' }",
            "kv namespace `b`",
        ),
        (
            "kv = { file = '../own', namespace = 'default' }",
            "namespace `default`",
        ),
        ("fs.read = ['../kv']", "holds the kv store"),
        ("unrestricted = true", "is unrestricted"),
    ];
    let scratch = Scratch::new();
    write_policy(&scratch, "base/base.toml", "");
    write_policy(
        &scratch,
        "d/b.toml",
        "extends = '../base/base.toml'\n[capabilities]\nfs.read = ['../theirs', '../deep/down']\nkv.file = '../kv/db'",
    );
    for (body, warning) in cases {
        write_policy(&scratch, "d/a.toml", &format!("[capabilities]\n{body}"));
        let printed = scratch.run(&["policy", "check", "d", "d/a.toml"]).ok();
        let count = i32::from(!warning.is_empty());
        assert!(
            printed.contains(warning) && printed.ends_with(&format!(" {count} warning(s)\n")),
            "{body}: {printed}"
        );
        assert_eq!(
            scratch
                .run(&["policy", "check", "--deny-warnings", "d"])
                .code,
            count
        );
    }
}

#[test]
fn check_notes_files_that_would_share_the_default_namespace() {
    let scratch = Scratch::new();
    for (namespace, is_noted) in [("", true), (", namespace = '$TENANT'", false)] {
        for file in ["d/a.toml", "d/b.toml"] {
            write_policy(
                &scratch,
                file,
                &format!("capabilities.kv = {{ file = '../db'{namespace} }}"),
            );
        }
        let printed = scratch
            .run(&["policy", "check", "--deny-warnings", "d"])
            .ok();
        assert_eq!(
            printed.contains("share the namespace `default`"),
            is_noted,
            "{printed}"
        );
    }
}

#[test]
fn explain_says_where_each_value_came_from() {
    let scratch = Scratch::new();
    write_policy(
        &scratch,
        "d/_base.toml",
        "capabilities.env.read = ['A']\nlimits.disk = 5",
    );
    write_policy(
        &scratch,
        "d/t.toml",
        "extends = '_base.toml'\ncapabilities.env.read = ['B']\nlimits.disk = '2kb'",
    );
    write_policy(
        &scratch,
        "d/ceiling.toml",
        "capabilities.env.read = ['A', 'B']\nlimits.timeout = '90s'",
    );
    assert_eq!(
        scratch
            .run(&["policy", "explain", "--tenant", "t", "--policy-dir", "d"])
            .ok(),
        "language                     restricted   preset confined
capabilities.env.read        A            d/_base.toml:2
capabilities.env.read        B            d/t.toml:3
capabilities.proc.child_env  granted      default
limits.memory                64MiB        preset confined
limits.instructions          100000000    preset confined
limits.fuel                  20000000000  default
limits.timeout               1m 30s       lowered to d/ceiling.toml
limits.output                none         default
limits.disk                  2KiB         d/t.toml:4
"
    );
    let explained: Value = serde_json::from_str(
        &scratch
            .run(&["policy", "explain", "--json", "d/t.toml"])
            .ok(),
    )
    .unwrap();
    assert_eq!(
        explained["settings"][1],
        json!({ "key": "capabilities.env.read", "value": "A", "origin": "d/_base.toml:2" })
    );
}

#[test]
fn diff_exits_1_only_if_something_widened() {
    let scratch = Scratch::new();
    write_policy(
        &scratch,
        "old.toml",
        "capabilities.fs.read = ['/no/data']\nlimits.disk = '1MiB'",
    );
    let diff = |body| {
        write_policy(&scratch, "new.toml", body);
        let ran = scratch.run(&["policy", "diff", "old.toml", "new.toml"]);
        (ran.code, ran.stdout)
    };
    assert_eq!(
        diff("capabilities.fs.read = ['/no/data/', '/no/data/in']\nlimits.disk = '1024k'"),
        (0, "no change\n".into())
    );
    assert_eq!(
        diff("capabilities.fs.read = ['/no/data/in']\nlimits.disk = '1MiB'"),
        (
            0,
            "narrowed  capabilities.fs.read: no longer allows /no/data (now: /no/data/in)\n".into()
        )
    );
    assert_eq!(
        diff("capabilities.fs.read = ['/no/data']"),
        (
            1,
            "widened   limits.disk: allows none (before: 1MiB)\n".into()
        )
    );
    assert_eq!(diff("oops = 1").0, 2);
}

#[test]
fn the_schema_has_the_formats_keys_and_allows_no_others() {
    let schema: Value =
        serde_json::from_str(&Scratch::new().run(&["policy", "schema"]).ok()).unwrap();
    assert_eq!(schema["required"], json!(["version"]));
    let keys = |table: &Value| {
        assert_eq!(table["additionalProperties"], false);
        let mut keys = Vec::from_iter(table["properties"].as_object().unwrap().keys().cloned());
        keys.sort();
        keys.join(" ")
    };
    assert_eq!(
        keys(&schema),
        "access capabilities extends language limits lua sealed service version"
    );
    assert_eq!(
        keys(&schema["properties"]["capabilities"]),
        "env fs http kv proc secrets tools unrestricted"
    );
    assert_eq!(
        keys(&schema["properties"]["limits"]),
        "disk fuel instructions memory output timeout"
    );
}

#[test]
fn check_holds_a_named_file_to_the_ceiling_beside_it() {
    let scratch = Scratch::new();
    write_policy(&scratch, "d/a.toml", "capabilities.env.read = ['X']");
    write_policy(&scratch, "d/ceiling.toml", "");
    for paths in [["d/a.toml", "d/ceiling.toml"], ["d/a.toml", "d"]] {
        let ran = scratch
            .run(&[&["policy", "check"][..], &paths].concat())
            .fails(2, &["`d/a.toml` exceeds the ceiling `d/ceiling.toml`:"]);
        assert_eq!(ran.stdout, "1 file(s) valid, 1 error(s), 0 warning(s)\n");
    }
}

#[test]
fn habits_from_the_flags_and_the_shell_are_put_right() {
    let scratch = Scratch::new();
    for (body, advice) in [
        (
            "capabilities.net = ['a.test']",
            "`capabilities.http.hosts`?",
        ),
        ("allow_exec = ['git']", "`capabilities.proc.run`?"),
        ("capabilities.fs.read = ['${ROOT:-x}']", "takes only a name"),
        (
            "extends = 'trusted'\n[[capabilities.http.secrets]]\nhost = 'a.test'\nheader = 'k'\nvariable = 'K'",
            "unrestricted grants let the script read",
        ),
    ] {
        write_policy(&scratch, "a.toml", body);
        scratch
            .run(&["policy", "check", "a.toml"])
            .fails(2, &[advice]);
    }
}

#[test]
fn check_of_one_file_sees_that_it_can_write_a_neighbour() {
    let scratch = Scratch::new();
    write_policy(&scratch, "d/a.toml", "capabilities.fs.write = ['b.toml']");
    let printed = scratch.run(&["policy", "check", "d/a.toml"]).ok();
    assert!(printed.contains("can write to policy files"), "{printed}");
}

#[test]
fn check_of_one_file_finds_a_ceiling_in_any_letter_case() {
    let scratch = Scratch::new();
    write_policy(&scratch, "a.toml", "capabilities.env.read = ['X']");
    write_policy(&scratch, "Ceiling.toml", "");
    scratch
        .run(&["policy", "check", "a.toml"])
        .fails(2, &["exceeds the ceiling `./Ceiling.toml`"]);
}
