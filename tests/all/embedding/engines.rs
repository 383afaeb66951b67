use airsl_wasm::{Call, CancelToken, Error, Outcome};
use serde_json::{Value, json};

use super::*;
use crate::support::Scratch;

#[test]
fn a_reused_engine_keeps_globals_and_gets_a_new_arg() {
    let engine = engine();
    let counting = script("n = (n or 0) + 1; return n .. ':' .. table.concat(arg, ',')");
    let with_args = counting.clone().with_args(["a", "b"]);
    assert_eq!(
        engine.eval_to::<String>(&with_args).result.unwrap(),
        "1:a,b"
    );
    assert_eq!(engine.eval_to::<String>(&counting).result.unwrap(), "2:");
}

#[test]
fn each_call_gets_a_whole_budget_unless_it_asks_for_the_same_one() {
    let engine = limited(ResourceLimits::none().with_instructions(Some(15_000)))
        .build()
        .unwrap();
    let work = script("for _ = 1, 10000 do end");
    for _ in 0..3 {
        engine.eval(&work).result.unwrap();
    }
    assert_error!(
        engine.run(Call::eval(&work).with_same_budget()),
        Error::InstructionLimit(_)
    );
}

#[test]
fn a_required_file_is_run_once_for_all_calls() {
    let (scratch, engine) = (Scratch::new(), engine());
    scratch.write("lib.lua", "loads = (loads or 0) + 1");
    let main =
        Script::from_file(scratch.write("main.lua", "require('lib'); return loads")).unwrap();
    for _ in 0..2 {
        assert_eq!(engine.eval_to::<i64>(&main).result.unwrap(), 1);
    }
}

#[test]
fn a_module_from_memory_comes_before_a_file_under_every_preset() {
    let scratch = Scratch::new();
    scratch.write("shop/rates.lua", "return { vat = 0 }");
    let main = scratch.write("main.lua", "return require('shop.rates').vat");
    for policy in [Policy::pure(), Policy::confined(), Policy::trusted()] {
        let builder = Engine::builder()
            .policy(policy)
            .lua_module("shop.rates", script("return { vat = 20 }"));
        let engine = builder.build().unwrap();
        assert_eq!(
            engine
                .eval_to::<i64>(&Script::from_file(&main).unwrap())
                .result
                .unwrap(),
            20
        );
        assert_fails(engine.eval(&script("require('absent')")), "not found");
    }
}

#[test]
fn an_error_in_a_module_from_memory_names_it() {
    let engine = confined()
        .lua_module("broken", script("\nerror('no')"))
        .build()
        .unwrap();
    assert_fails(engine.eval(&script("require('broken')")), "broken:2: no");
}

#[test]
fn a_custom_root_table_replaces_the_usual_one() {
    let module = HostModule::new("shop").function("name", |_, ()| Ok("corner"));
    let engine = confined()
        .root_table("acme")
        .module(module)
        .build()
        .unwrap();
    let source = "return { type(airsstack), acme.json.encode(acme.shop.name()) }";
    let [usual, encoded] = eval::<[String; 2]>(&engine, source);
    assert_eq!((usual.as_str(), encoded.trim_end()), ("nil", "\"corner\""));
}

#[test]
fn a_root_table_that_lua_could_not_name_is_refused() {
    for name in ["", "1st", "a.b", "end", "string", "arg"] {
        let refusal = confined().root_table(name).build().unwrap_err();
        assert!(
            matches!(&refusal, Error::Config(text) if text.contains(&format!("`{name}`"))),
            "{refusal:?}"
        );
    }
}

#[test]
fn check_compiles_and_runs_nothing() {
    let engine = engine();
    engine.check(&script("ran = true")).result.unwrap();
    assert_eq!(eval::<Option<bool>>(&engine, "return ran"), None);
    let run = engine.check(&script("\nif").with_name("bad.lua"));
    assert_error!(run, Error::Syntax(_));
    assert_fails(run, "bad.lua:2:");
}

#[test]
fn a_function_is_found_in_the_loaded_table_or_from_the_globals() {
    let engine = engine();
    let source = "shop = { tax = function() return 1 end }
                  return { total = function() return print end, fee = function() return 2 end, n = 1 }";
    let names = engine.run(Call::load(&script(source))).result.unwrap();
    assert_eq!(names.unwrap(), ["fee", "total"]);
    assert_eq!(engine.call::<i64>("shop.tax", ()).result.unwrap(), 1);
    assert_eq!(engine.call::<i64>("fee", ()).result.unwrap(), 2);
    engine.run(Call::procedure("total", ())).result.unwrap();
    for name in ["n", "absent", "shop.tax.deeper", ""] {
        assert_fails(engine.call::<()>(name, ()), "there is no function");
    }
}

#[test]
fn only_declared_events_are_dispatched() {
    let engine = confined().events(["order", "refund"]).build().unwrap();
    eval::<()>(
        &engine,
        "airsstack.ext.on('order', function(o) return { id = o.id + 1 } end)",
    );
    let payload = json!({"id": i64::MAX - 1});
    assert_eq!(
        engine.dispatch("order", &payload).result.unwrap(),
        json!({"id": i64::MAX})
    );
    assert_eq!(
        engine.dispatch("refund", &payload).result.unwrap(),
        Value::Null
    );
    assert_fails(
        engine.dispatch("other", &payload),
        "it dispatches order, refund",
    );
}

#[test]
fn captured_streams_belong_to_one_call() {
    let engine = engine();
    let echo = script(r"local io = airsstack.stdio; io.write(io.read() .. '\xff'); io.error('e')");
    let first = engine.run(Call::eval(&echo).with_stdin("in"));
    assert_eq!(
        (&first.stdout[..], &first.stderr[..]),
        (&b"in\xff"[..], &b"e"[..])
    );
    assert_eq!(first.usage.output_bytes, 4);
    engine
        .run(Call::eval(&script("")).with_stdin("unread"))
        .result
        .unwrap();
    assert_eq!(engine.eval(&echo).stdout, b"\xff");
}

#[test]
fn a_stopped_call_keeps_its_output_and_usage_but_not_the_state() {
    let engine = limited(ResourceLimits::none().with_fuel(Some(3_000_000)))
        .build()
        .unwrap();
    let run = engine.eval(&script("half = 'done'; print('before'); while true do end"));
    assert_error!(run, Error::FuelLimit(_));
    assert_eq!(
        (run.usage.outcome, run.usage.fuel),
        (Outcome::Fuel, 3_000_000)
    );
    assert_eq!(run.stdout, b"before\n");
    assert_eq!(eval::<Option<String>>(&engine, "return half"), None);
}

#[test]
fn a_lua_error_keeps_the_state() {
    let engine = engine();
    assert_error!(
        engine.eval(&script("kept = 1; error('no')")),
        Error::Runtime(_)
    );
    assert_eq!(eval::<i64>(&engine, "return kept"), 1);
}

#[test]
fn a_call_cancelled_beforehand_runs_nothing() {
    let (engine, token) = (engine(), CancelToken::new());
    eval::<()>(&engine, "n = 1");
    token.cancel();
    let run = engine.run(Call::eval(&script("n = 2")).with_cancel(&token));
    assert_error!(run, Error::Cancelled(_));
    assert_eq!((run.usage.fuel, eval::<i64>(&engine, "return n")), (0, 1));
}
