//! What `ps` says about the processes on the machine.

use std::process::Command;

pub struct Process {
    pub id: i32,
    pub parent: i32,
    pub group: i32,
    pub resident_kib: u64,
}

/// Those that are running; zombies are left out.
pub fn processes() -> Vec<Process> {
    let listing = Command::new("ps")
        .args(["-A", "-o", "pid=,ppid=,pgid=,rss=,stat="])
        .output()
        .unwrap();
    assert!(listing.status.success());
    let parse = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        (!fields[4].starts_with('Z')).then(|| Process {
            id: fields[0].parse().unwrap(),
            parent: fields[1].parse().unwrap(),
            group: fields[2].parse().unwrap(),
            resident_kib: fields[3].parse().unwrap(),
        })
    };
    String::from_utf8(listing.stdout)
        .unwrap()
        .lines()
        .filter_map(parse)
        .collect()
}

pub fn is_running(id: i32) -> bool {
    processes().iter().any(|process| process.id == id)
}
