//! `test --coverage`.

use airsl_wasm::{Engine, Policy, Profile, Script};

use super::{json_report, write_tests};
use crate::support::Scratch;

const MODULE: &str = "\
-- A comment.
local M = {}

function M.sign(n)
  if n < 0 then
    return -1
  else
    return 1
  end
end

M.unused = function()
  local function inner()
    return 1.5, 'text'
  end
  return inner
end

function M.resumed()
  return coroutine.wrap(function()
    coroutine.yield(1)
    error('never')
  end)()
end

function M.spin()
  M.spinning = true
  while true do end
end

return M
";

/// The `LINE,COUNT` of each line in a report.
fn counts(lcov: &str) -> String {
    let lines = lcov.lines().filter_map(|line| line.strip_prefix("DA:"));
    Vec::from_iter(lines).join(" ")
}

#[test]
fn each_line_with_code_gets_its_count_from_all_the_files() {
    let saved_otherwise = format!("\u{feff}{}", MODULE.replace('\n', "\r\n"));
    for (preset, source) in [
        ("confined", MODULE),
        ("standard", &saved_otherwise),
        ("trusted", MODULE),
    ] {
        let scratch = Scratch::new();
        scratch.write("m.lua", source);
        write_tests(
            &scratch,
            "a_test.lua",
            "local m = require 'm' return { a = function() m.sign(1) m.sign(2) m.resumed() end }",
        );
        scratch.write(
            "b_test.lua",
            "return { b = function() require('m').sign(3) end }",
        );
        let printed = scratch
            .run(&["test", "--coverage", "out.info", "--policy", preset])
            .ok();
        let lcov = scratch.read("out.info");
        assert_eq!(
            counts(&lcov),
            "2,2 4,2 5,3 6,0 8,3 14,0 16,0 19,2 20,2 21,1 22,0 23,2 26,2 27,0 31,2",
            "{preset}"
        );
        assert!(
            lcov.starts_with("TN:\nSF:m.lua\n") && lcov.ends_with("LF:15\nLH:10\nend_of_record\n")
        );
        assert!(
            printed.contains("66.6%     10     15  m.lua (not run: 6, 14-16, 22, 27)\n"),
            "{printed}"
        );
    }
}

#[test]
fn the_lines_before_a_stop_are_counted() {
    let scratch = Scratch::new();
    scratch.write("m.lua", MODULE);
    scratch.write("a_test.lua", "return { a = require('m').spin }");
    let report = json_report(&scratch, &["--coverage", "out.info", "--fuel", "2_000_000"]);
    assert_eq!(report["files"][0]["tests"][0]["error"]["kind"], "fuel");
    assert!(scratch.read("out.info").contains("DA:27,1\n"));
}

#[test]
fn counting_lines_changes_no_instruction_count_and_follows_long_functions() {
    let source = format!(
        "local n = 0\n{}{}return n",
        "n = n + 1\n".repeat(300),
        "\n".repeat(500)
    );
    let script = Script::from_source(source).with_name("long");
    let (profile, builder) = (
        Profile::of_lines(),
        Engine::builder().policy(Policy::pure()),
    );
    let plain = builder.clone().build().unwrap().eval(&script);
    let counted = builder
        .profile(profile.clone())
        .build()
        .unwrap()
        .eval(&script);
    assert_eq!(counted.usage.instructions, plain.usage.instructions);
    let expected = (1..=301).chain([802]).map(|line| (line, 1)).collect();
    assert_eq!(profile.lines()["long"], expected);
}

#[test]
fn the_report_replaces_no_input_and_is_out_of_the_tests_reach() {
    let scratch = Scratch::new();
    write_tests(
        &scratch,
        "a_test.lua",
        "return { a = function() test.raises(function() airsstack.fs.write('out.info', 'x') end, 'denied') end,
                  b = function() test.within_fuel(1, function() for _ = 1, 99 do end end) end }",
    );
    let before = scratch.read("a_test.lua");
    scratch
        .run(&["test", "--coverage", "a_test.lua"])
        .fails(2, &["a Lua file"]);
    assert_eq!(scratch.read("a_test.lua"), before);
    let early = scratch.run(&["test", "--coverage", "missing/out.info"]);
    assert_eq!(early.fails(2, &["cannot write"]).stdout, "");
    let printed = scratch
        .run(&["test", "--coverage", "out.info", "--allow-write", "."])
        .ok();
    assert!(printed.contains("There is no coverage"), "{printed}");
}
