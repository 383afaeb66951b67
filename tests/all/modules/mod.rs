//! The modules for tenants' scripts. What needs no host is tested in Lua, in `tests/modules`.

mod costs;
mod csv_files;
mod examples;
mod hook_payloads;
mod kv_expiry;
mod sleep;

use airsl_wasm::{Engine, HostModule, MODULES, Policy, Script};

use crate::support::scripts::printed;
use crate::support::{Scratch, repository};

#[test]
fn the_tests_in_lua_pass() {
    let suite = repository("tests/modules");
    let summary = Scratch::new().run(&["test", suite.to_str().unwrap()]).ok();
    assert!(summary.contains(" 0 failed (10 files)"), "{summary}");
}

#[test]
fn the_list_of_modules_is_what_a_script_finds() {
    let code = "for name in pairs(airsstack) do print(name) end";
    let found = printed(&Scratch::new(), &["--policy", "pure"], code);
    let (mut found, mut listed) = (Vec::from_iter(found.lines()), MODULES.to_vec());
    found.sort_unstable();
    listed.sort_unstable();
    assert_eq!(found, listed);
}

#[test]
fn an_embedders_module_comes_before_a_built_in_one() {
    for name in ["csv", "yaml", "toml", "decimal", "url", "random"] {
        let module = HostModule::new(name).function("mine", |_, ()| Ok(7));
        let engine = Engine::builder()
            .policy(Policy::pure())
            .module(module)
            .build()
            .unwrap();
        let code =
            format!("local m = airsstack.{name} assert(next(m, (next(m))) == nil) return m.mine()");
        assert_eq!(
            engine
                .eval_to::<i64>(&Script::from_source(code))
                .result
                .unwrap(),
            7
        );
    }
}

#[test]
fn a_host_receives_a_decimal_as_its_text() {
    let engine = Engine::builder().policy(Policy::pure()).build().unwrap();
    let script = Script::from_source("return { airsstack.decimal.new('0.10') * 3 }");
    assert_eq!(
        engine.eval_to::<Vec<String>>(&script).result.unwrap(),
        ["0.30"]
    );
}

#[test]
fn randomness_repeats_only_with_the_same_seed() {
    let scratch = Scratch::new();
    let draw = |flags: &[&str]| {
        printed(
            &scratch,
            flags,
            "print(random.uuid(), hash.hex(random.bytes(20)))",
        )
    };
    let seeded = |seed| draw(&["--deterministic", "--seed", seed]);
    assert_eq!(seeded("1"), seeded("1"));
    assert_ne!(seeded("1"), seeded("2"));
    assert_ne!(draw(&[]), draw(&[]));
}

#[test]
fn now_ms_reads_the_wall_clock() {
    let flags = ["--deterministic", "--now", "2001-09-09T01:46:40.250Z"];
    assert_eq!(
        printed(&Scratch::new(), &flags, "print(time.now_ms())"),
        "1000000000250"
    );
}
