//! Generated programs, run in the sandbox and in native Lua, must print and end the same.
//!
//! `AIRSL_SEEDS=FIRST..END` chooses other programs, or more of them.

mod fast_paths;
mod generator;
mod grammar;

use std::ops::Range;

use airsl::mlua::{self, Lua};
use airsl_wasm::{Engine, Error, Policy, Script};

const QUICK_SEEDS: Range<u64> = 0..400;
const SCRIPT_NAME: &str = "program.lua";

/// What can be seen of a run from outside.
#[derive(Debug, PartialEq)]
struct Observed {
    printed: Vec<String>,
    uncaught: Option<String>,
}

/// Programs print any bytes, which are escaped so that no two compare equal by being replaced.
fn lines(output: &[u8]) -> Vec<String> {
    let lines = output.split(|&byte| byte == b'\n');
    lines.map(|line| line.escape_ascii().to_string()).collect()
}

fn in_native_lua(program: &str) -> Observed {
    let lua = Lua::new();
    let run = lua.load(include_str!("native.lua"));
    let (output, uncaught): (mlua::LuaString, Option<mlua::LuaString>) =
        run.call((program, SCRIPT_NAME)).unwrap();
    Observed {
        printed: lines(&output.as_bytes()),
        uncaught: uncaught.map(|message| message.to_string_lossy()),
    }
}

fn in_the_sandbox(program: &str) -> Observed {
    let builder = Engine::builder().policy(Policy::confined());
    let script = Script::from_source(program).with_name(SCRIPT_NAME);
    let run = builder.build().unwrap().eval(&script);
    Observed {
        printed: lines(&run.stdout),
        uncaught: run.result.err().map(|error| match error {
            Error::Runtime(raised) => raised.message,
            other => format!("no error of Lua's: {other:?}"),
        }),
    }
}

fn seeds() -> Range<u64> {
    let Ok(setting) = std::env::var("AIRSL_SEEDS") else {
        return QUICK_SEEDS;
    };
    let bounds = setting.split_once("..");
    bounds
        .and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?))
        .filter(|seeds: &Range<u64>| !seeds.is_empty())
        .expect("AIRSL_SEEDS is a range with a seed in it, such as 0..10000")
}

fn first_difference(native: &Observed, sandbox: &Observed) -> String {
    let length = native.printed.len().max(sandbox.printed.len());
    let pairs = (0..length).map(|line| (native.printed.get(line), sandbox.printed.get(line)));
    match pairs.enumerate().find(|(_, (left, right))| left != right) {
        Some((line, (left, right))) => format!(
            "line {} of the output is {left:?} in native Lua and {right:?} in the sandbox",
            line + 1
        ),
        None => "the output is the same".into(),
    }
}

#[test]
fn generated_programs_behave_as_in_native_lua() {
    for seed in seeds() {
        let program = generator::program(seed);
        let (native, sandbox) = (in_native_lua(&program), in_the_sandbox(&program));
        if native != sandbox {
            let path = format!("{}/seed-{seed}.lua", env!("CARGO_TARGET_TMPDIR"));
            std::fs::write(&path, program).unwrap();
            panic!(
                "{path}: {}; it ends with {:?} in native Lua and {:?} in the sandbox",
                first_difference(&native, &sandbox),
                native.uncaught,
                sandbox.uncaught
            );
        }
    }
}

/// Programs that all failed on their first line would agree with any interpreter.
#[test]
fn generated_programs_reach_each_kind_of_ending() {
    let runs: Vec<_> = QUICK_SEEDS
        .map(|seed| in_native_lua(&generator::program(seed)))
        .collect();
    let assert_common = |kind: &str, is_one: &dyn Fn(&Observed) -> bool| {
        let count = runs.iter().filter(|run| is_one(run)).count();
        assert!(count * 20 >= runs.len(), "only {count} programs {kind}");
    };
    let prints = |run: &Observed, start| run.printed.iter().any(|line| line.starts_with(start));
    assert_common("finish", &|run| run.uncaught.is_none());
    assert_common("catch an error", &|run| prints(run, "caught false"));
    assert_common("yield", &|run| prints(run, "resumed true paused"));
    assert_common("close a variable after an uncaught error", &|run| {
        run.uncaught.is_some()
            && prints(run, "closed program")
            && !prints(run, "closed program nil")
    });
}
