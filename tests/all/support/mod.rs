//! What the tests share.

pub mod http_server;
pub mod scripts;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_airsl-wasm");

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A temporary working directory, removed on drop.
pub struct Scratch {
    _guard: TempDir,
    /// With no symlink in it, as the product shows paths.
    pub root: PathBuf,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        Self {
            root: guard.path().canonicalize().unwrap(),
            _guard: guard,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Writes a file, and the directories above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Copies in the contents of a directory.
    pub fn copy_from(&self, directory: &Path) {
        let copied = Command::new("cp")
            .arg("-R")
            .arg(directory.join("."))
            .arg(&self.root)
            .status();
        assert!(copied.unwrap().success());
    }

    /// The command, to be run here.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(args)
            .current_dir(&self.root)
            .env_remove("AIRSL_DEBUG")
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        finish(&mut self.command(args), b"")
    }

    pub fn run_with_stdin(&self, args: &[&str], stdin: impl AsRef<[u8]>) -> Ran {
        finish(&mut self.command(args), stdin.as_ref())
    }

    /// `run FLAGS -e CODE`.
    pub fn eval(&self, flags: &[&str], code: &str) -> Ran {
        self.run(&[&["run"], flags, &["-e", code]].concat())
    }
}

/// Runs a command to its end. Death by a signal fails the test.
pub fn finish(command: &mut Command, stdin: &[u8]) -> Ran {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The command need not read it all.
        scope.spawn(move || input.write_all(stdin).ok());
        child.wait_with_output().unwrap()
    });
    Ran {
        code: output
            .status
            .code()
            .unwrap_or_else(|| panic!("killed by a signal: {output:?}")),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}

impl Ran {
    /// Asserts exit code 0, and gives stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout
    }

    /// Asserts the exit code, and that stderr holds each fragment.
    #[track_caller]
    pub fn fails(self, code: i32, fragments: &[&str]) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        for fragment in fragments {
            assert!(
                self.stderr.contains(fragment),
                "stderr lacks {fragment:?}: {self:#?}"
            );
        }
        self
    }
}

/// The directories of a suite of cases, sorted.
pub fn cases(suite: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(repository(suite)).unwrap();
    let mut cases: Vec<_> = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    cases.sort();
    cases
}
