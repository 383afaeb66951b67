//! Nothing that crosses is lost in silence: nulls, further results, keys and errors' values.

use airsl_wasm::{Call, Error, HostModule, Value as Lua, Variadic};
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::*;
use crate::support::{Scratch, repository};

fn carrying(keep_nulls: bool) -> Engine {
    let host = HostModule::new("host")
        .function("echo", |_, value: Lua| Ok(value))
        .function("all", |_, Variadic(args): Variadic| Ok(args));
    let builder = Engine::builder().policy(Policy::confined()).module(host);
    let engine = builder
        .events(["ask"])
        .keep_nulls(keep_nulls)
        .build()
        .unwrap();
    let script = Script::from_file(repository("tests/hosts/strings.lua")).unwrap();
    engine.run(Call::load(&script)).result.unwrap();
    engine
}

fn text(text: &str) -> Lua {
    Lua::Text(text.into())
}

#[test]
fn a_list_comes_back_with_its_nulls() {
    let long = Value::from_iter((0..100).map(|n| (n % 7 == 3).then_some(n)));
    let lists = [
        json!([null, null, 7, null, null]),
        json!([null, null]),
        json!({"rows": [[1, null], null]}),
        long,
    ];
    for engine in [false, true].map(carrying) {
        for list in &lists {
            assert_eq!(engine.call::<Value>("same", (list,)).result.unwrap(), *list);
            let encoded = engine.call::<String>("airsstack.json.encode", (list,));
            assert_eq!(encoded.result.unwrap(), list.to_string());
        }
    }
}

#[test]
fn a_list_with_nulls_is_plain_to_a_script_and_follows_its_changes() {
    let engine = engine();
    for (change, expected) in [
        (
            "assert(t[2] == nil and not getmetatable(t))",
            json!([1, null, 3, null]),
        ),
        ("collectgarbage() t[1] = nil", json!([null, null, 3, null])),
        ("t[4], t[6] = 4, 6", json!([1, null, 3, 4, null, 6])),
        ("t[2], t[3] = t[3], nil", json!([1, 3])),
        ("t[1], t[3] = nil, nil", json!([])),
        ("t.x = 0", json!({"1": 1, "3": 3, "x": 0})),
        (
            "t[1 << 40] = 0",
            json!({"1": 1, "3": 3, "1099511627776": 0}),
        ),
    ] {
        eval::<()>(
            &engine,
            &format!("function change(t) {change} return t end"),
        );
        let changed = engine.call::<Value>("change", (json!([1, null, 3, null]),));
        assert_eq!(changed.result.unwrap(), expected, "{change}");
    }
}

#[test]
fn keep_nulls_keeps_a_key_whose_value_is_null() {
    let object = json!({"note": null});
    let back = |keep| {
        carrying(keep)
            .call::<Value>("same", (&object,))
            .result
            .unwrap()
    };
    assert_eq!([false, true].map(back), [json!({}), object.clone()]);
    let is_null = "return airsstack.host.echo(nil) == airsstack.json.null";
    assert_eq!(
        [false, true].map(|keep| eval::<bool>(&carrying(keep), is_null)),
        [false, true]
    );
}

#[test]
fn a_recording_keeps_the_option() {
    let recorder = airsl_wasm::replay::Recorder::new();
    let builder = Engine::builder().policy(Policy::pure()).keep_nulls(true);
    let engine = builder.record(&recorder).build().unwrap();
    assert_eq!(
        engine.call::<String>("type", ((),)).result.unwrap(),
        "userdata"
    );
    let replay = recorder.recording().unwrap().replay().unwrap();
    assert!(
        replay.divergence.is_none() && replay.runs.len() == 1,
        "{replay:?}"
    );
}

