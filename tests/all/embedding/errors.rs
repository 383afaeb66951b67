//! Refusals and breaches as data.

use airsl_wasm::{Engine, Error, Policy, Script};

fn error_of(policy: Policy, source: &str) -> Error {
    let engine = Engine::builder().policy(policy).build().unwrap();
    let script = Script::from_source(source).with_name("main.lua");
    engine.eval(&script).result.unwrap_err()
}

fn refusal_of(source: &str) -> (&'static str, String, Option<&'static str>) {
    let error = error_of(Policy::confined(), source);
    let refusal = error.script_error().unwrap().refusal().unwrap();
    (refusal.operation, refusal.target.clone(), refusal.grant)
}

#[test]
fn a_refusal_says_what_was_asked_and_which_grant_would_allow_it() {
    for (call, operation, target, grant) in [
        ("fs.read('/absent')", "fs.read", "/absent", "fs.read"),
        ("fs.remove('/absent')", "fs.remove", "/absent", "fs.write"),
        ("env.get('TOKEN')", "env.get", "TOKEN", "env.read"),
        ("proc.run({'git'})", "proc.run", "git", "proc.run"),
        (
            "http.request{url = 'https://a.test/'}",
            "http.request",
            "a.test:443",
            "http.hosts",
        ),
        ("kv.get('key')", "kv.get", "key", "kv"),
    ] {
        let key = format!("capabilities.{grant}");
        let found = refusal_of(&format!("airsstack.{call}"));
        assert_eq!(found, (operation, target.into(), Some(&*key)));
    }
}

#[test]
fn the_refusal_is_the_one_that_was_raised_and_cannot_be_made_up() {
    let source = "local _, first = pcall(airsstack.env.get, 'FIRST')
                  pcall(airsstack.env.get, 'SECOND')
                  error(first)";
    assert_eq!(refusal_of(source).1, "FIRST");
    let source = "error(tostring(select(2, pcall(airsstack.env.get, 'A'))))";
    let copied = error_of(Policy::confined(), source);
    assert!(matches!(&copied, Error::Runtime(raised) if raised.refusal().is_none()));
}

#[test]
fn a_breach_names_its_limit_and_the_library_names_no_flag() {
    let limits = Policy::confined().limits().with_instructions(Some(1000));
    let error = error_of(
        Policy::confined().with_limits(limits),
        "\nwhile true do end",
    );
    let breach = error.breach().unwrap();
    let summary = "script `main.lua` exceeded its instruction limit of 1000";
    assert_eq!(
        (breach.limit(), breach.summary()),
        (Some("limits.instructions"), summary)
    );
    let advice = "raise it with limits.instructions in a policy";
    assert_eq!(
        breach.headline(None),
        format!("main.lua:2: {summary} ({advice})")
    );
    assert_eq!(
        breach.headline(Some("ask us")),
        format!("main.lua:2: {summary} (ask us)")
    );

    let refused = error_of(Policy::confined(), "airsstack.env.get('A')").to_string();
    assert!(
        refused.contains("(allow it with env.read in a policy)"),
        "{refused}"
    );
}

#[test]
fn an_embedders_own_script_can_be_taken_out_of_an_error() {
    let engine = Engine::builder()
        .policy(Policy::confined())
        .build()
        .unwrap();
    let user =
        Script::from_source("function hook() error('bad hook', 2) end").with_name("user.lua");
    engine.eval(&user).result.unwrap();
    let driver =
        Script::from_source("table.sort({1, 2}, function() hook() end)").with_name("driver");
    let error = engine.eval(&driver).result.unwrap_err();
    assert!(
        error.to_string().starts_with("driver:1: bad hook"),
        "{error}"
    );

    let error = error.without_script("driver");
    let raised = error.script_error().unwrap();
    assert_eq!(raised.message, "bad hook");
    assert_eq!(
        raised.traceback,
        "[C]: in function 'error'\nuser.lua:1: in function 'hook'"
    );
}
