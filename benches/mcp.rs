//! What MCP adds to a script's own time, as a server and as a client, over stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use airsl_wasm::mcp::Servers;
use airsl_wasm::{Engine, GrantSet, Policy, Script};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_airsl-wasm");
const CALLS: usize = 2000;
const SOURCE: &str = "local sum = 0 for i = 1, 1000 do sum = sum + i end print(sum) return sum";
const SUM: i64 = 500_500;

struct Client {
    server: Child,
    answers: BufReader<ChildStdout>,
    sent: u64,
}

impl Client {
    fn start() -> Self {
        let mut command = Command::new(BINARY);
        let piped = command.arg("mcp").stdin(Stdio::piped());
        let mut server = piped.stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(server.stdout.take().unwrap());
        let mut client = Self {
            server,
            answers,
            sent: 0,
        };
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": { "name": "bench", "version": "1" },
        });
        client.ask("initialize", hello);
        client.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, message: Value) {
        let input = self.server.stdin.as_mut().unwrap();
        input.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }));
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    }

    fn run_lua(&mut self, arguments: Value) {
        let result = self.ask(
            "tools/call",
            json!({ "name": "run_lua", "arguments": arguments }),
        );
        assert_eq!(result["structuredContent"]["values"][0], SUM);
    }
}

/// The median and the 99th percentile.
fn time(mut call: impl FnMut()) -> (Duration, Duration) {
    let timed = |_| {
        let began = Instant::now();
        call();
        began.elapsed()
    };
    let mut times: Vec<_> = (0..CALLS).map(timed).collect();
    times.sort();
    (times[CALLS / 2], times[CALLS * 99 / 100])
}

/// An engine that can call a second `airsl-wasm mcp` as its server.
fn calling_engine() -> (Engine, Servers) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let servers = json!({ "mcpServers": { "inner": { "command": BINARY, "args": ["mcp"] } } });
    write!(file, "{servers}").unwrap();
    let servers = Servers::load(file.path()).unwrap();
    let grants = GrantSet::none().allow_tool("inner.*".parse().unwrap());
    let builder = Engine::builder().policy(Policy::standard().with_grants(grants));
    (servers.attach(builder).build().unwrap(), servers)
}

fn main() {
    let (engine, servers) = calling_engine();
    let eval = |script: &Script| assert_eq!(engine.eval_to::<i64>(script).result.unwrap(), SUM);
    let script = Script::from_source(SOURCE);
    let through_tool = Script::from_source(format!(
        "return airsstack.tools.inner.run_lua{{source = '{SOURCE}'}}.values[1]"
    ));
    let mut client = Client::start();

    let own = time(|| eval(&script));
    let fresh = time(|| client.run_lua(json!({ "source": SOURCE })));
    let session = time(|| client.run_lua(json!({ "source": SOURCE, "session": "bench" })));
    let both_ends = time(|| eval(&through_tool));

    println!("| Call | Median | 99th percentile | Added to the script's own time |");
    println!("|---|---|---|---|");
    for (call, (median, tail)) in [
        ("The script by itself, on a running engine", own),
        ("`run_lua`", fresh),
        ("`run_lua` in a session", session),
        ("`run_lua`, called as a tool by another script", both_ends),
    ] {
        let [median, tail, added] =
            [median, tail, median.saturating_sub(own.0)].map(|time| time.as_micros());
        println!("| {call} | {median} µs | {tail} µs | {added} µs |");
    }
    servers.close();
    drop(client.server.stdin.take());
    client.server.wait().unwrap();
}