#[test]
fn values_has_every_result() {
    let engine = engine();
    for (source, expected) in [
        ("return", json!([])),
        ("return nil", json!([null])),
        ("return 1, nil, { 3 }, nil", json!([1, null, [3], null])),
        ("return ('a'):rep(5000):byte(1, -1)", vec![97; 5000].into()),
        (
            "return pcall(airsstack.base64.decode, '*')",
            json!([
                false,
                "base64.decode: not valid base64: Invalid symbol 42, offset 0."
            ]),
        ),
    ] {
        let run = engine.eval_to::<Value>(&script(source));
        assert_eq!(run.result.unwrap(), expected[0], "{source}");
        assert_eq!(run.values.len(), expected.as_array().unwrap().len());
        assert_eq!(run.values.to::<Value>().unwrap(), expected, "{source}");
    }
    let values = engine.call::<i64>("string.find", ("tea", "ea")).values;
    assert_eq!(values.to::<(i64,)>().unwrap(), (2,));
    assert_eq!(
        values.to::<(i64, i64, Option<i64>)>().unwrap(),
        (2, 3, None)
    );
    assert!(engine.eval(&script("return 1, 2")).values.is_empty());
}

#[test]
fn a_later_result_that_cannot_cross_fails_only_values() {
    let limits = ResourceLimits::none().with_memory(Some(1 << 20));
    let engine = limited(limits).build().unwrap();
    for (later, reason) in [
        (
            "{ rows = { print } }",
            "a function has no such form at `rows[1]`",
        ),
        ("t", "not enough memory"),
    ] {
        let source =
            format!("local t = {{}} for _ = 1, 30 do t = {{ t, t }} end return 1, {later}");
        let run = engine.eval_to::<i64>(&script(&source));
        assert_eq!(run.result.unwrap(), 1);
        let error = run.values.to::<Vec<Lua>>().unwrap_err();
        assert!(
            matches!(&error, Error::Conversion(text) if text.contains(reason)),
            "{error}"
        );
    }
}

#[test]
fn a_variadic_spreads_and_gathers_arguments() {
    for args in [vec![], vec![Lua::Nil], (0..20).map(Lua::Integer).collect()] {
        let run = carrying(false).call::<Vec<Lua>>("airsstack.host.all", Variadic(args.clone()));
        assert_eq!(run.result.unwrap(), args);
    }
}

#[test]
fn keys_that_would_merge_are_kept_or_refused_with_the_place() {
    let engine = carrying(false);
    let both = "return { rows = { { [1] = 'a', ['1'] = 'b' } } }";
    let row = Lua::Map(vec![(Lua::Integer(1), text("a")), (text("1"), text("b"))]);
    let whole = Lua::Map(vec![(text("rows"), Lua::Array(vec![row]))]);
    assert_eq!(eval::<Lua>(&engine, both), whole);
    let merged = "two keys would both become `1` at `rows[1]`";
    assert_fails(engine.eval_to::<Value>(&script(both)), merged);

    let answering = |source: &str| {
        eval::<()>(
            &engine,
            &format!("airsstack.ext.on('ask', function() {source} end)"),
        );
        engine.dispatch("ask", &())
    };
    assert_fails(answering(both), merged);
    let mixed = answering("return { 1, 2, x = 3 }").result.unwrap();
    assert_eq!(mixed, json!({"1": 1, "2": 2, "x": 3}));

    for filler in [0, 40] {
        let keys = (2..2 + filler)
            .map(Lua::Integer)
            .chain([Lua::Float(1.0), Lua::Integer(1)]);
        let row = Lua::Map(keys.map(|key| (key, text("x"))).collect());
        assert_fails(
            engine.call::<Lua>("same", ([row],)),
            "two keys are the same in Lua at `[1][1]`",
        );
    }
}

