//! The cases in `tests/containment`: a shell snippet each, and what `expect.json` says of it.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;

use super::HANG_GUARD;
use super::process_table::{Process, processes};
use crate::support::{BINARY, Ran, Scratch, cases};

const KEPT_BYTES: u64 = 256 * 1024;
/// Long enough for a killed process to go, and shorter than any case's child would last.
const LINGER: Duration = Duration::from_secs(15);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expectation {
    status: Option<Vec<i32>>,
    stdout_has: Vec<String>,
    stdout_lacks: Vec<String>,
    stderr_any: Vec<String>,
    stderr_lacks: Vec<String>,
    any_of: Vec<Expectation>,
    max_rss_mib: u64,
}

impl Expectation {
    fn is_met_by(&self, ran: &Ran) -> bool {
        let in_stdout = |text: &String| ran.stdout.contains(text);
        let in_stderr = |text: &String| ran.stderr.to_lowercase().contains(&text.to_lowercase());
        self.status
            .as_ref()
            .is_none_or(|accepted| accepted.contains(&ran.code))
            && self.stdout_has.iter().all(in_stdout)
            && !self.stdout_lacks.iter().any(in_stdout)
            && (self.stderr_any.is_empty() || self.stderr_any.iter().any(in_stderr))
            && !self.stderr_lacks.iter().any(in_stderr)
            && (self.any_of.is_empty() || self.any_of.iter().any(|option| option.is_met_by(ran)))
    }
}

/// The start and the end of a stream of any length.
fn both_ends(mut stream: impl Read) -> String {
    let mut pieces: Vec<Vec<u8>> = Vec::new();
    loop {
        let mut piece = Vec::new();
        if stream
            .by_ref()
            .take(KEPT_BYTES)
            .read_to_end(&mut piece)
            .unwrap()
            == 0
        {
            return String::from_utf8_lossy(&pieces.concat()).into();
        }
        if pieces.len() == 3 {
            pieces.remove(1);
        }
        pieces.push(piece);
    }
}

/// A case's process group, and the descendants seen to leave it.
struct Family {
    leader: i32,
    members: BTreeSet<i32>,
}

impl Family {
    fn running(&mut self) -> Vec<Process> {
        let mut running = processes();
        running.retain(|process| {
            process.group == self.leader
                || self.members.contains(&process.id)
                || self.members.contains(&process.parent)
        });
        self.members = running.iter().map(|process| process.id).collect();
        running
    }

    /// Waits for the last of them, and says what went wrong if anything did.
    fn watch(&mut self, max_rss_mib: u64) -> Option<String> {
        let began = Instant::now();
        let mut leader_seen = began;
        loop {
            let running = self.running();
            if running.is_empty() {
                return None;
            }
            if self.members.contains(&self.leader) {
                leader_seen = Instant::now();
            }
            let resident_mib = running
                .iter()
                .map(|process| process.resident_kib)
                .sum::<u64>()
                / 1024;
            let fault = if resident_mib > max_rss_mib {
                format!("took {resident_mib} MiB")
            } else if leader_seen.elapsed() > LINGER {
                "left a process running".into()
            } else if began.elapsed() > HANG_GUARD {
                "hung".into()
            } else {
                std::thread::sleep(Duration::from_millis(100));
                continue;
            };
            for process in running {
                kill_process(Pid::from_raw(process.id).unwrap(), Signal::KILL).ok();
            }
            return Some(fault);
        }
    }
}

fn fault(case: &Path) -> Option<String> {
    let work = Scratch::new();
    work.copy_from(case);
    let expected: Expectation = serde_json::from_str(&work.read("expect.json")).unwrap();
    let mut shell = Command::new("sh")
        .arg("./cmd")
        .current_dir(&work.root)
        .env_remove("AIRSL_DEBUG")
        .envs([("AIRSL", BINARY), ("LC_ALL", "C"), ("TZ", "UTC")])
        .env("PWD", &work.root)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap();
    let (stdout, stderr) = (shell.stdout.take().unwrap(), shell.stderr.take().unwrap());
    let stdout = std::thread::spawn(|| both_ends(stdout));
    let stderr = std::thread::spawn(|| both_ends(stderr));
    let mut family = Family {
        leader: shell.id().cast_signed(),
        members: BTreeSet::new(),
    };
    let misbehaviour = family.watch(expected.max_rss_mib);
    let ran = Ran {
        code: shell.wait().unwrap().code().unwrap_or(i32::MAX),
        stdout: stdout.join().unwrap(),
        stderr: stderr.join().unwrap(),
    };
    let mismatch = (ran.code > 128 || !expected.is_met_by(&ran)).then(|| {
        format!(
            "exit {}\nstdout: {:.300}\nstderr: {:.600}",
            ran.code, ran.stdout, ran.stderr
        )
    });
    Some(format!(
        "{}: {}",
        case.display(),
        misbehaviour.or(mismatch)?
    ))
}

#[test]
fn every_containment_case_ends_as_it_should_in_bounded_memory_and_leaves_nothing_running() {
    // Compiling the component takes memory that belongs to no case.
    Scratch::new().eval(&[], "return").ok();
    let cases = cases("tests/containment");
    assert_eq!(cases.len(), 33);
    let faults: Vec<_> = cases.iter().filter_map(|case| fault(case)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}
