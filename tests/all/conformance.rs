//! The cases in `tests/conformance`, whose expected results were recorded from airsl 0.1.4.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{BINARY, Scratch, cases, finish};

const EXPECTATIONS: [&str; 3] = ["stdout", "status", "stderr_has"];

fn mismatch(case: &Path) -> Option<String> {
    let (work, temporary) = (Scratch::new(), Scratch::new());
    work.copy_from(case);
    let [stdout, status, stderr_has] = EXPECTATIONS.map(|name| {
        fs::remove_file(work.path(name)).ok();
        String::from_utf8_lossy(&fs::read(case.join(name)).unwrap_or_default()).into_owned()
    });
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "umask 022; exec sh ./cmd"])
        .current_dir(&work.root);
    for (name, _) in
        std::env::vars().filter(|(name, _)| name == "AIRSL_DEBUG" || name.starts_with("LUA_"))
    {
        shell.env_remove(name);
    }
    shell
        .env("AIRSL", BINARY)
        .env("PWD", &work.root)
        .env("TMPDIR", &temporary.root);
    let ran = finish(shell.env("TZ", "UTC").env("LC_ALL", "C"), b"");
    let matches = ran.stdout == stdout
        && ran.code.to_string() == status.trim()
        && stderr_has
            .lines()
            .all(|fragment| ran.stderr.contains(fragment));
    (!matches).then(|| {
        format!(
            "{}\nwanted {stdout:?}, {status:?}, {stderr_has:?}\ngot {ran:#?}",
            case.display()
        )
    })
}

#[test]
fn every_case_recorded_from_airsl_gives_the_same_result() {
    let cases = cases("tests/conformance");
    assert_eq!(cases.len(), 67);
    let mismatches: Vec<_> = cases.iter().filter_map(|case| mismatch(case)).collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n\n"));
}
