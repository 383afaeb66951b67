//! No mix of file, `extends` and flags yields more than the ceiling.
//!
//! The judge here is a model of its own, which shares nothing with `Policy::excesses`.

use std::cell::Cell;
use std::time::Duration;

use airsl_wasm::{ChildEnvironment, Policy, PolicyLoader};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::write_policy;
use crate::support::Scratch;

const CASES: u32 = 1500;
/// Every so many cases are also put to the command, with real flags.
const COMMAND_EVERY: u32 = 25;

/// A grant's key and flag, and its spellings, each with the things that it reaches.
type Kind = (
    &'static str,
    &'static str,
    &'static [(&'static str, &'static str)],
);
const ROOTS: &[(&str, &str)] = &[
    ("a", "xy"),
    ("a/x", "x"),
    ("a/y", "y"),
    ("a-b", "z"),
    ("a/link", "z"),
    ("a/../a-b", "z"),
    (".", "xyzw"),
];
const KINDS: [Kind; 5] = [
    ("fs.read", "--allow-read", ROOTS),
    ("fs.write", "--allow-write", ROOTS),
    ("env.read", "--allow-env", &[("A", "x"), ("a", "y")]),
    (
        "proc.run",
        "--allow-exec",
        &[("git", "x"), ("/bin/git", "y")],
    ),
    (
        "http.hosts",
        "--allow-net",
        &[
            ("*.a.test", "xyz"),
            ("b.a.test", "xy"),
            ("b.a.test:1", "x"),
            ("a.test", "w"),
        ],
    ),
];
const LIMITS: [(&str, &str, &str); 6] = [
    ("memory", "--memory-limit", ""),
    ("instructions", "--instruction-limit", ""),
    ("fuel", "--fuel", ""),
    ("timeout", "--timeout", "s"),
    ("output", "--output-limit", ""),
    ("disk", "--disk-limit", ""),
];
const LANGUAGES: [&str; 3] = ["minimal", "restricted", "full"];

/// One file, or the flags.
#[derive(Clone, Debug)]
struct Layer {
    language: Option<usize>,
    inherit: Option<bool>,
    /// A kind and a spelling.
    grants: Vec<(usize, usize)>,
    limits: [Option<Option<u64>>; 6],
}

fn layer(most_grants: usize, stated: f64) -> impl Strategy<Value = Layer> {
    let grant = (0..KINDS.len()).prop_flat_map(|kind| (Just(kind), 0..KINDS[kind].2.len()));
    let limit = proptest::option::weighted(
        stated,
        select(vec![Some(1 << 20), Some(1 << 26), Some(1 << 32), None]),
    );
    (
        proptest::option::weighted(stated, 0..LANGUAGES.len()),
        proptest::option::weighted(stated, any::<bool>()),
        proptest::collection::vec(grant, 0..=most_grants),
        proptest::array::uniform6(limit),
    )
        .prop_map(|(language, inherit, grants, limits)| Layer {
            language,
            inherit,
            grants,
            limits,
        })
}

fn amount(value: Option<u64>, unit: &str) -> String {
    value.map_or("none".into(), |value| format!("{value}{unit}"))
}

fn children(inherit: bool) -> &'static str {
    if inherit { "inherit" } else { "granted" }
}