#[test]
fn any_string_survives_both_ways() {
    #[derive(serde::Deserialize)]
    struct Strings {
        lengths: Vec<usize>,
        pieces: Vec<String>,
    }
    let shared = std::fs::read(repository("tests/hosts/strings.json")).unwrap();
    let Strings { lengths, pieces } = serde_json::from_slice(&shared).unwrap();
    let piece = prop_oneof![
        50 => prop::sample::select(pieces).prop_map(String::into_bytes),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
    ];
    let strings = (
        prop::collection::vec(piece, 1..20),
        prop::sample::select(lengths),
    )
        .prop_map(|(pieces, length)| {
            Vec::from_iter(pieces.concat().into_iter().cycle().take(length))
        });
    let engine = carrying(false);
    let survives = |bytes: Vec<u8>| {
        let digest = text(&hex::encode(Sha256::digest(&bytes)));
        let string =
            String::from_utf8(bytes).map_or_else(|not| Lua::Bytes(not.into_bytes()), Lua::Text);
        let table = Lua::Map(vec![(string.clone(), string.clone())]);
        let carried = engine.call::<Lua>("carry", (&string,)).values;
        prop_assert_eq!(
            carried.to::<Vec<Lua>>().unwrap(),
            [string.clone(), digest, string.clone(), table]
        );
        let raised = engine.call::<()>("raise", (&string,)).result.unwrap_err();
        prop_assert_eq!(raised.report().value, Some(Lua::Array(vec![string])));
        Ok(())
    };
    let config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    TestRunner::new(config).run(&strings, survives).unwrap();
    let long = format!("\u{feff}{}", "0123456789".repeat(2_000_000));
    assert!(engine.call::<String>("same", (&long,)).result.unwrap() == long);
}

#[test]
fn an_error_has_the_value_that_was_raised() {
    let engine = engine();
    for (source, expected) in [
        ("error { code = 42 }", json!({"code": 42})),
        ("error 'text'", Value::Null),
        ("error(false)", json!(false)),
        ("coroutine.wrap(function() error { 7 } end)()", json!([7])),
        (
            "error(setmetatable({ 7 }, { __tostring = function() return 'x' end }))",
            json!([7]),
        ),
        (
            "local t = { 7, print } t[3] = t error(t)",
            json!([7, "<function>", "<table>"]),
        ),
        (
            "error { [1] = 'a', ['1'] = '\\xff' }",
            json!([[1, "a"], ["1", [255]]]),
        ),
        (
            "local t = {} for _ = 1, 60 do t = { t, t } end error(t)",
            Value::Null,
        ),
        ("pcall(error, { 7 }) return print", Value::Null),
    ] {
        let error = engine.eval_to::<Lua>(&script(source)).result.unwrap_err();
        assert!(matches!(error, Error::Runtime(_)), "{source}: {error}");
        assert!(error.to_string().len() < 4096, "{source}");
        assert_eq!(json!(error.report())["value"], expected, "{source}");
    }
}

#[test]
fn the_command_prints_an_errors_value_and_reports_the_error() {
    let scratch = Scratch::new();
    let name = format!("{}.lua", "long".repeat(30));
    let reported = |source: &str, flags: &[&str]| {
        scratch.write(&name, source);
        let ran = scratch.run(&[&["run", "--report", "report.json"], flags, &[&name]].concat());
        let report = scratch.read("report.json");
        (
            ran,
            serde_json::from_str::<Value>(&report).unwrap()["error"].take(),
        )
    };
    let (ran, error) = reported("error { code = 42 }", &[]);
    ran.fails(1, &[r#"value: {"code":42}"#]);
    assert_eq!(error["value"], json!({"code": 42}));

    let blaming = "local function f() error('wrong', 2) end\nf()";
    for (source, flags, kind, line, message) in [
        ("\nx = = 1", &[][..], "syntax", Some(2), "unexpected symbol"),
        (
            "\n\nerror 'no luck'",
            &["--fail-open"],
            "runtime",
            Some(3),
            "no luck",
        ),
        (blaming, &[], "runtime", Some(2), "wrong"),
        (
            "airsstack.fs.read 'f'",
            &[],
            "denied",
            Some(1),
            "fs.read denied",
        ),
        (
            "\nwhile true do end",
            &["--instruction-limit", "100"],
            "instructions",
            Some(2),
            "limit of 100",
        ),
        ("airsstack.proc.exit(3)", &[], "exit", None, "code 3"),
        (
            "",
            &["--policy", "absent.toml"],
            "config",
            None,
            "absent.toml",
        ),
    ] {
        let (_, error) = reported(source, flags);
        let file = line.map(|_| &name);
        assert_eq!(
            json!([error["kind"], error["file"], error["line"]]),
            json!([kind, file, line])
        );
        assert!(
            error["message"].as_str().unwrap().contains(message),
            "{error}"
        );
    }
    for source in ["return", "airsstack.proc.exit(0)"] {
        assert_eq!(reported(source, &[]).1, Value::Null);
    }
}
