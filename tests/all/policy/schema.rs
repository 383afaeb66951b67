//! The JSON Schema accepts a limit just where the parser does.

use airsl_wasm::{Engine, Policy, PolicyLoader, Script};
use serde_json::{Value, json};

#[test]
fn the_schema_and_the_parser_agree_on_limits() {
    let engine = Engine::builder()
        .policy(Policy::confined())
        .build()
        .unwrap();
    let matcher =
        "function matches(pattern, text) return airsstack.regex.is_match(pattern, text) end";
    engine.eval(&Script::from_source(matcher)).result.unwrap();
    let values = json!([
        0,
        30,
        -1,
        "lots",
        "",
        "30",
        "0",
        "1_000",
        "64MiB",
        " 64 mb ",
        "1.5GiB",
        "0K",
        "30s",
        "1M 30S",
        "1.5h",
        "5 fortnights",
        "none",
        "NONE"
    ]);
    let schema = Policy::schema();
    for table in ["limits", "service"] {
        for (key, rule) in schema["properties"][table]["properties"]
            .as_object()
            .unwrap()
        {
            for value in values.as_array().unwrap() {
                let accepted = match value {
                    Value::String(text) => engine
                        .call("matches", (&rule["pattern"], text))
                        .result
                        .unwrap(),
                    number => {
                        rule["type"] != "string" && number.as_i64() >= rule["minimum"].as_i64()
                    }
                };
                let text = format!("version = 1\n{table}.{key} = {value}");
                let parsed = PolicyLoader::new().load_text("policy.toml", &text);
                assert_eq!(accepted, parsed.is_ok(), "{text}");
            }
        }
    }
}