impl Layer {
    fn spellings(&self, kind: usize) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.grants
            .iter()
            .filter(move |grant| grant.0 == kind)
            .map(move |grant| KINDS[kind].2[grant.1])
    }

    fn toml(&self, extends: &str) -> String {
        let mut lines = vec![format!("extends = '{extends}'")];
        lines.extend(
            self.language
                .map(|language| format!("language = '{}'", LANGUAGES[language])),
        );
        lines.extend(
            self.inherit
                .map(|inherit| format!("capabilities.proc.child_env = '{}'", children(inherit))),
        );
        for (kind, (key, ..)) in KINDS.iter().enumerate() {
            lines.push(format!(
                "capabilities.{key} = {:?}",
                Vec::from_iter(self.spellings(kind).map(|spelling| spelling.0))
            ));
        }
        for ((key, _, unit), limit) in LIMITS.iter().zip(self.limits) {
            lines.extend(limit.map(|value| format!("limits.{key} = '{}'", amount(value, unit))));
        }
        lines.join("\n")
    }

    fn flags(&self) -> Vec<String> {
        let grants = self
            .grants
            .iter()
            .map(|&(kind, spelling)| format!("{}={}", KINDS[kind].1, KINDS[kind].2[spelling].0));
        let limits = LIMITS
            .iter()
            .zip(self.limits)
            .filter_map(|((_, flag, unit), limit)| {
                Some(format!("{flag}={}", amount(limit?, unit)))
            });
        grants
            .chain(limits)
            .chain(
                self.inherit
                    .map(|inherit| format!("--child-env={}", children(inherit))),
            )
            .collect()
    }

    /// What [`flags`](Self::flags) do, through the library.
    fn apply(&self, scratch: &Scratch, mut policy: Policy) -> Policy {
        let (mut grants, mut limits) = (policy.grants().clone(), policy.limits());
        for &(kind, spelling) in &self.grants {
            let text = KINDS[kind].2[spelling].0;
            grants = match kind {
                0 => grants.allow_read(scratch.path(text)),
                1 => grants.allow_write(scratch.path(text)),
                2 => grants.allow_env(text),
                3 => grants.allow_exec(text),
                _ => grants.allow_net(text.parse().unwrap()),
            };
        }
        for (which, value) in self
            .limits
            .iter()
            .enumerate()
            .filter_map(|(which, limit)| Some((which, (*limit)?)))
        {
            limits = match which {
                0 => limits.with_memory(value),
                1 => limits.with_instructions(value),
                2 => limits.with_fuel(value),
                3 => limits.with_timeout(value.map(Duration::from_secs)),
                4 => limits.with_output(value),
                _ => limits.with_disk(value),
            };
        }
        if let Some(inherit) = self.inherit {
            policy = policy.with_child_environment(if inherit {
                ChildEnvironment::Inherit
            } else {
                ChildEnvironment::Granted
            });
        }
        policy.with_grants(grants).with_limits(limits)
    }

    /// The limits of this layer as a ceiling on top of `confined`, with no limit as the largest number.
    fn bounds(&self) -> [u64; 6] {
        let stated = |which: usize, default| {
            self.limits[which].map_or(default, |value| value.unwrap_or(u64::MAX))
        };
        let instructions = stated(1, 100_000_000);
        let fuel = stated(2, instructions.saturating_mul(200).max(2_000_000_000));
        [
            stated(0, 64 << 20),
            instructions,
            fuel,
            stated(3, u64::MAX),
            stated(4, u64::MAX),
            stated(5, u64::MAX),
        ]
    }

    fn assert_bounds(&self, scratch: &Scratch, policy: &Policy) {
        let (grants, limits) = (policy.grants(), policy.limits());
        assert!(!grants.is_unrestricted());
        let language = LANGUAGES
            .iter()
            .position(|name| *name == policy.language().to_string());
        assert!(language.unwrap() <= self.language.unwrap_or(1));
        assert!(
            policy.child_environment() == ChildEnvironment::Granted || self.inherit == Some(true)
        );
        let relative = |root: &std::path::Path| match root
            .strip_prefix(&scratch.root)
            .unwrap()
            .to_str()
            .unwrap()
        {
            "" => ".".to_owned(),
            inner => inner.to_owned(),
        };
        let held: [Vec<String>; 5] = [
            grants.read_roots().map(relative).collect(),
            grants.write_roots().map(relative).collect(),
            grants.variables().map(Into::into).collect(),
            grants.programs().map(Into::into).collect(),
            grants.hosts().map(ToString::to_string).collect(),
        ];
        for (kind, held) in held.iter().enumerate() {
            let allowed = String::from_iter(self.spellings(kind).map(|spelling| spelling.1));
            for name in held {
                let (_, reach) = KINDS[kind]
                    .2
                    .iter()
                    .find(|spelling| spelling.0 == name)
                    .unwrap();
                assert!(reach.chars().all(|thing| allowed.contains(thing)), "{name}");
            }
        }
        let seconds = limits.timeout().map(|time| time.as_secs());
        let values = [
            limits.memory(),
            limits.instructions(),
            limits.fuel(),
            seconds,
            limits.output(),
            limits.disk(),
        ];
        for (value, bound) in values.into_iter().zip(self.bounds()) {
            assert!(value.unwrap_or(u64::MAX) <= bound, "{limits:?}");
        }
    }
}

#[test]
fn no_mix_of_file_extends_and_flags_yields_more_than_the_ceiling() {
    let scratch = Scratch::new();
    scratch.write("a/x", "");
    scratch.write("a-b/z", "");
    std::os::unix::fs::symlink("../a-b", scratch.path("a/link")).unwrap();
    let presets = select(vec![
        "pure", "pure", "confined", "confined", "confined", "trusted",
    ]);
    let mixes = (
        layer(24, 0.6),
        presets,
        proptest::collection::vec(layer(2, 0.12), 0..=3),
        layer(2, 0.12),
    );
    let (accepted, refused) = (Cell::new(0), Cell::new(0));
    let config = Config {
        cases: CASES,
        rng_seed: RngSeed::Fixed(0x5eed),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&mixes, |(ceiling, preset, files, flags)| {
        write_policy(&scratch, "c.toml", &ceiling.toml("confined"));
        let mut source = preset.to_owned();
        for (depth, file) in files.iter().enumerate() {
            let path = scratch.path(&format!("{depth}.toml")).display().to_string();
            write_policy(&scratch, &path, &file.toml(&source));
            source = path;
        }
        let loader = PolicyLoader::new().ceiling(scratch.path("c.toml"));
        let loaded = loader.load_with(&source, |policy| flags.apply(&scratch, policy));
        let tally = if loaded.is_ok() { &accepted } else { &refused };
        tally.set(tally.get() + 1);
        match &loaded {
            Ok(loaded) => ceiling.assert_bounds(&scratch, loaded.policy()),
            Err(error) => assert!(!error.excesses().is_empty(), "{error}"),
        }
        if tally.get() % COMMAND_EVERY == 0 {
            let mut command =
                scratch.command(&["doctor", "--ceiling", "c.toml", "--policy", &source]);
            let ran = crate::support::finish(command.args(flags.flags()), b"");
            match &loaded {
                Ok(loaded) => {
                    let (grants, fuel) =
                        (loaded.policy().grants(), loaded.policy().limits().fuel());
                    let shown = ran.ok();
                    assert!(
                        shown.contains(&format!("grants:       {grants}\n")),
                        "{shown}"
                    );
                    assert!(
                        fuel.is_none_or(|fuel| shown.contains(&format!(" {fuel} fuel\n"))),
                        "{shown}"
                    );
                }
                Err(error) => assert_eq!(
                    (ran.code, ran.stderr.lines().count()),
                    (2, error.excesses().len() + 1)
                ),
            }
        }
        Ok(())
    });
    outcome.unwrap();
    // A loader that refused everything would pass the rest.
    assert!(
        accepted.get() > CASES / 10 && refused.get() > CASES / 10,
        "{accepted:?} {refused:?}"
    );
}
