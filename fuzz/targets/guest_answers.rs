//! A guest answers with any bytes. The host must read them or refuse them, and never panic.
#![no_main]

use std::collections::BTreeMap;

use airsl_fuzz::guest::{GUEST, Program};
use airsl_wasm::{Engine, Policy, Script};
use libfuzzer_sys::fuzz_target;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// One of each shape that an embedder's type can ask for.
#[derive(Deserialize)]
#[expect(dead_code, reason = "only the reading is under test")]
enum Shape {
    A,
    B(Option<Box<Shape>>),
    C(u8, f32, char),
    D {
        a: Vec<Shape>,
        b: BTreeMap<i16, String>,
    },
}

fn read_as<T: DeserializeOwned>(script: &Script) {
    let builder = Engine::builder().policy(Policy::confined());
    let engine = builder.runtime(&GUEST.runtime).build().unwrap();
    if let Err(error) = engine.eval_to::<T>(script).result {
        let shown = error.to_string();
        assert!(!shown.contains('\x1b'), "a terminal would obey {shown:?}");
    }
}

fuzz_target!(|bytes: &[u8]| {
    let [case, answer @ ..] = bytes else { return };
    // Most inputs are `returned`, which is case 0, and one is a case that does not exist.
    let case = if *case < 8 { *case } else { 0 };
    let script = Program::default().ending_in(case, &answer[..answer.len().min(32 << 10)]);
    read_as::<serde_json::Value>(&script);
    read_as::<Shape>(&script);
});
