use std::collections::BTreeMap;
use std::net::IpAddr;

use airsl_wasm::Error;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use super::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Discount {
    None,
    Percent(u8),
    Range(i64, i64),
    Coupon { code: String },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: i64,
    note: Option<String>,
    discounts: Vec<Discount>,
}

fn echoing() -> Engine {
    let engine = engine();
    eval::<()>(&engine, "function echo(value) return value end");
    engine
}

#[track_caller]
fn assert_comes_back<T: Serialize + DeserializeOwned + PartialEq + Debug>(
    engine: &Engine,
    value: T,
) {
    assert_eq!(engine.call::<T>("echo", (&value,)).result.unwrap(), value);
}

#[test]
fn integers_keep_all_64_bits_and_floats_stay_floats() {
    let engine = echoing();
    for value in [i64::MIN, -1, 0, (1 << 53) + 1, i64::MAX] {
        assert_comes_back(&engine, value);
        assert_eq!(
            engine.call::<String>("math.type", (value,)).result.unwrap(),
            "integer"
        );
    }
    for value in [0.1, f64::MAX, f64::MIN_POSITIVE, f64::NEG_INFINITY, 3.0] {
        assert_comes_back(&engine, value);
        assert_eq!(
            engine.call::<String>("math.type", (value,)).result.unwrap(),
            "float"
        );
    }
    assert!(eval::<f64>(&engine, "return 0/0").is_nan());
}

#[test]
fn a_number_that_does_not_fit_is_refused_and_never_rounded() {
    let engine = echoing();
    assert_eq!(eval::<i64>(&engine, "return 6 / 2"), 3);
    assert_eq!(eval::<i64>(&engine, "return -2^63"), i64::MIN);
    for source in ["return 1.5", "return 2^63", "return 1/0", "return '1'"] {
        assert_error!(engine.eval_to::<i64>(&script(source)), Error::Conversion(_));
    }
    assert_fails(
        engine.eval_to::<u8>(&script("return 256")),
        "expected u8, got integer `256`",
    );
    assert_fails(
        engine.call::<u64>("echo", (u64::MAX,)),
        "does not fit a Lua integer",
    );
}

#[test]
fn byte_strings_stay_bytes() {
    let engine = echoing();
    let every_byte = ByteBuf::from((0..=255).collect::<Vec<u8>>());
    assert_eq!(
        engine
            .call::<i64>("string.len", (&every_byte,))
            .result
            .unwrap(),
        256
    );
    assert_comes_back(&engine, every_byte);
    assert_comes_back(&engine, String::from("naïve\0"));
    assert_eq!(eval::<Vec<u8>>(&engine, r"return '\xff\0a'"), b"\xff\0a");
    assert_eq!(eval::<[u8; 2]>(&engine, "return 'ab'"), *b"ab");
    assert_fails(
        engine.eval_to::<String>(&script(r"return '\xff'")),
        "not UTF-8",
    );
    assert_fails(
        engine.eval_to::<Vec<i64>>(&script("return 'ab'")),
        "expected a list, got a string",
    );
}

#[test]
fn an_empty_table_is_whichever_collection_is_asked_for() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Options {
        depth: Option<i64>,
    }
    let engine = echoing();
    assert_eq!(eval::<Vec<i64>>(&engine, "return {}"), [0; 0]);
    assert_eq!(
        eval::<BTreeMap<String, i64>>(&engine, "return {}"),
        BTreeMap::new()
    );
    assert_eq!(
        eval::<Options>(&engine, "return {}"),
        Options { depth: None }
    );
    assert_eq!(
        engine.call::<Options>("echo", ([0; 0],)).result.unwrap(),
        Options { depth: None }
    );
    assert_comes_back(&engine, json!({"list": [], "map": {}}));
}

#[test]
fn structs_enums_and_maps_come_back_equal() {
    let engine = echoing();
    let coupon = Discount::Coupon { code: "X".into() };
    let discounts = vec![
        Discount::None,
        Discount::Percent(5),
        Discount::Range(1, 2),
        coupon,
    ];
    assert_comes_back(
        &engine,
        Order {
            id: 7,
            note: None,
            discounts,
        },
    );
    assert_comes_back(&engine, BTreeMap::from([(1, true), (2, false)]));
    assert_comes_back(&engine, BTreeMap::from([(-4, true), (90, false)]));
    assert_comes_back(
        &engine,
        (0..1000)
            .map(|n| (n.to_string(), n))
            .collect::<BTreeMap<_, _>>(),
    );
    assert_comes_back(&engine, (0..1000).collect::<Vec<i64>>());
    assert_comes_back(&engine, (1, String::from("two"), 3.5));
}

#[test]
fn a_type_with_a_text_form_crosses_as_text() {
    let (engine, address) = (echoing(), IpAddr::from([192, 0, 2, 1]));
    assert_eq!(
        engine.call::<String>("echo", (address,)).result.unwrap(),
        "192.0.2.1"
    );
    assert_comes_back(&engine, address);
}

