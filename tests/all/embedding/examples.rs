//! `cargo test` builds the examples beside the binary.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{BINARY, finish};

fn example(name: &str) -> Command {
    let path = Path::new(BINARY).with_file_name("examples").join(name);
    assert!(
        path.exists(),
        "build it first: cargo build --example {name}"
    );
    Command::new(path)
}

#[test]
fn the_ten_line_example_prints_a_total_and_its_fuel() {
    let printed = finish(&mut example("embed"), b"").ok();
    let fuel = printed
        .strip_prefix("total 750 for ")
        .and_then(|rest| rest.strip_suffix(" fuel\n"));
    assert!(fuel.unwrap().parse::<u64>().unwrap() > 0);
}

#[test]
fn the_host_module_example_answers_refuses_and_times_out() {
    assert_eq!(
        finish(&mut example("host_module"), b"").ok(),
        "tea: 12 in stock at north\n\
         silk: unavailable\n\
         archive: stopped by the timeout limit\n"
    );
}

struct Service {
    child: Child,
    address: String,
}

impl Service {
    fn start() -> Self {
        let child = example("pricing_service")
            .arg("0")
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut service = Self {
            child,
            address: String::new(),
        };
        let mut line = String::new();
        BufReader::new(service.child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let port: u16 = line
            .trim_end()
            .strip_prefix("listening on http://127.0.0.1:")
            .unwrap()
            .parse()
            .unwrap();
        service.address = format!("127.0.0.1:{port}");
        service
    }

    fn send(&self, request: &str, body: &str) -> (u16, Value) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = format!(
            "{request} HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length: {}",
            body.len()
        );
        stream
            .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (
            head.split(' ').nth(1).unwrap().parse().unwrap(),
            serde_json::from_str(body).unwrap(),
        )
    }

    fn price(&self, tenant: &str) -> (u16, Value) {
        self.send(
            &format!("POST /{tenant}/price"),
            r#"{"quantity": 10, "unit_cents": 250}"#,
        )
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn the_pricing_service_bills_each_tenant_and_survives_a_bad_plugin() {
    let service = Service::start();
    let ((status, first), (_, second)) = (service.price("bulk"), service.price("bulk"));
    assert_eq!((status, &first["result"]), (200, &json!(2250)));
    let fuel = first["fuel"].as_u64().unwrap();
    assert!(fuel > 0 && second["fuel"] == fuel);
    assert_eq!(second["balance"], first["balance"].as_u64().unwrap() - fuel);
    assert_eq!(service.price("flat").1["result"], 2999);
    assert_eq!(service.price("nobody").0, 404);

    assert_eq!(service.send("PUT /flat/plugin", "function price(").0, 422);
    assert_eq!(service.price("flat").1["result"], 2999);
    assert_eq!(
        service
            .send("PUT /flat/plugin", "function price() while true do end end")
            .0,
        200
    );
    let (status, spun) = service.price("flat");
    assert_eq!((status, &spun["fuel"]), (422, &json!(10_000_000)));
    let refused = (0..100)
        .map(|_| service.price("flat"))
        .find(|(status, _)| *status != 422)
        .unwrap();
    assert_eq!((refused.0, &refused.1["balance"]), (402, &json!(0)));
    assert_eq!(service.price("bulk").1["result"], 2250);
}
