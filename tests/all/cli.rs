//! The commands `run`, `test`, `check` and `doctor`.

use crate::support::{Scratch, repository};

#[test]
fn the_readme_example_summarises_a_granted_directory() {
    let scratch = Scratch::new();
    scratch.write("project/a.lua", "one\ntwo\n");
    scratch.write("project/deep/b.lua", "three\n");
    scratch.write("project/logo.png", b"\x89PNG\xff");
    let example = repository("examples/summary.lua");
    let run = |flags: &[&str]| {
        scratch.run(&[&["run"], flags, &[example.to_str().unwrap(), "project"]].concat())
    };

    let summary: serde_json::Value =
        serde_json::from_str(&run(&["--allow-read", "project"]).ok()).unwrap();
    let expected = serde_json::json!({
        "lua": { "files": 2, "bytes": 14 },
        "png": { "files": 1, "bytes": 5 },
    });
    assert_eq!(summary, expected);
    run(&[]).fails(
        1,
        &[
            "summary.lua:",
            "fs.walk denied: ",
            "none are granted",
            "--allow-read",
        ],
    );
}

#[test]
fn the_hook_example_blocks_with_exit_code_2() {
    let (scratch, hook) = (Scratch::new(), repository("examples/hook.lua"));
    let ask = |command: &str| {
        let payload = serde_json::json!({ "tool_input": { "command": command } });
        scratch.run_with_stdin(&["run", hook.to_str().unwrap()], payload.to_string())
    };
    assert_eq!(ask("git status").ok(), "");
    ask("git push --force origin").fails(2, &["force push"]);
}

#[test]
fn a_script_can_come_from_stdin_or_the_command_line() {
    let scratch = Scratch::new();
    let show = "print(arg[0], table.concat(arg, ','))";
    assert_eq!(
        scratch.run_with_stdin(&["run", "-", "a", "b"], show).ok(),
        "stdin\ta,b\n"
    );
    assert_eq!(
        scratch.run(&["run", "-e", show, "a", "--stats"]).ok(),
        "(command line)\ta,--stats\n"
    );
    assert_eq!(
        scratch
            .run(&["run", "-e", "print(os)", "--policy", "pure"])
            .ok(),
        "nil\n"
    );
}

#[test]
fn flags_that_airsl_lacks_belong_to_the_script_once_it_is_named() {
    let scratch = Scratch::new();
    scratch.write("s.lua", "print(table.concat(arg, ' '))");
    assert_eq!(
        scratch.run(&["run", "s.lua", "--fuel", "none"]).ok(),
        "--fuel none\n"
    );
    assert_eq!(
        scratch.run(&["run", "s.lua", "--policy", "pure", "x"]).ok(),
        "x\n"
    );
}

#[test]
fn a_script_runs_as_editors_save_it_and_keeps_its_line_numbers() {
    let scratch = Scratch::new();
    let body = "print([[a\nb]])\nerror('here')\n";
    for head in [
        "--\n",
        "\u{feff}--\n",
        "#!/usr/bin/env airsl-wasm\n",
        "\u{feff}#!lua\n",
    ] {
        for line_end in ["\n", "\r\n"] {
            scratch.write("s.lua", format!("{head}{body}").replace('\n', line_end));
            scratch.write("main.lua", "require 's'");
            for entry in ["s.lua", "main.lua"] {
                assert_eq!(
                    scratch
                        .run(&["run", entry])
                        .fails(1, &["s.lua:4: here"])
                        .stdout,
                    "a\nb\n"
                );
            }
        }
    }
}

#[test]
fn a_script_that_is_not_utf8_is_told_so() {
    let scratch = Scratch::new();
    scratch.write("latin.lua", b"x = 1\nprint('caf\xe9')");
    scratch.write("wide.lua", b"\xff\xfex\0=\x001\0");
    scratch
        .run(&["run", "latin.lua"])
        .fails(1, &["latin.lua:2:", "not valid UTF-8"]);
    scratch
        .run(&["run", "wide.lua"])
        .fails(1, &["wide.lua:1:", "not valid UTF-8"]);
}

#[test]
fn run_and_check_agree_that_a_bare_expression_is_no_script() {
    let scratch = Scratch::new();
    scratch.write("s.lua", "1 + 1");
    scratch.run(&["run", "s.lua"]).fails(1, &["s.lua:1:"]);
    assert!(
        scratch
            .run(&["check"])
            .fails(1, &[])
            .stdout
            .starts_with("1 file(s) compiled, 1 failed\n")
    );
}

#[test]
fn an_error_shows_its_position_and_a_lua_traceback() {
    let scratch = Scratch::new();
    scratch.write(
        "s.lua",
        "local function inner()\n  return nil + 1\nend\ninner()\n",
    );
    let expected = "airsl: s.lua:2: attempt to perform arithmetic on a nil value\nstack traceback:\n\
                    \ts.lua:2: in function 'inner'\n\ts.lua:4: in main chunk\n";
    assert_eq!(
        scratch.run(&["run", "s.lua"]).fails(1, &[]).stderr,
        expected
    );
}