#[test]
fn a_nil_argument_keeps_its_place() {
    let engine = engine();
    eval::<()>(&engine, "function count(...) return select('#', ...) end");
    assert_eq!(engine.call::<i64>("count", ()).result.unwrap(), 0);
    assert_eq!(
        engine.call::<i64>("count", (None::<i64>,)).result.unwrap(),
        1
    );
    assert_eq!(engine.call::<i64>("count", (1, (), 3)).result.unwrap(), 3);
}

#[test]
fn a_mismatch_names_its_place_as_lua_counts() {
    let engine = engine();
    let order = |source| engine.eval_to::<Order>(&script(source));
    assert_fails(
        order("return { id = 1, discounts = { 'None', { Percent = true } } }"),
        "expected u8, got boolean `true` at `discounts[2].Percent`",
    );
    assert_fails(order("return { discounts = {} }"), "missing field `id`");
    assert_fails(
        order("return { 1, 'note', {} }"),
        "expected struct Order, got a list",
    );
    assert_fails(order("return"), "got nil");
}

#[test]
fn a_mismatch_does_not_quote_a_long_string_in_full() {
    let (engine, long) = (engine(), script("return ('é'):rep(100000)"));
    let errors = [
        engine.eval_to::<i64>(&long).result.unwrap_err(),
        engine.eval_to::<Discount>(&long).result.unwrap_err(),
    ];
    for message in errors.map(|error| error.to_string()) {
        assert!(message.len() < 600 && message.contains("éé…"), "{message}");
    }
}

#[test]
fn tables_nest_120_deep_and_no_deeper() {
    let engine = engine();
    eval::<()>(
        &engine,
        "function nest(n) local t = 1; for _ = 1, n do t = { t } end; return t end",
    );
    let expected = (0..120).fold(json!(1), |inner, _| json!([inner]));
    assert_eq!(
        engine.call::<Value>("nest", (120,)).result.unwrap(),
        expected
    );
    assert_fails(engine.call::<Value>("nest", (121,)), "nest deeper than 120");
    assert_fails(engine.call::<Value>("nest", (100_000,)), "nest deeper than");
}

#[test]
fn what_is_not_data_is_refused_and_the_engine_carries_on() {
    let engine = engine();
    let value = |source| engine.eval_to::<Value>(&script(source));
    assert_fails(value("kept = 1; return print"), "function");
    assert_fails(value("local t = {}; t.t = t; return t"), "recursive");
    assert_eq!(eval::<i64>(&engine, "return kept"), 1);
}

#[test]
fn shared_subtables_cannot_make_the_host_build_a_vast_value() {
    let engine = limited(ResourceLimits::none().with_memory(Some(1 << 20)))
        .build()
        .unwrap();
    let doubling = script("local t = {}; for _ = 1, 17 do t = { t, t } end; return t");
    assert_fails(
        engine.eval_to::<Value>(&doubling),
        "too large for the memory limit",
    );
}

#[test]
fn a_table_that_is_more_than_a_list_loses_no_key() {
    let engine = echoing();
    assert_comes_back(&engine, BTreeMap::from([(1, true), (10, false)]));
    let mixed = "return { 5, 6, total = 11 }";
    assert_eq!(
        eval::<Value>(&engine, mixed),
        json!({"1": 5, "2": 6, "total": 11})
    );
    assert_fails(engine.eval_to::<Vec<i64>>(&script(mixed)), "got a table");
    assert_comes_back(&engine, vec![Some(1), None, Some(3)]);
}

#[test]
fn a_payload_whose_keys_would_merge_is_refused_with_the_place() {
    use airsl_wasm::Value::{Array, Boolean, Float, Integer, Map, Text};

    let builder = Engine::builder().policy(Policy::pure()).events(["echo"]);
    let engine = builder.build().unwrap();
    eval::<()>(
        &engine,
        "airsstack.ext.on('echo', function(v) return v end)",
    );
    let payload = |second_key: &str| {
        let row = vec![
            (Integer(1), Integer(5)),
            (Text(second_key.into()), Integer(6)),
        ];
        Map(vec![(Text("rows".into()), Array(vec![Map(row)]))])
    };
    assert_fails(
        engine.dispatch("echo", &payload("1")),
        "two keys would both become `rows[1].1`",
    );
    let flags = Map(vec![
        (Boolean(true), Integer(5)),
        (Text("true".into()), Integer(6)),
    ]);
    assert_fails(engine.dispatch("echo", &flags), "both become `true`");
    for (key, text) in [
        (Boolean(false), "false"),
        (Integer(-3), "-3"),
        (Float(0.5), "0.5"),
    ] {
        let quoted = (Text("a\"".into()), Text("\":\\".into()));
        let both = Map(vec![
            quoted,
            (key, Integer(5)),
            (Text(text.into()), Integer(6)),
        ]);
        assert_fails(engine.dispatch("echo", &both), &format!("become `{text}`"));
    }
    let echoed = engine.dispatch("echo", &payload("2")).result.unwrap();
    assert_eq!(echoed, json!({ "rows": [{ "1": 5, "2": 6 }] }));
}
