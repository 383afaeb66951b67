//! The `debug` library. Expected events are native Lua's.

use airsl_wasm::{Engine, Outcome, Policy, Script};

use super::{STANDARD, printed, shows};
use crate::support::Scratch;
use crate::support::scripts::audited;

/// Defines `note`, a hook that lists events and lines in `seen`.
const NOTE: &str =
    "local seen = {} local function note(event, line) seen[#seen + 1] = line or event end ";

#[track_caller]
fn events(code: &str) -> String {
    let code = format!("{NOTE}{code}\ndebug.sethook() print(table.concat(seen, ' '))");
    printed(&Scratch::new(), &[], &code)
}

#[test]
fn only_standard_has_it() {
    let scratch = Scratch::new();
    for preset in ["pure", "confined", "trusted"] {
        let shown = scratch.eval(&["--policy", preset], "print(debug)").ok();
        assert_eq!(shown, "nil\n", "{preset}");
    }
    scratch
        .eval(&["--policy=trusted"], "require 'debug'")
        .fails(1, &["not found"]);
    let prelude = "local up = 7 local function f(a) return up, debug.getlocal(1, 1) end";
    let cases = [
        ("require('debug') == debug", "true"),
        ("f('x')", "7\ta\tx"),
        ("debug.setupvalue(f, 1, 8), (f())", "up\t8"),
        ("debug.getinfo(f).linedefined", "1"),
        (
            "debug.traceback('here'):match('^here\\nstack traceback:') ~= nil",
            "true",
        ),
        ("load(string.dump(function() return 5 end))()", "5"),
    ];
    shows(&scratch, &[], prelude, &cases);
}

#[test]
fn a_line_hook_starts_at_the_line_after_the_call_that_set_it() {
    assert_eq!(
        events("debug.sethook(note, 'l')\nlocal a = 1\nfor i = 1, 2 do\na = i\nend"),
        "2 3 4 3 4 3 6"
    );
}

#[test]
fn a_hook_takes_hold_in_the_callers_however_it_was_set() {
    let set = "debug.sethook(note, 'l')";
    for setter in [
        format!("local function f() {set} end f()"),
        format!("local function f() return {set} end f()"),
        format!("pcall(function() {set} end)"),
        format!("local _ = setmetatable({{}}, {{ __index = function() {set} end }}).x"),
        format!("local _ = setmetatable({{}}, {{ __lt = function() {set} end }}) < 1"),
        format!("local t = setmetatable({{}}, {{ __eq = function() {set} end }}) if t == {{}} then error() end"),
        format!("for _ in function() {set} end do end"),
        format!("for _ in function(_, last) {set} return not last or nil end do end"),
        format!("local function f() local _ <close> = setmetatable({{}}, {{ __close = function() {set} end }}) end f()"),
        "local main = coroutine.running() coroutine.wrap(function() debug.sethook(main, note, 'l') end)()".into(),
    ] {
        let seen = events(&format!("{setter}\nlocal a = 1\nlocal b = 2"));
        assert_eq!(seen.trim_start_matches("1 "), "2 3 4", "{setter}");
    }
}

#[test]
fn call_and_return_hooks_see_every_call() {
    let code = "local function leaf() end local function tail() return leaf() end
        local next, list = next, { 1 } debug.sethook(note, 'cr') tail() for _ in next, list do end";
    assert_eq!(
        events(code),
        "return call tail call return call return call return call"
    );
}

#[test]
fn a_count_hook_can_bound_a_coroutine() {
    let code = "local worker = coroutine.create(function() while true do end end)
        debug.sethook(worker, function() error('enough', 0) end, '', 1000)
        print(coroutine.resume(worker))";
    assert_eq!(printed(&Scratch::new(), &[], code), "false\tenough");
}

