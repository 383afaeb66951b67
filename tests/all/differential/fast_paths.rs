//! What `guest/lua/fast` serves must be what Lua's own code would.

use airsl_wasm::{Engine, Policy, Script};

use super::{first_difference, generator, in_native_lua, in_the_sandbox};

const COMMON: &str = include_str!("fast/common.lua");
const TABLES: &str = include_str!("fast/tables.lua");
const OPERATIONS: &str = include_str!("fast/operations.lua");

#[track_caller]
fn assert_as_native(body: &str, least_lines: usize) {
    let program = format!("{COMMON}{body}");
    let (native, sandbox) = (in_native_lua(&program), in_the_sandbox(&program));
    assert_eq!((&native.uncaught, &sandbox.uncaught), (&None, &None));
    assert!(native == sandbox, "{}", first_difference(&native, &sandbox));
    assert!(native.printed.len() > least_lines);
}

#[test]
fn patterns_match_as_in_native_lua() {
    assert_as_native(include_str!("fast/patterns.lua"), 48_000);
}

#[test]
fn numbers_are_written_as_in_native_lua() {
    assert_as_native(include_str!("fast/numbers.lua"), 16_000);
}

#[test]
fn operators_and_common_functions_give_what_they_do_in_native_lua() {
    assert_as_native(OPERATIONS, 25_000);
}

#[test]
fn lists_have_the_length_and_the_order_that_they_have_in_native_lua() {
    assert_as_native(TABLES, 1_200);
}

#[test]
fn a_loop_at_the_limit_of_nested_calls_fails_as_in_native_lua() {
    for walk in ["pairs", "ipairs"] {
        let body = format!(
            "local entered, looped = 0, 0
             local function descend()
               entered = entered + 1
               for _ in {walk}({{1}}) do looped = looped + 1 end
               pcall(descend)
             end
             descend()
             report(entered > 100, entered - looped)"
        );
        assert_as_native(&body, 0);
    }
}

#[test]
fn a_strings_own_tostring_is_not_passed_over() {
    let code = "getmetatable('').__tostring = string.upper print(#tostring('c'), ('%s %3s'):format('a', 'b'):byte(1, -1))
                print(tostring('c') == 'C')";
    assert_eq!(
        run_with_hook(code, false, None).0,
        b"1\t65\t32\t32\t32\t66\ntrue\n"
    );
}

#[test]
fn a_hook_set_in_a_tail_call_counts_as_in_native_lua() {
    let code =
        "local n = 0 local function f() return debug.sethook(function() n = n + 1 end, '', 1) end
                f() debug.sethook() print(n)";
    assert_eq!(run_with_hook(code, false, None).0, b"3\n");
}

/// The output and the instructions. While a hook is set, only Lua's own loop runs.
fn run_with_hook(program: &str, is_hooked: bool, limit: Option<u64>) -> (Vec<u8>, u64) {
    // A count of zero sets no hook, and takes as many instructions.
    let count = if is_hooked { i32::MAX } else { 0 };
    let source = format!("debug.sethook(function() end, '', {count}) {program}");
    let limits = Policy::standard().limits().with_instructions(limit);
    let builder = Engine::builder().policy(Policy::standard().with_limits(limits));
    let run = builder.build().unwrap().eval(&Script::from_source(source));
    (run.stdout, run.usage.instructions)
}

#[test]
fn both_loops_put_keys_in_one_order_and_count_and_stop_alike() {
    let written =
        [TABLES, OPERATIONS].map(|body| format!("local with_names = true {COMMON}{body}"));
    for (index, program) in written
        .into_iter()
        .chain((0..60).map(generator::program))
        .enumerate()
    {
        let (output, instructions) = run_with_hook(&program, false, None);
        assert!(instructions > 100);
        let (hooked_output, hooked_instructions) = run_with_hook(&program, true, None);
        assert_eq!(instructions, hooked_instructions, "program {index}");
        assert!(output == hooked_output, "program {index}");
        let stopped =
            [false, true].map(|hook| run_with_hook(&program, hook, Some(instructions / 2)));
        assert!(stopped[0] == stopped[1], "program {index}");
    }
}
