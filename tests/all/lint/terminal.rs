//! Running the command on a terminal, which `script` provides.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::support::{BINARY, Scratch, finish};

/// Only so that a broken test ends.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn command(scratch: &Scratch, arguments: &str) -> Command {
    let line = format!("stty cols 200; \"$BINARY\" {arguments}");
    let mut command = Command::new("script");
    command
        .args(["-qec", &line, "/dev/null"])
        .envs([("BINARY", BINARY), ("NO_COLOR", "1"), ("TERM", "xterm")])
        .env("XDG_STATE_HOME", scratch.path("state"))
        .current_dir(&scratch.root);
    command
}

/// What the terminal shows when the command fails.
#[track_caller]
pub fn failing(scratch: &Scratch, arguments: &str) -> String {
    let ran = finish(
        &mut command(scratch, &format!("{arguments} </dev/null")),
        b"",
    );
    ran.fails(1, &[]).stdout.replace("\r\n", "\n")
}

pub struct Session {
    child: Child,
    pieces: Receiver<Vec<u8>>,
    unread: String,
}

impl Session {
    pub fn start(scratch: &Scratch, arguments: &str) -> Self {
        let mut command = command(scratch, arguments);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut screen, (send, pieces)) = (child.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut buffer) {
                let _ = send.send(buffer[..length].to_vec());
            }
        });
        Self {
            child,
            pieces,
            unread: String::new(),
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(keys.as_bytes())
            .unwrap();
    }

    /// Reads up to the next `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        while !self.unread.contains(text) {
            let Ok(piece) = self.pieces.recv_timeout(PATIENCE) else {
                panic!("no {text:?} in {:?}", self.unread);
            };
            self.unread += &String::from_utf8_lossy(&piece);
        }
        self.unread = self.unread.split_once(text).unwrap().1.into();
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // The command then loses its terminal, and ends.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
