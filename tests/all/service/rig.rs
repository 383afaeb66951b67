//! Policies, a store and servers to test with, and a plain HTTP client.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::cluster::Cluster;
pub use crate::events::rig::{Process, eventually};
use crate::support::{Ran, Scratch};

/// How long a read may take, so that a fault fails its test and does not hang it.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(120));

pub const COUNTER: &str = "local n = 0 function f() n = n + 1 return n end";
pub const SPIN: &str = "while true do end";
/// Under this a spinner runs until it is cancelled, or its account is empty.
pub const UNLIMITED: &str = "limits = { instructions = 'none', timeout = '1h' }";

/// It starts with the tenants `acme` and `globex`.
pub struct Rig {
    pub files: Scratch,
    pub cluster: Option<Cluster>,
}

impl Rig {
    pub fn sqlite() -> Self {
        let rig = Self {
            files: Scratch::new(),
            cluster: None,
        };
        rig.policy("acme", "").policy("globex", "");
        rig
    }

    pub fn postgres() -> Self {
        Self {
            cluster: Some(Cluster::new()),
            ..Self::sqlite()
        }
    }

    /// Replaces the file in one step, so that a server never reads half of it.
    pub fn policy(&self, name: &str, body: &str) -> &Self {
        let draft = self
            .files
            .write("tenants/draft", format!("version = 1\n{body}\n"));
        std::fs::rename(draft, self.files.path(&format!("tenants/{name}.toml"))).unwrap();
        self
    }

    pub fn command(&self, flags: &[&str]) -> Command {
        let store = self
            .cluster
            .as_ref()
            .map_or("service.db".into(), Cluster::url);
        let places = [
            "--policy-dir",
            "tenants",
            "--token-file",
            "operator.token",
            "--store",
            &store,
        ];
        let serve = ["serve", "--listen", "127.0.0.1:0"];
        self.files.command(&[&serve[..], &places, flags].concat())
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.files.path("service.db")).unwrap()
    }

    pub fn execute(&self, statement: &str) {
        match &self.cluster {
            Some(cluster) => drop(cluster.sql(statement)),
            None => self.database().execute_batch(statement).unwrap(),
        }
    }

    /// All the fuel in the store's own table of usage.
    pub fn stored_fuel(&self) -> u64 {
        let sum = "SELECT coalesce(sum(fuel), 0) FROM airsl_usage";
        match &self.cluster {
            Some(cluster) => cluster.sql(sum).trim().parse().unwrap(),
            None => self
                .database()
                .query_row(sum, [], |row| row.get::<_, i64>(0))
                .unwrap() as u64,
        }
    }

    pub fn start(&self) -> Server {
        self.start_with(&[])
    }

    pub fn start_with(&self, flags: &[&str]) -> Server {
        self.launch(&mut self.command(flags))
    }

    /// Runs a server that should refuse to start.
    pub fn refuse(&self, flags: &[&str]) -> Ran {
        let (mut process, log) = spawn(&mut self.command(flags));
        let read = || std::fs::read_to_string(log.path()).unwrap();
        let status = eventually("it ends", || {
            assert!(!read().contains("listening on"));
            process.0.try_wait().unwrap()
        });
        Ran {
            code: status.code().unwrap(),
            stdout: String::new(),
            stderr: read(),
        }
    }

    pub fn launch(&self, command: &mut Command) -> Server {
        let (mut process, log) = spawn(command);
        let url = eventually("the server listens", || {
            let ended = process.0.try_wait().unwrap();
            let text = std::fs::read_to_string(log.path()).unwrap();
            assert!(ended.is_none(), "{text}");
            Some(
                text.split_once('\n')?
                    .0
                    .strip_prefix("listening on ")
                    .unwrap()
                    .to_owned(),
            )
        });
        let operator = Client {
            address: url.split_once("://").unwrap().1.into(),
            token: self.files.read("operator.token").trim().into(),
            prefix: String::new(),
        };
        Server {
            process,
            url,
            operator,
            log,
        }
    }
}

/// Gives the process and the file that gets its stderr.
fn spawn(command: &mut Command) -> (Process, tempfile::NamedTempFile) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let stderr = File::create(log.path()).unwrap();
    (Process(command.stderr(stderr).spawn().unwrap()), log)
}

pub struct Server {
    pub process: Process,
    pub url: String,
    /// With the operator's token, at the root.
    pub operator: Client,
    log: tempfile::NamedTempFile,
}

impl Server {
    /// The operator, under the tenant's routes.
    pub fn of(&self, tenant: &str) -> Client {
        self.operator.at(&format!("/v1/tenants/{tenant}"))
    }

    /// The tenant itself, with a new token.
    pub fn tenant(&self, name: &str) -> Client {
        let made = self.of(name).post("/tokens", json!({})).ok();
        self.of(name).with_token(made["token"].as_str().unwrap())
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    #[track_caller]
    pub fn metric(&self, name: &str) -> u64 {
        let page = String::from_utf8(self.operator.get("/metrics").bytes).unwrap();
        let value = page
            .lines()
            .find_map(|line| line.strip_prefix(&format!("airsl_{name} ")));
        value
            .unwrap_or_else(|| panic!("no {name} in {page}"))
            .parse()
            .unwrap()
    }

    #[track_caller]
    pub fn await_metric(&self, name: &str, value: u64) {
        eventually(&format!("{name} is {value}"), || {
            (self.metric(name) == value).then_some(())
        });
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        eventually(&format!("the log has `{text}`"), || {
            self.log().contains(text).then_some(())
        });
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.process.0), Signal::TERM).unwrap();
    }
}

