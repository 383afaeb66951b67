//! The cases in `tests/hosts`, under this crate's own host.

use std::collections::BTreeMap;

use airsl_wasm::{
    Engine, Error, GrantSet, HostModule, HostResult, LanguageSurface, Policy, Script,
};
use serde_json::Value;

use crate::support::{Scratch, repository};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    language: Option<String>,
    #[serde(default)]
    features: Vec<String>,
    memory: Option<u64>,
    instructions: Option<u64>,
    #[serde(default)]
    stdout: String,
    value: Option<Value>,
    error: Option<String>,
    line: Option<u32>,
    #[serde(default)]
    message: String,
}

fn engine(case: &Case, scratch: &Scratch) -> Engine {
    let language = match case.language.as_deref() {
        Some("minimal") => LanguageSurface::Minimal,
        Some("full") => LanguageSurface::Full,
        _ => LanguageSurface::Restricted,
    };
    let (read_only, writable) = (scratch.path("ro"), scratch.path("rw"));
    let grants = GrantSet::none()
        .allow_read(read_only)
        .allow_read(&writable)
        .allow_write(&writable);
    let grants = (1..=400).fold(grants, |grants, n| grants.allow_env(format!("FILL_{n}")));
    let usual = Policy::confined().limits();
    let limits = usual
        .with_memory(case.memory.or(usual.memory()))
        .with_instructions(case.instructions.or(usual.instructions()));
    let host = HostModule::new("host")
        .function("add", |_, (a, b): (i64, i64)| Ok(a + b))
        .function("echo", |_, (value,): (Value,)| Ok(value))
        .function("fail", |_, ()| -> HostResult<()> {
            Err("out of stock".into())
        });
    let policy = Policy::confined()
        .with_language(language)
        .with_grants(grants)
        .with_limits(limits);
    let policy = Policy::standard()
        .features()
        .fold(policy, |policy, feature| {
            policy.with_feature(feature, case.features.contains(&feature.to_string()))
        });
    Engine::builder()
        .policy(policy)
        .module(host)
        .build()
        .unwrap()
}

fn kind(error: &Error) -> &'static str {
    match error {
        Error::Syntax(_) => "syntax",
        Error::Runtime(_) => "runtime",
        Error::Denied(_) => "denied",
        Error::Exit(_) => "exit",
        Error::InstructionLimit(_) => "instructions",
        Error::MemoryLimit(_) => "memory",
        _ => "another",
    }
}

#[test]
fn the_cases_shared_with_other_hosts_pass_here() {
    let cases = std::fs::read(repository("tests/hosts/cases.json")).unwrap();
    let cases: BTreeMap<String, Case> = serde_json::from_slice(&cases).unwrap();
    assert_eq!(
        cases.len(),
        repository("tests/hosts/cases").read_dir().unwrap().count()
    );
    for (name, case) in cases {
        let scratch = Scratch::new();
        scratch.copy_from(&repository("tests/hosts/files"));
        std::fs::create_dir(scratch.path("rw")).unwrap();
        let script = Script::from_file(repository(&format!("tests/hosts/cases/{name}.lua")))
            .unwrap()
            .with_name("case.lua")
            .with_root(scratch.path("ro"))
            .with_args([scratch.root.to_str().unwrap()]);
        let run = engine(&case, &scratch).eval_to::<Value>(&script);
        assert_eq!(String::from_utf8_lossy(&run.stdout), case.stdout, "{name}");
        match run.result {
            Ok(value) => assert_eq!(Some(value), case.value, "{name}"),
            Err(error) => {
                let text = error.to_string();
                let position = case.line.map(|line| format!("case.lua:{line}: "));
                assert_eq!(Some(kind(&error)), case.error.as_deref(), "{name}: {text}");
                assert!(
                    text.starts_with(&position.unwrap_or_default()),
                    "{name}: {text}"
                );
                assert!(text.contains(&case.message), "{name}: {text}");
            }
        }
    }
}
