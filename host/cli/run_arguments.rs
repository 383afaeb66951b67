//! Telling `run`'s own flags from the script's arguments.
//!
//! airsl reads its flags after SCRIPT too, up to the first argument, and scripts rely on that. It
//! also lets whoever supplies the arguments widen the policy. So only airsl's own flags count
//! there, and none does once a newer preset, a policy file, a tenant or a ceiling has been named.

use std::ffi::{OsStr, OsString};

use clap::Args;

const AIRSL_PRESETS: [&str; 3] = ["trusted", "confined", "pure"];
const AIRSL_SWITCHES: [&str; 3] = ["--fail-open", "--help", "-h"];
const AIRSL_OPTIONS: [&str; 7] = [
    "--policy",
    "--allow-read",
    "--allow-write",
    "--allow-env",
    "--allow-exec",
    "--memory-limit",
    "--instruction-limit",
];
const SEALING_OPTIONS: [&str; 3] = ["--tenant", "--policy-dir", "--ceiling"];

type Words = std::iter::Peekable<std::vec::IntoIter<OsString>>;

/// Rewrites `run FLAGS SCRIPT FLAGS ARGS` as `run FLAGS FLAGS -- SCRIPT ARGS`.
pub fn regroup(command_line: Vec<OsString>) -> Vec<OsString> {
    if command_line.get(1).is_none_or(|command| command != "run") {
        return command_line;
    }
    let mut words = command_line.into_iter().peekable();
    let mut flags: Vec<OsString> = words.by_ref().take(2).collect();
    let (mut sealed, mut inline) = (false, false);
    while !inline && let Some(word) = words.next_if(is_flag) {
        let flag = Flag::take(word, &mut words, takes_value);
        sealed |= flag.seals();
        inline = flag.name.starts_with("-e") || flag.name == "--eval";
        flags.extend(flag.words);
    }
    // Flags may follow `-e CODE`, which stands in no script's place.
    while inline
        && !sealed
        && let Some(word) = words.next_if(is_flag)
    {
        let flag = Flag::take(word, &mut words, takes_value);
        sealed |= flag.seals();
        flags.extend(flag.words);
    }
    let separated = (!(inline && sealed)) && words.next_if(|word| word == "--").is_some();
    let script = if inline { None } else { words.next() };
    if script.is_some() && !separated && !sealed {
        while !sealed && let Some(word) = words.next_if(is_airsl_flag) {
            let flag = Flag::take(word, &mut words, |name| AIRSL_OPTIONS.contains(&name));
            sealed |= flag.seals();
            flags.extend(flag.words);
        }
        words.next_if(|word| !sealed && word == "--");
    }
    flags
        .into_iter()
        .chain(["--".into()])
        .chain(script)
        .chain(words)
        .collect()
}

struct Flag {
    name: String,
    value: Option<String>,
    words: Vec<OsString>,
}

impl Flag {
    fn take(word: OsString, rest: &mut Words, takes_value: impl Fn(&str) -> bool) -> Self {
        let text = word.to_string_lossy().into_owned();
        let mut words = vec![word];
        if let Some((name, value)) = text.split_once('=') {
            return Self {
                name: name.into(),
                value: Some(value.into()),
                words,
            };
        }
        words.extend(rest.next_if(|_| takes_value(&text)));
        Self {
            name: text,
            value: words.get(1).map(|value| value.to_string_lossy().into()),
            words,
        }
    }

    fn seals(&self) -> bool {
        let is_newer = self
            .value
            .as_deref()
            .is_some_and(|value| !AIRSL_PRESETS.contains(&value));
        SEALING_OPTIONS.contains(&self.name.as_str()) || (self.name == "--policy" && is_newer)
    }
}

fn is_flag(word: &OsString) -> bool {
    word.as_encoded_bytes().starts_with(b"-") && word != "-" && word != "--"
}

fn is_airsl_flag(word: &OsString) -> bool {
    let text = OsStr::to_string_lossy(word);
    let name = text.split_once('=').map_or(&*text, |(name, _)| name);
    AIRSL_OPTIONS.contains(&name) || AIRSL_SWITCHES.contains(&&*text)
}

fn takes_value(name: &str) -> bool {
    thread_local! {
        static RUN: clap::Command = crate::run::Args::augment_args(clap::Command::new("run"));
    }
    let is_named = |arg: &clap::Arg| match name.strip_prefix("--") {
        Some(long) => arg.get_long() == Some(long),
        None => arg
            .get_short()
            .is_some_and(|short| name == format!("-{short}")),
    };
    RUN.with(|run| {
        run.get_arguments()
            .any(|arg| is_named(arg) && arg.get_action().takes_values())
    })
}
