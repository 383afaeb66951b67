//! The line that a run's error shows on a terminal.

use super::terminal::failing;
use crate::support::Scratch;

#[test]
fn a_terminal_gets_the_line_between_the_message_and_the_traceback() {
    let scratch = Scratch::new();
    scratch.write(
        "s.lua",
        "\u{feff}local function inner()\r\n  return nil + 1\r\nend\r\ninner()\r\n",
    );
    let expected = "\
airsl: s.lua:2: attempt to perform arithmetic on a nil value
 --> s.lua:2:3
  |
2 |   return nil + 1
  |   ^^^^^^^^^^^^^^
stack traceback:
\ts.lua:2: in function 'inner'
\ts.lua:4: in main chunk
";
    assert_eq!(failing(&scratch, "run s.lua"), expected);
}

#[test]
fn the_line_is_the_one_at_fault() {
    let scratch = Scratch::new();
    // Lua shortens a name as long as this.
    let directory = "a-directory-with-a-name-that-is-long-enough-to-be-shortened-by-lua";
    let module = "return {\n check = function() error('bad', 2) end,\n fail = function()\n  error('bad') -- module\n end }";
    scratch.write(&format!("{directory}/module.lua"), module);
    scratch.write(&format!("{directory}/broken.lua"), "\nlocal = -- broken");
    let cases = [
        (
            "coroutine.wrap(function()\n error('x') -- here\nend)()",
            "here",
        ),
        (
            "coroutine.wrap(function()\n coroutine.wrap(function()\n  local _ = nil + 1 -- here\n end)()\nend)()",
            "here",
        ),
        (
            "local co = coroutine.create(function()\n error('x') -- here\nend)\nassert(coroutine.resume(co))",
            "here",
        ),
        (
            "coroutine.wrap(function()\n airsstack.env.get('A') -- here\nend)()",
            "here",
        ),
        (
            "coroutine.wrap(function()\n while true do end -- here\nend)()",
            "here",
        ),
        (
            "local function check()\n error('x', 2)\nend\ncheck() -- here\nprint()",
            "here",
        ),
        (
            "local m = require 'module'\nm.check() -- here\nprint()",
            "here",
        ),
        (
            "local m = require 'module'\ncoroutine.wrap(function()\n m.check() -- here\nend)()",
            "here",
        ),
        ("coroutine.wrap(require('module').fail)()", "module"),
        ("require('module').fail()", "module"),
        (
            "coroutine.wrap(function()\n error({}) -- here\nend)()",
            "here",
        ),
        (
            "coroutine.wrap(function()\n coroutine.wrap(function()\n  error('x', 0) -- here\n end)()\nend)()",
            "here",
        ),
        (
            "for _ in coroutine.wrap(function()\n assert(false, 'x') -- here\nend) do end",
            "here",
        ),
        (
            "local f = coroutine.wrap(function()\n error('x')\nend)\npcall(f)\nf() -- here",
            "here",
        ),
        (
            "pcall(coroutine.wrap(function()\n error({})\nend))\nerror({}) -- here",
            "here",
        ),
        ("require 'broken'", "broken"),
        ("print()\nerror({}) -- here", "here"),
        ("print()\nerror('data.csv:1: bad row') -- here", "here"),
        ("print()\nlocal = -- here", "here"),
    ];
    let mut wrong = Vec::new();
    for (code, marker) in cases {
        scratch.write(&format!("{directory}/main.lua"), code);
        let shown = failing(
            &scratch,
            &format!("run --instruction-limit 9999 {directory}/main.lua"),
        );
        if !shown.contains(&format!("-- {marker}\n  | ")) {
            wrong.push(format!("{code}\n{shown}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_report_names_the_line_inside_the_coroutine_too() {
    let scratch = Scratch::new();
    scratch
        .eval(
            &["--report=report.json"],
            "coroutine.wrap(function()\n\nerror('x')\nend)()",
        )
        .fails(1, &[]);
    let report: serde_json::Value = serde_json::from_str(&scratch.read("report.json")).unwrap();
    assert_eq!(report["error"]["line"], 3);
}

#[test]
fn a_script_cannot_have_another_file_shown_or_drive_the_terminal() {
    let scratch = Scratch::new();
    scratch.write("private.lua", "-- kept out");
    scratch.write("app/main.lua", "error(arg[1] .. ':1: x', 0) -- \x1b[2J");
    for name in ["private.lua", "app/../private.lua", ".../../private.lua"] {
        let shown = failing(&scratch, &format!("run app/main.lua {name}"));
        assert!(!shown.contains("kept out"), "{shown}");
    }
    let shown = failing(&scratch, "run app/main.lua app/main.lua");
    assert!(
        shown.contains("-- \\u{1b}[2J") && !shown.contains('\x1b'),
        "{shown}"
    );
}

#[test]
fn a_traceback_starts_inside_the_coroutine() {
    let scratch = Scratch::new();
    let code = "local function inner()\n error('x', 0)\nend\nlocal resume = coroutine.wrap(function()\n inner()\nend)\nresume()";
    scratch.write("s.lua", code);
    let expected = "\
airsl: s.lua:7: x
stack traceback:
\t[C]: in function 'error'
\ts.lua:2: in function 'inner'
\ts.lua:5: in function at line 4
\t[C]: in function 'coroutine.wrap'
\ts.lua:7: in main chunk
";
    assert_eq!(
        scratch.run(&["run", "s.lua"]).fails(1, &[]).stderr,
        expected
    );

    // More frames than are kept.
    scratch.write("s.lua", "local function deep(n)\n if n == 0 then error({}) end\n coroutine.wrap(deep)(n - 1)\nend\ndeep(90)");
    scratch
        .run(&["run", "s.lua"])
        .fails(1, &["s.lua:2: error object", "\ts.lua:5: in main chunk\n"]);
}

#[test]
fn a_module_that_does_not_compile_is_shown_under_every_require() {
    let scratch = Scratch::new();
    scratch.write("broken.lua", "\nlocal = -- broken");
    scratch.write("main.lua", "require 'broken'");
    for preset in ["confined", "standard", "trusted"] {
        let shown = failing(&scratch, &format!("run --policy {preset} main.lua"));
        assert!(shown.contains("2 | local = -- broken\n"), "{shown}");
    }
}
