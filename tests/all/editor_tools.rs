//! `types`, `repl` and `completions`, and the reference manual.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::scripts::printed;
use crate::support::{Scratch, finish, repository};

/// Each `module.function` that a script really has.
fn functions(scratch: &Scratch) -> BTreeSet<String> {
    let code = "for module, members in pairs(airsstack) do for name, member in pairs(members) do
        if type(member) == 'function' then print(module .. '.' .. name) end end end";
    let names: BTreeSet<String> = printed(scratch, &[], code)
        .lines()
        .map(Into::into)
        .collect();
    assert!(names.contains("kv.increment"));
    names
}

#[test]
fn every_function_has_an_annotation_and_every_annotation_a_function() {
    let scratch = Scratch::new();
    scratch.run(&["types", "-o", "new/types"]).ok();
    scratch.run(&["check", "new/types"]).ok();
    let text = scratch.read("new/types/airsstack.lua");
    let mut annotated = BTreeSet::new();
    for block in text.split("\n\n") {
        let Some((comment, declaration)) = block.split_once("\nfunction airsstack.") else {
            continue;
        };
        let (name, rest) = declaration.split_once('(').unwrap();
        let described = comment
            .lines()
            .filter_map(|line| line.strip_prefix("---@param ")?.split(['?', ' ']).next());
        assert_eq!(
            described.collect::<Vec<_>>().join(", "),
            rest.split_once(')').unwrap().0,
            "{name}"
        );
        assert!(
            comment.starts_with("---") && !comment.starts_with("---@"),
            "{name} has no description"
        );
        annotated.insert(name.to_owned());
    }
    assert_eq!(annotated, functions(&scratch));
    for bound in printed(
        &scratch,
        &[],
        "for name in pairs(regex.compile('a')) do print(name) end",
    )
    .lines()
    {
        assert!(text.contains(&format!("---@field {bound} fun(")), "{bound}");
    }
}

#[test]
fn types_replaces_only_its_own_kind_of_file() {
    let scratch = Scratch::new();
    scratch.write("old/airsstack.lua", "---@meta");
    scratch.run(&["types", "-o", "old"]).ok();
    assert!(
        scratch
            .read("old/airsstack.lua")
            .contains("airsstack.kv.get")
    );
    scratch.write("airsstack.lua", "return 'mine'");
    scratch
        .run(&["types", "-o", "."])
        .fails(1, &["not an annotation file"]);
    assert_eq!(scratch.read("airsstack.lua"), "return 'mine'");
}

#[test]
fn the_test_library_and_its_annotations_have_the_same_functions() {
    let scratch = Scratch::new();
    scratch.run(&["types", "-o", "types"]).ok();
    scratch.write(
        "a_test.lua",
        "local test, annotated = require 'airsstack.test', require 'annotated'
         local function names(t) local set = {} for name in pairs(t) do set[name] = true end return set end
         return { same = function() assert(annotated.equal) test.equal(names(annotated), names(test)) end }",
    );
    scratch.write("annotated.lua", scratch.read("types/airsstack.test.lua"));
    scratch.run(&["test"]).ok();
}

#[test]
fn the_reference_has_a_row_for_every_function() {
    let manual = std::fs::read_to_string(repository("docs/lua-api.md")).unwrap();
    let rows = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once('`')?.0.split_once('('));
    assert_eq!(
        rows.map(|(name, _)| name.to_owned())
            .collect::<BTreeSet<_>>(),
        functions(&Scratch::new())
    );
}

#[test]
fn the_repl_prints_expressions_and_gathers_unfinished_lines() {
    let input = "\u{feff}1 + 1\r\nx = 20 -- a comment\nfunction double(n)\n  return n * 2\nend\n\ndouble(x), nil\n#'abc' +\n1\n[[a\nb]]\nprint('once')\n";
    let ran = Scratch::new().run_with_stdin(&["repl"], input);
    assert_eq!(
        (ran.code, &*ran.stdout, &*ran.stderr),
        (0, "2\n40\tnil\n4\na\nb\nonce\n", "")
    );
}

