//! A policy file loads or is refused, and does the same as a Windows editor would save it.
#![no_main]

use airsl_fuzz::Scratch;
use airsl_wasm::PolicyLoader;
use libfuzzer_sys::fuzz_target;

/// Whether loading would open a file that this target did not write.
fn extends_another_directory(text: &str) -> bool {
    let table = text
        .trim_start_matches('\u{feff}')
        .parse::<toml::Table>()
        .unwrap_or_default();
    let parent = table.get("extends").and_then(toml::Value::as_str);
    parent.is_some_and(|parent| parent.contains(['/', '$', '~']))
}

fuzz_target!(|text: &str| {
    if extends_another_directory(text) {
        return;
    }
    let scratch = Scratch::default();
    scratch.write("_base.toml", "version = 1\nlimits.memory = '8MiB'");
    let root = scratch.root().to_str().unwrap();
    let loader = PolicyLoader::new().var("ROOT", root).tenant("acme");
    let load = |text: &str| {
        let loaded = loader.load(scratch.write("policy.toml", text));
        loaded
            .map(|loaded| loaded.into_policy())
            .map_err(|error| error.to_string())
    };
    let policy = load(text);
    if let Ok(policy) = &policy {
        assert!(
            policy.excesses(policy).is_empty(),
            "a policy is within itself"
        );
    }
    // A line ending inside a multi-line string is part of the value.
    if !["\r", "\u{feff}", "'''", "\"\"\""]
        .iter()
        .any(|mark| text.contains(mark))
    {
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(load(&saved).ok(), policy.ok());
    }
});