#[derive(Clone)]
pub struct Client {
    pub address: String,
    pub token: String,
    prefix: String,
}

impl Client {
    pub fn at(&self, prefix: &str) -> Self {
        Self {
            prefix: prefix.into(),
            ..self.clone()
        }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self {
            token: token.into(),
            ..self.clone()
        }
    }

    /// A request's head, without the blank line that ends it.
    pub fn head(&self, method: &str, path: &str, length: usize) -> String {
        let Self { prefix, token, .. } = self;
        format!(
            "{method} {prefix}{path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\
             Authorization: Bearer {token}\r\nContent-Length: {length}\r\n"
        )
    }

    pub fn send_raw(&self, request: &str) -> Sent {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(PATIENCE).unwrap();
        stream.set_write_timeout(PATIENCE).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        Sent(stream)
    }

    pub fn send(&self, method: &str, path: &str, body: &str) -> Sent {
        self.send_raw(&format!(
            "{}\r\n{body}",
            self.head(method, path, body.len())
        ))
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, "").answer()
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, "").answer()
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, &body.to_string()).answer()
    }

    pub fn begin(&self, source: &str) -> Sent {
        self.send("POST", "/run", &json!({ "source": source }).to_string())
    }

    pub fn run(&self, source: &str) -> Answer {
        self.begin(source).answer()
    }

    pub fn put(&self, name: &str, body: Value) -> Answer {
        self.send("PUT", &format!("/plugins/{name}"), &body.to_string())
            .answer()
    }

    pub fn store(&self, name: &str, source: &str) -> Answer {
        self.put(name, json!({ "files": { "main.lua": source } }))
    }

    pub fn store_stateful(&self, name: &str, source: &str) -> Answer {
        let files = json!({ "main.lua": source });
        self.put(name, json!({ "files": files, "lifetime": "stateful" }))
    }

    pub fn begin_call(&self, name: &str, function: &str) -> Sent {
        let body = json!({ "function": function }).to_string();
        self.send("POST", &format!("/plugins/{name}/call"), &body)
    }

    /// Calls the plugin's `f`.
    pub fn call(&self, name: &str) -> Answer {
        self.begin_call(name, "f").answer()
    }

    pub fn refill(&self, fuel: u64, key: &str) -> Answer {
        let body = json!({ "refill": fuel }).to_string();
        let head = self.head("POST", "/account", body.len());
        self.send_raw(&format!("{head}Idempotency-Key: {key}\r\n\r\n{body}"))
            .answer()
    }

    pub fn balance(&self) -> u64 {
        self.get("/account").ok()["balance"].as_u64().unwrap()
    }

    pub fn billed(&self) -> u64 {
        self.get("/usage").ok()["fuel"].as_u64().unwrap()
    }
}

/// A request whose answer has not been read. Dropping it hangs up.
pub struct Sent(pub TcpStream);

impl Sent {
    pub fn answer(self) -> Answer {
        Answer::read(self.0)
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub bytes: Vec<u8>,
    pub json: Value,
}

impl Answer {
    pub fn read(mut stream: impl Read) -> Self {
        let head = read_head(&mut stream).to_lowercase();
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut bytes = vec![0; length.unwrap().parse().unwrap()];
        stream.read_exact(&mut bytes).unwrap();
        Self {
            status: head[9..12].parse().unwrap(),
            json: serde_json::from_slice(&bytes).unwrap_or_default(),
            head,
            bytes,
        }
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.json);
        self.json
    }

    #[track_caller]
    pub fn result(self) -> Value {
        self.ok()["result"].take()
    }

    /// Asserts the status and the error's kind, and gives its message.
    #[track_caller]
    pub fn fails(&self, status: u16, kind: &str) -> &str {
        let error = &self.json["error"];
        assert_eq!(
            (self.status, error["kind"].as_str()),
            (status, Some(kind)),
            "{}",
            self.json
        );
        error["message"].as_str().unwrap()
    }

    pub fn fuel(&self) -> u64 {
        self.json["usage"]["fuel"].as_u64().unwrap_or(0)
    }
}

fn read_head(stream: &mut impl Read) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    String::from_utf8(head).unwrap()
}

/// A web server that answers when the test says so, and thereby holds a call still.
pub struct Latch(TcpListener);

pub struct Held(TcpStream);

impl Latch {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    /// The lines of a policy that let a script wait here.
    pub fn grant(&self) -> String {
        format!(
            "capabilities.http.hosts = ['{}']\n{UNLIMITED}",
            self.0.local_addr().unwrap()
        )
    }

    /// A Lua expression that waits here, and is then 200.
    pub fn wait(&self) -> String {
        format!(
            "airsstack.http.request{{ url = 'http://{}/' }}.status",
            self.0.local_addr().unwrap()
        )
    }

    /// Returns once a call is waiting.
    pub fn hold(&self) -> Held {
        let (mut stream, _) = eventually("a call reaches the latch", || self.0.accept().ok());
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(PATIENCE).unwrap();
        read_head(&mut stream);
        Held(stream)
    }
}

impl Held {
    pub fn release(mut self) {
        let answer = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
        self.0.write_all(answer).unwrap();
    }
}