#[test]
fn the_repl_echoes_whatever_an_entry_does_to_the_globals() {
    let input = "print = nil\n1, nil\nselect = 5\nselect\n\
                 for name in pairs(_G) do _ENV[name] = nil end\n'still'\n";
    let ran = Scratch::new().run_with_stdin(&["repl"], input);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("1\tnil\n5\nstill\n", ""));
}

#[test]
fn the_repl_keeps_its_state_after_an_error_and_says_when_it_does_not() {
    let scratch = Scratch::new();
    let ran = scratch.run_with_stdin(
        &["repl"],
        "x = 1\nerror('oops')\nx = = 2\nairsstack.fs.read('f')\nx\n",
    );
    let ran = ran.fails(
        0,
        &[
            "repl:1: oops",
            "unexpected symbol near '='",
            "fs.read denied",
        ],
    );
    assert!(
        ran.stdout == "1\n" && !ran.stderr.contains("reset"),
        "{ran:?}"
    );
    let ran = scratch.run_with_stdin(
        &["repl", "--instruction-limit", "9999"],
        "x = 1\nwhile true do end\nx\n",
    );
    assert_eq!(
        ran.fails(0, &["instruction limit", "the Lua state was reset"])
            .stdout,
        "nil\n"
    );
    scratch
        .run_with_stdin(&["repl"], "if true then\n")
        .fails(1, &["'end' expected"]);
}

#[test]
fn the_repl_runs_under_the_policy_that_it_is_given() {
    let scratch = Scratch::new();
    scratch.write("near.lua", "return 'near'");
    assert_eq!(
        scratch
            .run_with_stdin(&["repl"], "require('near'), io\n")
            .ok(),
        "near\tnil\n"
    );
    let ran = scratch.run_with_stdin(
        &["repl", "--policy", "trusted"],
        "type(io)\nos.exit(3)\nprint('after')\n",
    );
    assert_eq!((ran.code, &*ran.stdout), (3, "table\n"));
}

#[test]
fn an_interrupt_stops_the_running_line_and_not_the_repl() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["repl", "--policy", "trusted"]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let looping = "print('running') while true do end\n";
    child
        .stdin
        .take()
        .unwrap()
        .write_all([looping, looping, "'still here'\n"].concat().as_bytes())
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    for _ in 0..2 {
        assert_eq!(lines.next().unwrap(), "running");
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    }
    assert_eq!(lines.next().unwrap(), "still here");
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(
        String::from_utf8_lossy(&output.stderr)
            .matches("was cancelled")
            .count(),
        2
    );
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let scratch = Scratch::new();
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(
            scratch
                .run(&["completions", shell])
                .ok()
                .contains("allow-net"),
            "{shell}"
        );
    }
    scratch
        .run(&["completions", "csh"])
        .fails(2, &["possible values"]);
    let ask = "\nCOMP_WORDS=(airsl-wasm run --determ) COMP_CWORD=2
        $(complete -p airsl-wasm | sed 's/.*-F //; s/ .*//') airsl-wasm --determ run; echo \"${COMPREPLY[*]}\"";
    let script = scratch.run(&["completions", "bash"]).ok() + ask;
    assert_eq!(
        finish(&mut Command::new("bash"), script.as_bytes()).ok(),
        "--deterministic\n"
    );
}

#[test]
fn the_manual_has_a_page_for_each_command_with_its_flags() {
    let scratch = Scratch::new();
    scratch.run(&["completions", "--manual", "new/man1"]).ok();
    let page = |name: &str| scratch.read(&format!("new/man1/airsl-wasm{name}.1"));
    let help = scratch.run(&["--help"]).ok();
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = commands
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    assert!(commands.contains(&"run"), "{help}");
    for command in commands {
        assert!(page("").contains(&format!("airsl\\-wasm\\-{command}(1)")));
        assert!(page(&format!("-{command}")).contains(airsl_wasm::VERSION));
    }
    assert!(page("-run").contains(r"\-\-allow\-net"));
    assert!(page("-ext-fire").contains(r"\-\-isolated"));
    assert!(page("-events-emit").is_ascii());
    scratch.run(&["completions"]).fails(2, &["<SHELL>"]);
    scratch
        .run(&["completions", "--manual", "new/man1/airsl-wasm.1"])
        .fails(1, &["cannot write in"]);
}
