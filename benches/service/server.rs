//! A service to measure, a client that keeps its connection, and `wrk`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

/// Posts `args[1]` to a path in which each `%d` is random, up to the numbers that follow it.
const WRK_SCRIPT: &str = r#"
function init(args)
  math.randomseed(os.time())
  wrk.method, wrk.body = "POST", args[1]
  local path, tenants, plugins = args[2], tonumber(args[3]), tonumber(args[4])
  local fixed = wrk.format(nil, path)
  request = function()
    if not tenants then return fixed end
    return wrk.format(nil, path:format(math.random(tenants) - 1, math.random(plugins) - 1))
  end
end
function done(summary, latency)
  local errors = summary.errors
  print(("%f %f %f %d"):format(summary.requests * 1e6 / summary.duration, latency:percentile(50) / 1000,
    latency:percentile(99) / 1000, errors.status + errors.read + errors.write + errors.timeout))
end"#;

pub struct Server {
    process: Child,
    directory: TempDir,
    address: String,
    operator: String,
}

#[derive(Debug)]
pub struct Load {
    pub per_second: f64,
    pub median_ms: f64,
    pub p99_ms: f64,
    /// Answers other than 200, and broken connections.
    pub failures: f64,
}

impl Server {
    /// With the tenants `t0`, `t1` and so on, each under `confined`.
    pub fn start(tenants: usize) -> Self {
        let directory = tempfile::tempdir().unwrap();
        std::fs::create_dir(directory.path().join("tenants")).unwrap();
        for tenant in 0..tenants {
            let file = directory.path().join(format!("tenants/t{tenant}.toml"));
            std::fs::write(file, "version = 1").unwrap();
        }
        std::fs::write(directory.path().join("load.lua"), WRK_SCRIPT).unwrap();
        let mut process = Command::new(env!("CARGO_BIN_EXE_airsl-wasm"))
            .args([
                "serve",
                "--policy-dir",
                "tenants",
                "--listen",
                "127.0.0.1:0",
            ])
            .args(["--memory-budget", "1GiB", "--log-level", "off"])
            .current_dir(&directory)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(process.stderr.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let address = line
            .trim()
            .strip_prefix("listening on http://")
            .expect(&line);
        let operator = std::fs::read_to_string(directory.path().join("operator.token"));
        Self {
            process,
            directory,
            address: address.into(),
            operator: operator.unwrap().trim().into(),
        }
    }

    pub fn write_policy(&self, tenant: &str, body: &str) {
        let [draft, file] = ["draft".into(), format!("tenants/{tenant}.toml")]
            .map(|name| self.directory.path().join(name));
        std::fs::write(&draft, format!("version = 1\n{body}")).unwrap();
        std::fs::rename(draft, file).unwrap();
    }

    /// It has the operator's token.
    pub fn client(&self) -> Client {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_nodelay(true).unwrap();
        Client {
            stream: BufReader::new(stream),
            token: self.operator.clone(),
        }
    }

    /// Opens an account too large to run out, and gives a token of the tenant's own.
    pub fn enrol(&self, tenant: &str) -> String {
        let mut client = self.client();
        client.ok(
            "POST",
            &format!("/v1/tenants/{tenant}/account"),
            json!({ "refill": 1_u64 << 60 }),
        );
        let made = client.ok("POST", &format!("/v1/tenants/{tenant}/tokens"), json!({}));
        made["token"].as_str().unwrap().into()
    }

    /// Copies each tenant's one plugin to `p1` and onwards until it has `each`, and gives the total.
    ///
    /// It writes to the store itself, since uploading each would wait for the disk.
    pub fn copy_plugins(&self, each: usize) -> usize {
        let store = rusqlite::Connection::open(self.directory.path().join("service.db")).unwrap();
        let copy = |table: &str, columns: &str| {
            let statement = format!(
                "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < {each})
                 INSERT INTO {table} SELECT tenant, 'p' || n, {columns} FROM {table}, copies"
            );
            store.execute(&statement, []).unwrap();
        };
        copy(
            "airsl_versions",
            "version, created, bytes, lifetime, files, replaced",
        );
        copy("airsl_plugins", "version, revision");
        let count = "SELECT count(*) FROM airsl_plugins";
        store
            .query_row(count, [], |row| row.get::<_, i64>(0))
            .unwrap() as usize
    }

    /// `VmRSS` or `VmHWM`, from Linux's `/proc`.
    pub fn memory_mib(&self, field: &str) -> f64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    }

    pub fn metric(&self, name: &str) -> f64 {
        let (_, page) = self.client().send("GET", "/metrics", Value::Null);
        let value = page
            .lines()
            .find_map(|line| line.strip_prefix(&format!("airsl_{name} ")));
        value.unwrap().parse().unwrap()
    }

    /// `args` are those of [`WRK_SCRIPT`]. With no token it uses the operator's.
    pub fn wrk(
        &self,
        token: Option<&str>,
        connections: usize,
        time: Duration,
        args: &[&str],
    ) -> Load {
        let output = Command::new("wrk")
            .args([
                "-t1",
                &format!("-c{connections}"),
                &format!("-d{}s", time.as_secs()),
            ])
            .args(["--timeout", "60s", "-s", "load.lua", "-H"])
            .arg(format!(
                "Authorization: Bearer {}",
                token.unwrap_or(&self.operator)
            ))
            .args([&format!("http://{}", self.address), "--"])
            .args(args)
            .current_dir(&self.directory)
            .output()
            .expect("wrk is on the PATH");
        assert!(output.status.success(), "{output:?}");
        let printed = String::from_utf8(output.stdout).unwrap();
        let mut figures = printed.lines().last().unwrap().split(' ');
        let mut next = || figures.next().unwrap().parse().unwrap();
        Load {
            per_second: next(),
            median_ms: next(),
            p99_ms: next(),
            failures: next(),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

pub struct Client {
    stream: BufReader<TcpStream>,
    token: String,
}

impl Client {
    pub fn send(&mut self, method: &str, path: &str, body: Value) -> (u16, String) {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let request = format!(
            "{method} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {}\r\nContent-Length: {}\r\n\r\n{body}",
            self.token,
            body.len()
        );
        self.stream.get_mut().write_all(request.as_bytes()).unwrap();
        let lines = (&mut self.stream).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut answer = vec![0; length.unwrap().parse().unwrap()];
        self.stream.read_exact(&mut answer).unwrap();
        (
            head[0][9..12].parse().unwrap(),
            String::from_utf8(answer).unwrap(),
        )
    }

    pub fn ok(&mut self, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = self.send(method, path, body);
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str(&answer).unwrap()
    }
}
