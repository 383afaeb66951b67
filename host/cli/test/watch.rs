//! `test --watch`: running again when the code changes.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use airsl_wasm::{Policy, Script};
use walkdir::WalkDir;

use super::Args;
use super::suite::Suite;
use crate::signals;
use crate::terminal::{Failure, Finished, one_line};

const SHORTEST_PAUSE: Duration = Duration::from_millis(150);
/// So that a large tree takes only a small share of a core.
const PAUSE_PER_LOOK: u32 = 10;

pub fn main(args: &Args) -> Finished {
    // A mistake that is there from the start may be in the flags, where no edit can mend it.
    drop(args.resolve_policy()?);
    // An edit may grant programs later.
    signals::end_children_too(&Policy::trusted())?;
    // Looked at before the run, so that an edit during it is not missed.
    let mut files = look(args, &Files::new());
    loop {
        let suite = args.resolve_policy();
        let suite = suite.and_then(|policy| Suite::new(args, policy));
        let _exit_code = suite
            .and_then(|suite| super::run(args, &suite))
            .unwrap_or_else(Failure::report);
        args.reporter
            .note("\nWatching for changes. Press Ctrl-C to stop.")?;
        let changed = wait_for_change(args, &mut files);
        let changed = one_line(&changed.to_string_lossy());
        args.reporter.note(&format!("\n{changed} has changed.\n"))?;
    }
}

type Files = BTreeMap<PathBuf, Look>;

#[derive(Clone, Copy)]
struct Look {
    stamp: (u64, u64, i64, i64),
    /// Of the contents, so that a test which writes the same file on each run does not cause the next.
    digest: u64,
}

/// Gives a file that changed, once a look finds no further change: editors save in several steps.
fn wait_for_change(args: &Args, files: &mut Files) -> PathBuf {
    let (mut pause, mut changed) = (SHORTEST_PAUSE, None);
    loop {
        thread::sleep(pause);
        let began = Instant::now();
        let now = look(args, files);
        pause = SHORTEST_PAUSE.max(began.elapsed() * PAUSE_PER_LOOK);
        let digest = |files: &Files, path: &Path| files.get(path).map(|look| look.digest);
        let mut paths = now.keys().chain(files.keys());
        let found = paths.find(|path| digest(&now, path) != digest(files, path));
        let found = found.cloned();
        *files = now;
        match (found, changed.take()) {
            (None, Some(settled)) => return settled,
            (found, earlier) => changed = earlier.or(found),
        }
    }
}

fn look(args: &Args, before: &Files) -> Files {
    let look_at = |path: PathBuf| {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        let stamp = (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        if let Some(&same) = before.get(&path).filter(|look| look.stamp == stamp) {
            return Some((path, same));
        }
        let (contents, mut hasher) = (Script::from_file(&path).ok(), DefaultHasher::new());
        contents.as_ref().map(Script::source).hash(&mut hasher);
        let digest = hasher.finish();
        Some((path, Look { stamp, digest }))
    };
    watched(args).into_iter().filter_map(look_at).collect()
}

fn watched(args: &Args) -> Vec<PathBuf> {
    let tests = match args.path().is_file() {
        true => directory_of(args.path()),
        false => args.path(),
    };
    let others = (args.lib.iter())
        .chain(&args.extension)
        .chain(&args.policy.tenancy().policy_dir);
    let trees = others.map(PathBuf::as_path).chain([tests]);
    // A policy may extend one beside it.
    let policies = args.policy.files().filter(|file| file.is_file());
    let beside_policies = policies.map(|file| WalkDir::new(directory_of(file)).max_depth(1));
    let is_code = |path: &PathBuf| {
        path.extension()
            .is_some_and(|end| end == "lua" || end == "toml")
    };
    (trees.map(WalkDir::new).chain(beside_policies))
        .flat_map(|tree| tree.into_iter().flatten())
        .map(walkdir::DirEntry::into_path)
        .filter(is_code)
        .chain(args.policy.files().chain([args.path()]).map(Into::into))
        .collect()
}

fn directory_of(file: &Path) -> &Path {
    let parent = file.parent().filter(|name| !name.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}
