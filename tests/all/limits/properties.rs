//! Properties over generated input. The seed is fixed, so a failure repeats.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use airsl_wasm::{Policy, Script};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use super::{engine, within};
use crate::support::Scratch;

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(54),
        failure_persistence: None,
        ..Config::default()
    })
}

/// Deeper than any generated path can climb, so that even an escape stays in the scratch directory.
const BASE: &str = "1/2/3/4/5/6/7/8/9/10/11/12/13/14/15/16";
const DIRECTORIES: [&str; 5] = ["root", "root/a", "root-old", "out", "out/a"];

fn relative_path(most: usize) -> impl Strategy<Value = String> {
    let names = select(
        &[
            "root", "root-old", "out", "a", "b", "c", "b", "c", "file", "file", "..", "..", ".",
        ][..],
    );
    vec(names, 1..=most).prop_map(|names| names.join("/"))
}

/// From one of the directories that exist.
fn path() -> impl Strategy<Value = String> {
    (select(&DIRECTORIES[..]), relative_path(3)).prop_map(|(start, rest)| format!("{start}/{rest}"))
}

/// Where each link is, what it points at, and whether it does so by an absolute path.
fn links() -> impl Strategy<Value = BTreeMap<String, (String, bool)>> {
    let place = (select(&DIRECTORIES[..]), select(&["b", "c"][..]))
        .prop_map(|(directory, name)| format!("{directory}/{name}"));
    let absolute = prop_oneof![path(), select(&DIRECTORIES[..]).prop_map(String::from)];
    let target = prop_oneof![(relative_path(2), Just(false)), (absolute, Just(true))];
    btree_map(place, target, 0..8)
}

/// Everything in the scratch directory but the root, with its contents.
fn outside(scratch: &Scratch, root: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let entries = walkdir::WalkDir::new(&scratch.root)
        .sort_by_file_name()
        .into_iter();
    let describe = |entry: walkdir::DirEntry| {
        let contents = if entry.file_type().is_file() {
            fs::read(entry.path()).unwrap()
        } else {
            Vec::new()
        };
        (entry.into_path(), contents)
    };
    entries
        .filter_entry(|entry| entry.path() != root)
        .map(|entry| describe(entry.unwrap()))
        .collect()
}

#[test]
fn on_random_trees_reads_agree_with_the_system_and_nothing_outside_the_root_changes() {
    let script = Script::from_source(
        "function read(path) local ok, text = pcall(airsstack.fs.read, path) return ok and text or nil end
         function change(name, a, b) return (pcall(airsstack.fs[name], a, b)) end",
    );
    let operations = [
        "write",
        "append",
        "atomic_write",
        "create_exclusive",
        "mkdir",
        "remove",
        "remove_dir",
        "copy",
        "rename",
    ];
    let changes = vec((select(operations.to_vec()), path(), path()), 20);
    let [allowed, refused, changed] = [const { std::cell::Cell::new(0) }; 3];
    let checked = runner(100).run(
        &(links(), vec(path(), 40), changes),
        |(links, reads, changes)| {
            let scratch = Scratch::new();
            let base = scratch.path(BASE);
            for directory in DIRECTORIES {
                scratch.write(&format!("{BASE}/{directory}/file"), directory);
            }
            for (place, (target, absolute)) in links {
                symlink(
                    if absolute {
                        base.join(target)
                    } else {
                        target.into()
                    },
                    base.join(place),
                )
                .unwrap();
            }
            let root = base.join("root");
            let engine = engine(Policy::confined().with_grants(within(&root)));
            engine.eval(&script).result.unwrap();

            // As in airsl, `file/.` is the file, which the system would refuse.
            for path in reads
                .iter()
                .map(|path| base.join(path).components().collect::<PathBuf>())
            {
                let read: Option<String> = engine.call("read", (&path,)).result.unwrap();
                match path.canonicalize() {
                    Ok(real) if real.is_file() => {
                        let inside = real.starts_with(&root);
                        (if inside { &allowed } else { &refused }).update(|count| count + 1);
                        prop_assert_eq!(
                            read,
                            inside.then(|| fs::read_to_string(real).unwrap()),
                            "{:?}",
                            path
                        );
                    }
                    _ => prop_assert!(
                        read.is_none_or(|text| ["root", "root/a"].contains(&&*text)),
                        "{:?}",
                        path
                    ),
                }
            }
            let before = outside(&scratch, &root);
            for (name, a, b) in changes {
                let done: bool = engine
                    .call("change", (name, base.join(a), base.join(b)))
                    .result
                    .unwrap();
                changed.update(|count| count + u32::from(done));
            }
            prop_assert_eq!(outside(&scratch, &root), before);
            Ok(())
        },
    );
    checked.unwrap();
    let counts = [allowed.get(), refused.get(), changed.get()];
    assert!(
        counts.iter().all(|&count| count > 50),
        "too few telling cases: {counts:?}"
    );
}

fn json() -> impl Strategy<Value = Value> {
    use proptest::num::f64::{NEGATIVE, NORMAL, POSITIVE, SUBNORMAL, ZERO};
    let text = || vec(any::<char>(), 0..8).prop_map(String::from_iter);
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        prop_oneof![any::<i64>(), -9..9_i64, Just(i64::MIN), Just(i64::MAX)].prop_map(Value::from),
        (POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO).prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    scalar.prop_recursive(5, 60, 6, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..6).prop_map(Value::from),
            btree_map(text(), inner, 0..6).prop_map(Value::from_iter),
        ]
    })
}

#[test]
fn json_survives_decoding_and_encoding() {
    let engine = engine(Policy::pure());
    let source = "function round_trip(text, encoder) return airsstack.json[encoder](airsstack.json.decode(text)) end";
    engine.eval(&Script::from_source(source)).result.unwrap();
    let checked = runner(500).run(&json(), |value| {
        for (text, encoder) in [
            (format!("{value:#}"), "encode"),
            (value.to_string(), "encode_pretty"),
        ] {
            let encoded: String = engine.call("round_trip", (text, encoder)).result.unwrap();
            prop_assert_eq!(&serde_json::from_str::<Value>(&encoded).unwrap(), &value);
        }
        Ok(())
    });
    checked.unwrap();
}
