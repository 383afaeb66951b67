//! What the linter prints, and the comments and flags that silence it.

use serde_json::{Value, json};

use super::{expect, findings, places};
use crate::support::Scratch;

#[test]
fn a_finding_shows_its_line_and_points_at_the_place() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "local n = 1\nprint(airsstack.json.encod(n))\n");
    let expected = "\
error[unknown-field]: `airsstack.json` has no `encod`
 --> main.lua:2:22
  |
2 | print(airsstack.json.encod(n))
  |                      ^^^^^
  |
  = help: did you mean `encode`?

1 file(s) linted, 1 error(s), 0 warning(s)
";
    assert_eq!(
        scratch
            .run(&["check", "--lint", "main.lua"])
            .fails(1, &[])
            .stdout,
        expected
    );

    let ran = scratch
        .run(&["check", "--lint", "--json", "main.lua"])
        .fails(1, &[]);
    let finding = json!({
        "rule": "unknown-field", "severity": "error", "file": "main.lua",
        "line": 2, "column": 22, "end_line": 2, "end_column": 27,
        "message": "`airsstack.json` has no `encod`",
        "help": "did you mean `encode`?", "replacement": "encode",
    });
    assert_eq!(
        serde_json::from_str::<Value>(&ran.stdout).unwrap(),
        json!({ "format": 1, "files": 1, "errors": 1, "warnings": 0, "findings": [finding] })
    );
    assert_eq!(
        scratch.run(&["check"]).ok(),
        "1 file(s) compiled, 0 failed\n"
    );
}

#[test]
fn a_scripts_text_cannot_drive_the_terminal_or_flood_it() {
    let scratch = Scratch::new();
    let long = "x".repeat(100_000);
    scratch.write(
        "a\x1b[1m\n.lua",
        format!("--[[{long}\x1b[2J]] airsstack.env.get('\x1b[H\\nerror') --{long}"),
    );
    let printed = scratch.run(&["check", "--lint"]).fails(1, &[]).stdout;
    assert!(
        printed.contains("\\u{1b}[H\\nerror` is not granted"),
        "{printed}"
    );
    assert!(
        !printed.contains('\x1b') && printed.len() < 2000,
        "{printed}"
    );

    scratch.write("many.lua", "absent()\n".repeat(600));
    let shown = findings(&scratch, &["many.lua"]);
    assert_eq!(shown.len(), 501);
    assert_eq!(
        shown[500]["message"],
        "100 more finding(s), from here on, are not shown"
    );
}

#[test]
fn a_comment_silences_a_line_or_a_file() {
    let cases = [
        ("absent() -- airsl-lint: ignore", ""),
        (
            "absent() -- airsl-lint: ignore refused, undefined-global -- set by the host",
            "",
        ),
        ("absent() -- airsl-lint: ignore refused", "at absent"),
        (
            "-- airsl-lint: ignore\n\n-- more\nfirst()\nsecond()",
            "at second",
        ),
        ("first() -- airsl-lint: ignore\nsecond()", "at second"),
        (
            "first()\nstring.second()\n-- airsl-lint: ignore-file undefined-global",
            "at second",
        ),
        ("absent('-- airsl-lint: ignore')", "at absent"),
        (
            "-- airsl-lint: ignore refuse",
            "`refuse` is not a rule; those are undefined-global, ",
        ),
        ("-- airsl-lint: globals a", "did you mean `global`?"),
        ("-- airsl-lint: global", "bad-directive"),
        ("-- airsl-lint: global a-b", "expected a Lua name"),
    ];
    let scratch = Scratch::new();
    expect(&scratch, &[], &cases);
    scratch.write("two.lua", "first()\nstring.second()");
    assert_eq!(
        places(&scratch, &["--ignore=undefined-global", "two.lua"]),
        ["two.lua:2 unknown-field"]
    );
}

#[test]
fn a_wrong_command_line_exits_with_2() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "");
    let wrong: [(&[&str], &str); 7] = [
        (&["--policy=pure"], "--lint"),
        (&["--json"], "--lint"),
        (&["main.lua", "main.lua"], "one path"),
        (&["--lint", "--policy=absent.toml"], "absent.toml"),
        (&["--lint", "--lib=absent"], "not a directory"),
        (&["--lint", "--ignore=syntax"], "possible values"),
        (&["--lint", "--global=a..b"], "Lua name"),
    ];
    for (args, cause) in wrong {
        scratch.run(&[&["check"], args].concat()).fails(2, &[cause]);
    }
}
