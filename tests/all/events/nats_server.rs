//! NATS servers on loopback, and just enough of the protocol to talk to one behind a store's back.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use super::rig::{Process, eventually};
use crate::support::Scratch;

pub struct NatsServer {
    pub process: Process,
    /// `127.0.0.1:PORT`.
    pub address: String,
    _files: Scratch,
}

impl NatsServer {
    /// On a port that the server picks. `settings` go in its configuration file.
    pub fn start(settings: &str) -> Self {
        let files = Scratch::new();
        files.write(
            "server.conf",
            format!("jetstream {{ store_dir: data }}\n{settings}\n"),
        );
        let spawned = Command::new("nats-server")
            .args("-c server.conf -a 127.0.0.1 -p -1 --ports_file_dir .".split(' '))
            .current_dir(&files.root)
            .stderr(Stdio::null())
            .spawn();
        let mut process = Process(spawned.expect("nats-server is on the PATH"));
        let ports = files.path(&format!("nats-server_{}.ports", process.0.id()));
        let address = eventually("the server listens", || {
            assert_eq!(process.0.try_wait().unwrap(), None, "{settings}");
            let ports: Value = serde_json::from_slice(&std::fs::read(&ports).ok()?).ok()?;
            Some(ports["nats"][0].as_str()?.split_once("://")?.1.to_owned())
        });
        Self {
            process,
            address,
            _files: files,
        }
    }

    /// Three servers, named `0`, `1` and `2`.
    pub fn cluster() -> Vec<Self> {
        let reserved = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses = reserved.each_ref().map(|port| port.local_addr().unwrap());
        let routes = addresses
            .map(|address| format!("'nats://{address}'"))
            .join(", ");
        let start = |(name, port): (usize, TcpListener)| {
            drop(port);
            let listen = addresses[name];
            Self::start(&format!(
                "server_name: '{name}'\ncluster {{ name: test, listen: '{listen}', routes: [{routes}] }}"
            ))
        };
        reserved.into_iter().enumerate().map(start).collect()
    }

    /// The JSON answer, or `None` if there is none within a second.
    fn try_request(&self, subject: &str, payload: &[u8]) -> Option<Value> {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(1)))
            .unwrap();
        let (inbox, length) = (format!("_INBOX.{}", rand::random::<u64>()), payload.len());
        let head = format!(
            "CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\nPUB {subject} {inbox} {length}\r\n"
        );
        socket
            .write_all(&[head.as_bytes(), payload, b"\r\n"].concat())
            .unwrap();
        let (mut reader, mut line) = (BufReader::new(socket), String::new());
        while !line.starts_with("MSG") {
            line.clear();
            reader.read_line(&mut line).ok().filter(|read| *read > 0)?;
        }
        let mut body = vec![0; line.split_whitespace().last()?.parse().unwrap()];
        reader.read_exact(&mut body).ok()?;
        serde_json::from_slice(&body).ok()
    }

    /// Asks until it is answered, and asserts that the answer is no error.
    pub fn request(&self, subject: &str, payload: impl AsRef<[u8]>) -> Value {
        let answer = eventually("the server answers", || {
            self.try_request(subject, payload.as_ref())
        });
        assert_eq!(answer["error"], Value::Null, "{subject}");
        answer
    }
}
