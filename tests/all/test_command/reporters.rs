//! `test --reporter`. `tests/reporters/check` gives the reports to the programs that read them.

use serde_json::json;

use super::json_report;
use crate::support::Scratch;

fn suite() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "a_test.lua",
        r#"print('loading')
           return { ['<a> # TODO\n'] = function() print('ok 9\27\u{ffff}') error('"x" & y\nz', 0) end,
                    b = function() airsstack.stdio.error('warned') for _ = 1, 50000 do end end,
                    c = function() end }"#,
    );
    scratch.write("b_test.lua", "return 1");
    scratch
}

#[test]
fn json_has_each_test_with_its_output_and_its_error() {
    let report = json_report(&suite(), &[]);
    assert_eq!(
        [&report["version"], &report["passed"], &report["failed"]],
        [1, 2, 2]
    );
    let (file, tests) = (&report["files"][0], &report["files"][0]["tests"]);
    assert_eq!(
        [&file["path"], &file["stdout"]],
        ["./a_test.lua", "loading\n"]
    );
    assert_eq!(
        [&tests[0]["status"], &tests[0]["stdout"]],
        ["failed", "ok 9\x1b\u{ffff}\n"]
    );
    assert_eq!(tests[0]["error"]["line"], 2);
    assert_eq!(
        [&tests[1]["status"], &tests[1]["stderr"]],
        ["passed", "warned"]
    );
    let fuel = |test: usize| tests[test]["fuel"].as_u64().unwrap();
    assert!(fuel(1) > 50 * fuel(2) && fuel(2) > 0, "{tests:#}");
    assert_eq!(report["files"][1]["tests"], json!([]));
    assert!(report["files"][1]["error"].is_object());
}

#[test]
fn in_tap_no_name_or_output_can_pass_for_a_result() {
    let tap = suite()
        .run(&["test", "--reporter", "tap"])
        .fails(1, &[])
        .stdout;
    let outline: Vec<_> = tap.lines().filter(|line| !line.starts_with("  ")).collect();
    assert_eq!(
        outline,
        [
            "TAP version 13",
            "# loading",
            "# ok 9\\u{1b}\u{ffff}",
            r"not ok 1 - ./a_test.lua: <a> \# TODO\\n",
            "# warned",
            "ok 2 - ./a_test.lua: b",
            "ok 3 - ./a_test.lua: c",
            "not ok 4 - ./b_test.lua",
            "1..4",
        ]
    );
    assert!(tap.contains(r#"  message: "\"x\" & y\nz""#), "{tap}");
}

#[test]
fn in_junit_text_stays_text() {
    let xml = suite()
        .run(&["test", "--reporter", "junit"])
        .fails(1, &[])
        .stdout;
    for part in [
        r#"<testsuites name="airsl-wasm test" tests="4" failures="1" errors="1" "#,
        r#"<testcase name="&lt;a&gt; # TODO\n" classname="./a_test.lua" "#,
        r#"<failure message="&quot;x&quot; &amp; y" type="runtime">"#,
        "<system-out>ok 9\\u{1b}\\u{ffff}\n</system-out>",
    ] {
        assert!(xml.contains(part), "{part} is not in {xml}");
    }
}

#[test]
fn a_flood_of_output_is_cut() {
    let scratch = Scratch::new();
    scratch.write(
        "a_test.lua",
        "return { a = function() print(('x'):rep((1 << 20) + 9)) end }",
    );
    let report = json_report(&scratch, &[]);
    let kept = format!("{}\n(10 more bytes are left out)\n", "x".repeat(1 << 20));
    assert!(report["files"][0]["tests"][0]["stdout"] == kept);
}
