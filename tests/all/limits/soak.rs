//! One process after 10,000 runs of every outcome.
#![cfg(target_os = "linux")]

use std::process::Command;
use std::time::Duration;

use airsl_wasm::{
    Call, CancelToken, Engine, LanguageSurface, Outcome, Policy, ResourceLimits, Script,
};

use super::process_table::processes;
use super::{eventually, make_fifo, within};
use crate::support::Scratch;

const NAME: &str = "limits::soak::ten_thousand_mixed_runs_leave_no_memory_files_or_threads_behind";
const ALONE: &str = "AIRSL_WASM_SOAK_ALONE";
const RUNS: usize = 10_000;
/// The allocator's own wandering; a leak of 420 bytes a run would pass it.
const SLACK_KIB: u64 = 4096;

#[derive(Debug)]
struct Footprint {
    resident_kib: u64,
    files: usize,
    threads: usize,
}

fn footprint() -> Footprint {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let resident = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .unwrap();
    let count = |directory| std::fs::read_dir(directory).unwrap().count();
    Footprint {
        resident_kib: resident.trim_end_matches("kB").trim().parse().unwrap(),
        files: count("/proc/self/fd"),
        threads: count("/proc/self/task"),
    }
}

/// Each but the first ends with a file open.
fn mix() -> Vec<(Outcome, ResourceLimits, &'static str)> {
    let none = ResourceLimits::none();
    let brief = none.with_timeout(Some(Duration::from_millis(3)));
    vec![
        (
            Outcome::Ok,
            none,
            "held:close() print(airsstack.json.encode(airsstack.fs.list(arg[1])))",
        ),
        (Outcome::Ok, none, "airsstack.proc.run({'true'})"),
        (Outcome::Error, none, "error('no')"),
        (Outcome::Error, none, "airsstack.fs.read('/ungranted')"),
        (Outcome::Error, none, "not lua"),
        (
            Outcome::Instructions,
            none.with_instructions(Some(10_000)),
            "while true do end",
        ),
        (
            Outcome::Fuel,
            none.with_fuel(Some(1_000_000)),
            "while true do end",
        ),
        (
            Outcome::Memory,
            none.with_memory(Some(256 << 10)),
            "local s = 'x' while true do s = s .. s end",
        ),
        (Outcome::Timeout, brief, "while true do end"),
        (
            Outcome::Timeout,
            brief,
            "airsstack.fs.read(arg[1] .. '/queue')",
        ),
        (
            Outcome::Timeout,
            brief,
            "airsstack.proc.run({'sleep', '3600'})",
        ),
        (
            Outcome::Output,
            none.with_output(Some(10)),
            "while true do print('more') end",
        ),
        (
            Outcome::Disk,
            none.with_disk(Some(1)),
            "airsstack.fs.atomic_write(arg[1] .. '/out', 'more')",
        ),
        (
            Outcome::Cancelled,
            none,
            "airsstack.env.get('CANCEL') while true do end",
        ),
    ]
}

fn run_mix(scratch: &Scratch, runs: usize) {
    let grants = within(&scratch.root)
        .allow_exec("true")
        .allow_exec("sleep")
        .allow_env("CANCEL");
    let policy = Policy::confined()
        .with_language(LanguageSurface::Full)
        .with_grants(grants);
    for (outcome, limits, source) in mix().into_iter().cycle().take(runs) {
        let token = CancelToken::new();
        let trigger = token.clone();
        let builder = Engine::builder()
            .policy(policy.clone().with_limits(limits))
            .audit(move |record| {
                if record.target == "CANCEL" {
                    trigger.cancel();
                }
                Ok(())
            });
        let script = Script::from_source(format!(
            "held = assert(io.open(arg[1] .. '/file')) {source}"
        ))
        .with_args([scratch.root.to_str().unwrap()]);
        let run = builder
            .build()
            .unwrap()
            .run(Call::eval(&script).with_cancel(&token));
        assert_eq!(run.usage.outcome, outcome, "{source}: {:?}", run.result);
    }
}

#[test]
fn ten_thousand_mixed_runs_leave_no_memory_files_or_threads_behind() {
    // Other tests' threads and files would be counted, so this one starts itself again alone.
    if std::env::var_os(ALONE).is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let output = alone
            .args(["--exact", NAME])
            .env(ALONE, "1")
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success() && printed.contains("1 passed"),
            "{printed}"
        );
        return;
    }
    let scratch = Scratch::new();
    scratch.write("file", "text");
    make_fifo(&scratch, "queue");
    // Pools and the reactor's thread are set up on first use.
    run_mix(&scratch, 20 * mix().len());
    let before = footprint();
    run_mix(&scratch, RUNS);
    let after = footprint();
    assert!(
        after.resident_kib <= before.resident_kib + SLACK_KIB
            && after.files <= before.files
            && after.threads <= before.threads,
        "{before:?} became {after:?}"
    );
    let own_id = std::process::id().cast_signed();
    eventually("the only child is `ps` itself", || {
        processes()
            .iter()
            .filter(|process| process.parent == own_id)
            .count()
            == 1
    });
    run_mix(&scratch, 1);
}
