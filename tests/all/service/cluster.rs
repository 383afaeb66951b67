//! A PostgreSQL server for one test. It listens only on a socket in its own directory.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Scratch, finish};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Cluster(Scratch);

/// Debian keeps the server's programs off the `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten();
    let programs = versions.map(|version| version.unwrap().path().join("bin").join(name));
    programs
        .filter(|file| file.exists())
        .max()
        .unwrap_or(name.into())
}

impl Cluster {
    pub fn new() -> Self {
        let cluster = Self(Scratch::new());
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(cluster.directory(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let settings = [
            "-D",
            "data",
            "-U",
            "airsl",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "--no-sync",
        ];
        finish(cluster.command("initdb").args(settings), b"").ok();
        cluster.start();
        cluster
    }

    fn directory(&self) -> &Path {
        &self.0.root
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.current_dir(self.directory());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn url(&self) -> String {
        let socket = self.directory().to_str().unwrap().replace('/', "%2F");
        format!("postgres://airsl@{socket}/postgres")
    }

    pub fn start(&self) {
        let options = format!(
            "-h '' -k {} -c shared_buffers=16MB",
            self.directory().display()
        );
        let start = [
            "start", "-D", "data", "-l", "log", "-t", "300", "-o", &options,
        ];
        finish(self.command("pg_ctl").args(start), b"").ok();
    }

    /// Stops it as a crash would.
    pub fn stop(&self) {
        let stop = ["stop", "-D", "data", "-m", "immediate"];
        finish(self.command("pg_ctl").args(stop), b"");
    }

    pub fn sql(&self, statement: &str) -> String {
        finish(
            self.command("psql").args(["-XAtc", statement, &self.url()]),
            b"",
        )
        .ok()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}