#[test]
fn a_run_counts_the_same_instructions_with_a_hook_and_pays_only_when_it_has_one() {
    let work = "local sum = 0 for _, n in ipairs { 1, 2, 3 } do for i = 1, 100000 do sum = sum + i % n end end";
    let usage = |policy, prelude: &str| {
        let engine = Engine::builder().policy(policy).build().unwrap();
        engine.eval(&Script::from_source(prelude)).result.unwrap();
        let run = engine.eval(&Script::from_source(work));
        run.result.unwrap();
        run.usage
    };
    let confined = usage(Policy::confined(), "");
    let standard = usage(
        Policy::standard(),
        "debug.sethook(type, '', 7) debug.sethook()",
    );
    let hooked = usage(Policy::standard(), "debug.sethook(type, '', 1000)");
    assert_eq!(
        [standard.instructions, hooked.instructions],
        [confined.instructions; 2]
    );
    assert!(
        standard.fuel < confined.fuel + confined.fuel / 1000,
        "{standard:?} {confined:?}"
    );
    assert!(
        hooked.fuel > confined.fuel + confined.fuel / 10,
        "{hooked:?} {confined:?}"
    );
}

#[test]
fn a_hook_neither_lifts_a_stop_nor_outlasts_it() {
    let scratch = Scratch::new();
    let spin = "while true do pcall(function() while true do end end) end";
    let hoard = "local kept = {} while true do kept[#kept + 1] = ('x'):rep(1000 + #kept) end";
    for (flags, work, limit) in [
        (
            &["--instruction-limit=100000"][..],
            spin,
            "instruction limit",
        ),
        (
            &["--instruction-limit=none", "--fuel=20000000"],
            spin,
            "fuel limit",
        ),
        (
            &["--instruction-limit=none", "--timeout=100ms"],
            spin,
            "time",
        ),
        (&["--memory-limit=2MiB"], hoard, "memory limit"),
    ] {
        for code in [
            format!("debug.sethook(function() end, 'crl', 1) {work}"),
            format!("debug.sethook(function() {work} end, 'l')\nlocal _"),
            format!("debug.sethook(function() debug.sethook(debug.gethook()) end, '', 100) {work}"),
        ] {
            let code = format!("{code} print('survived')");
            let ran = scratch
                .eval(&[STANDARD, flags].concat(), &code)
                .fails(1, &["exceeded", limit]);
            assert_eq!(ran.stdout, "", "{code}");
        }
    }
}

#[test]
fn a_stopped_engine_starts_again_with_no_hook() {
    let policy = Policy::standard();
    let limits = policy.limits().with_instructions(Some(10_000));
    let engine = Engine::builder()
        .policy(policy.with_limits(limits))
        .build()
        .unwrap();
    let code = "debug.sethook(function() print('returned') end, 'r') while true do end";
    let run = engine.eval(&Script::from_source(code));
    assert_eq!(run.usage.outcome, Outcome::Instructions);
    // Only `sethook` itself returned.
    assert_eq!(run.stdout, b"returned\n");
    let run = engine.eval_to::<bool>(&Script::from_source("return debug.gethook() == nil"));
    assert!(run.result.unwrap());
}

#[test]
fn the_registry_holds_nothing_that_is_not_granted() {
    let scratch = Scratch::new();
    scratch.write("secret.txt", "secret");
    scratch.write("debug.toml", "version = 1\nlua.debug = true");
    let code = "local os = debug.getregistry()._LOADED.os
        print(select(3, os.remove('secret.txt')), select(3, os.execute('true')), (pcall(os.getenv, 'HOME')))";
    let shown = scratch
        .eval(&["--policy=debug.toml", "--audit=audit.jsonl"], code)
        .ok();
    assert_eq!(shown, "13\t13\tfalse\n");
    assert_eq!(scratch.read("secret.txt"), "secret");
    let audited = audited(&scratch);
    assert_eq!(audited.len(), 3);
    assert!(audited.iter().all(|record| record.ends_with(" false")));
}

#[test]
fn a_script_that_breaks_its_interpreter_ends_only_its_own_run() {
    let engine = Engine::builder()
        .policy(Policy::standard())
        .build()
        .unwrap();
    let code = "local registry = debug.getregistry()
        for key in pairs(registry) do registry[key] = false end
        airsstack.json.decode('{')";
    assert!(engine.eval(&Script::from_source(code)).result.is_err());
    let other = Engine::builder()
        .policy(Policy::standard())
        .build()
        .unwrap();
    assert_eq!(
        other
            .eval_to::<u8>(&Script::from_source("return 1 + 1"))
            .result
            .unwrap(),
        2
    );
}