#[test]
fn a_refusal_inside_a_module_points_into_that_module() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "require 'helper'");
    scratch.write("helper.lua", "\n\nlocal home = airsstack.env.get('HOME')");
    let ran = scratch.run(&["run", "--allow-env", "LANG", "main.lua"]);
    ran.fails(
        1,
        &[
            "helper.lua:3: env.get denied: `HOME`",
            "names are LANG",
            "--allow-env",
        ],
    );
}

#[test]
fn limits_take_units_and_a_breach_names_its_flag() {
    let scratch = Scratch::new();
    let spin = "while true do end";
    scratch
        .eval(&["--instruction-limit", "10_000"], spin)
        .fails(1, &["limit of 10000 ", "--instruction-limit"]);
    scratch
        .eval(&["--fuel", "1_000_000"], spin)
        .fails(1, &["fuel limit of 1000000 ", "--fuel"]);
    scratch
        .eval(&["--memory-limit", "1MiB"], "x = ('x'):rep(1 << 20)")
        .fails(1, &["1048576 bytes", "--memory-limit"]);
    scratch
        .eval(&["--memory-limit", "1.5GB"], "")
        .fails(2, &["1.5GB"]);
}

#[test]
fn fail_open_reports_a_module_that_runs_out_of_memory() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "require 'hog'");
    scratch.write("hog.lua", "return ('x'):rep(1 << 30)");
    scratch
        .run(&["run", "--fail-open", "main.lua"])
        .fails(0, &["exceeded its memory limit"]);
}

#[test]
fn finalizers_run_at_exit() {
    let code = "kept = setmetatable({}, { __gc = function() print('closed') end }) print('end')";
    assert_eq!(Scratch::new().eval(&[], code).ok(), "end\nclosed\n");
}

#[test]
fn test_filters_by_name_and_takes_limits() {
    let scratch = Scratch::new();
    scratch.write(
        "a_test.lua",
        "return { adds = function() end, spins = function() while true do end end }",
    );
    let filtered = scratch.run(&["test", "--filter", "add"]).ok();
    assert_eq!(
        filtered,
        "./a_test.lua\n  ok    adds\n\n1 passed, 0 failed (1 files)\n"
    );
    scratch
        .run(&["test", "--filter", "nothing"])
        .fails(1, &["no test matches"]);
    let limited = scratch
        .run(&["test", "--instruction-limit", "1_000"])
        .fails(1, &[])
        .stdout;
    assert!(
        limited.contains("  FAIL  spins\n") && limited.contains("instruction limit of 1000"),
        "{limited}"
    );
}

#[test]
fn one_budget_covers_all_the_tests_of_a_file() {
    let scratch = Scratch::new();
    scratch.write(
        "a_test.lua",
        "local function work() for _ = 1, 6000 do end end return { a = work, b = work }",
    );
    let report = scratch
        .run(&["test", "--instruction-limit", "10000"])
        .fails(1, &[])
        .stdout;
    assert!(report.contains("  ok    a\n  FAIL  b\n"), "{report}");
}

#[test]
fn a_variable_set_in_one_test_file_is_gone_in_the_next() {
    let scratch = Scratch::new();
    scratch.write(
        "a_test.lua",
        "return { sets = function() airsstack.env.set('MARK', '1') end }",
    );
    scratch.write(
        "b_test.lua",
        "return { reads = function() assert(airsstack.env.get('MARK') == nil) end }",
    );
    assert!(
        scratch
            .run(&["test", "--allow-env", "MARK"])
            .ok()
            .contains("2 passed, 0 failed")
    );
}

#[test]
fn the_profile_puts_the_costly_line_first() {
    let scratch = Scratch::new();
    let script = "local function cheap(n) return n + 1 end\nlocal function costly()\n  local text = ('<x>'):rep(9000)\n  \
                  return #text\nend\nfor i = 1, 200 do\n  cheap(i)\n  costly()\nend\n";
    scratch.write("s.lua", script);
    let ran = scratch
        .run(&["run", "--profile", "fuel.svg", "s.lua"])
        .fails(0, &["fuel"]);
    assert!(
        ran.stderr
            .lines()
            .nth(1)
            .unwrap()
            .ends_with("costly (s.lua:3)"),
        "{ran:#?}"
    );
    let graph = scratch.read("fuel.svg");
    assert!(
        graph.contains("<svg") && graph.contains("main chunk (s.lua:8)"),
        "{graph}"
    );
}

#[test]
fn each_commands_help_opens_with_its_own_summary() {
    let scratch = Scratch::new();
    let help = scratch.run(&["-h"]).ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed
        .map_while(|line| line.trim().split_once(' '))
        .filter(|(name, _)| *name != "help")
        .collect();
    assert!(commands.len() > 10, "{help}");
    for (name, summary) in commands {
        assert_eq!(
            scratch.run(&[name, "-h"]).ok().lines().next(),
            Some(summary.trim())
        );
    }
}
