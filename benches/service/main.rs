//! `airsl-wasm serve` under load from `wrk`, which shares its cores.
//!
//! `cargo bench --bench service -- --help` lists its parts and settings.

mod server;

use std::thread;
use std::time::{Duration, Instant};

use airsl_wasm::{Engine, Lifetime, Plugin, Policy, Script};
use clap::{Parser, ValueEnum};
use serde_json::{Value, json};

use self::server::Server;

const PRICING: &str = "
local rates = {}
for tier = 1, 100 do rates['tier' .. tier] = 100 - tier // 4 end
function price(order)
  return order.quantity * order.unit_cents * rates[order.tier] // 100
end";
const PLUGINS_EACH: usize = 100;

fn order() -> Value {
    json!({ "quantity": 3, "unit_cents": 250, "tier": "tier40" })
}

fn call() -> Value {
    json!({ "function": "price", "args": [order()] })
}

fn pricing() -> Value {
    json!({ "files": { "main.lua": PRICING } })
}

fn row(measure: &str, result: String, aim: &str) {
    println!("| {measure} | {result} | {aim} |");
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Throughput,
    Many,
    Fairness,
    Soak,
}

#[derive(Parser)]
struct Args {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// How long the soak lasts [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    soak_seconds: Option<u64>,
    /// Shrink each part tenfold
    #[arg(long)]
    quick: bool,
    /// `cargo bench` passes this, and `cargo test` gets a quick run without it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let args = Args::parse();
    let shrink = if args.quick || !args.bench { 10 } else { 1 };
    let is_wanted = |part| args.parts.is_empty() || args.parts.contains(&part);
    let seconds = |seconds: u64| Duration::from_secs(seconds / shrink);
    println!("| Measure | Result | Aim |\n|---|---|---|");
    if is_wanted(Part::Throughput) {
        throughput(seconds(10));
    }
    if is_wanted(Part::Many) {
        many_plugins(1000 / shrink as usize, seconds(30));
    }
    if is_wanted(Part::Fairness) {
        fairness(seconds(20));
    }
    if is_wanted(Part::Soak) {
        soak(args.soak_seconds.map_or(seconds(600), Duration::from_secs));
    }
}

fn in_process_rate(plugin: &Plugin, time: Duration) -> f64 {
    let (began, order) = (Instant::now(), order());
    let count = || {
        let calls =
            std::iter::repeat_with(|| plugin.call::<Value>("price", (&order,)).result.unwrap());
        calls.take_while(|_| began.elapsed() < time).count()
    };
    let calls: usize = thread::scope(|scope| {
        let cores = 0..thread::available_parallelism().unwrap().get();
        let threads: Vec<_> = cores.map(|_| scope.spawn(count)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    calls as f64 / began.elapsed().as_secs_f64()
}

/// The two sides take turns, and each one's best turn counts.
fn throughput(turn: Duration) {
    let builder = Engine::builder().policy(Policy::confined());
    let plugin = Plugin::load(builder, &Script::from_source(PRICING), Lifetime::Isolated);
    let (plugin, server) = (plugin.result.unwrap(), Server::start(1));
    let token = server.enrol("t0");
    server
        .client()
        .ok("PUT", "/v1/tenants/t0/plugins/p", pricing());
    let (mut inside, mut served) = (0_f64, 0_f64);
    for _ in 0..3 {
        inside = inside.max(in_process_rate(&plugin, turn));
        let request = [&call().to_string(), "/v1/tenants/t0/plugins/p/call"];
        let load = server.wrk(Some(&token), 16, turn, &request);
        assert_eq!(load.failures, 0.0, "{load:?}");
        served = served.max(load.per_second);
    }
    let result = format!(
        "{served:.0}, or {:.2} of {inside:.0} in one process",
        served / inside
    );
    row("Isolated calls a second", result, "0.5");
}

fn many_plugins(tenants: usize, time: Duration) {
    let server = Server::start(tenants);
    let mut client = server.client();
    for tenant in 0..tenants {
        let path = format!("/v1/tenants/t{tenant}/plugins/p0");
        client.ok("PUT", &path, pricing());
    }
    assert_eq!(server.copy_plugins(PLUGINS_EACH), tenants * PLUGINS_EACH);
    let [body, tenant_count, each] = [
        call().to_string(),
        tenants.to_string(),
        PLUGINS_EACH.to_string(),
    ];
    let request = [
        &body,
        "/v1/tenants/t%d/plugins/p%d/call",
        &tenant_count,
        &each,
    ];
    let crowd = server.wrk(None, 16, time, &request);
    while server.metric("calls_running") + server.metric("calls_queued") > 0.0 {
        thread::sleep(Duration::from_millis(10));
    }
    let before = server.metric("plugin_cold_loads_total");
    let alone = server.wrk(None, 1, time, &request);
    assert_eq!(crowd.failures + alone.failures, 0.0, "{crowd:?} {alone:?}");
    let cold = (server.metric("plugin_cold_loads_total") - before)
        / (alone.per_second * time.as_secs_f64());
    let measure = format!(
        "{} plugins over {tenants} tenants: peak memory",
        tenants * PLUGINS_EACH
    );
    let (peak, loaded) = (server.memory_mib("VmHWM"), server.metric("plugins_loaded"));
    row(
        &measure,
        format!("{peak:.0} MiB, with {loaded} loaded"),
        "1,024 MiB",
    );
    let result = format!(
        "{:.2} ms, with {:.0}% of calls cold",
        alone.median_ms,
        cold * 100.0
    );
    row("The same: a call to one at random, median", result, "5 ms");
    row(
        "The same: calls a second",
        format!("{:.0}", crowd.per_second),
        "",
    );
}

/// The flood keeps the tenant's 16 places and most of its queue of 64 full.
fn fairness(time: Duration) {
    let server = Server::start(2);
    let [quiet, flooder] = ["t0", "t1"].map(|tenant| server.enrol(tenant));
    server
        .client()
        .ok("PUT", "/v1/tenants/t0/plugins/p", pricing());
    let spin = json!({ "source": "while true do end" }).to_string();
    for (connections, measure) in [
        (72, "endless loops"),
        (256, "endless loops and is refused with 429"),
    ] {
        let load = thread::scope(|scope| {
            let flood = [&spin, "/v1/tenants/t1/run"];
            let (server, flooder) = (&server, &flooder);
            let flood = scope.spawn(move || {
                server.wrk(
                    Some(flooder),
                    connections,
                    time + Duration::from_secs(3),
                    &flood,
                )
            });
            while server.metric("calls_running") < 16.0 {
                assert!(!flood.is_finished(), "the flood did not fill its places");
                thread::sleep(Duration::from_millis(10));
            }
            server.wrk(
                Some(&quiet),
                1,
                time,
                &[&call().to_string(), "/v1/tenants/t0/plugins/p/call"],
            )
        });
        assert!(load.failures == 0.0 && load.per_second > 0.0, "{load:?}");
        let measure =
            format!("A quiet tenant's 99th percentile while another floods with {measure}");
        row(&measure, format!("{:.1} ms", load.p99_ms), "20 ms");
    }
}

/// `wrk` hangs up on its last requests, whose fuel would be in no answer, so this has its own clients.
fn soak(time: Duration) {
    const TENANTS: usize = 8;
    let server = Server::start(TENANTS);
    let write_policies = |round: u32| {
        let limits = format!(
            "limits = {{ memory = '8MiB', instructions = {} }}",
            200_000 + round
        );
        (0..TENANTS).for_each(|tenant| server.write_policy(&format!("t{tenant}"), &limits));
    };
    write_policies(0);
    // The other half has no account.
    (0..TENANTS / 2).for_each(|tenant| drop(server.enrol(&format!("t{tenant}"))));
    let began = Instant::now();
    let work = || {
        let (mut client, mut fuel) = (server.client(), 0);
        while began.elapsed() < time {
            let tenant = format!("/v1/tenants/t{}", rand::random_range(0..TENANTS));
            let plugin = format!("{tenant}/plugins/p{}", rand::random_range(0..20));
            let run = |source: &str| ("POST", format!("{tenant}/run"), json!({ "source": source }));
            let (method, path, body) = match rand::random_range(0..100) {
                0 => ("PUT", plugin, pricing()),
                1 => (
                    "PUT",
                    plugin,
                    json!({ "files": { "main.lua": PRICING }, "lifetime": "stateful" }),
                ),
                2 => run("while true do end"),
                3 => run("local t = {} for i = 1, 1e9 do t[i] = ('x'):rep(65536) end"),
                4 => run("print(('x'):rep(2 << 20))"),
                5..10 => run("print('hello') error('boom')"),
                _ => ("POST", format!("{plugin}/call"), call()),
            };
            let (status, answer) = client.send(method, &path, body);
            assert!(matches!(status, 200 | 404 | 422), "{answer}");
            let answer: Value = serde_json::from_str(&answer).unwrap();
            fuel += answer["usage"]["fuel"].as_u64().unwrap_or(0);
        }
        fuel
    };
    let mut memory = Vec::new();
    let answered: u64 = thread::scope(|scope| {
        let clients = [(); 8].map(|()| scope.spawn(work));
        for round in 1..=100 {
            thread::sleep(time / 100);
            write_policies(round);
            memory.push(server.memory_mib("VmRSS"));
        }
        clients.map(|client| client.join().unwrap()).iter().sum()
    });
    let usage = |tenant| {
        server
            .client()
            .ok("GET", &format!("/v1/tenants/t{tenant}/usage"), Value::Null)
    };
    let billed: u64 = (0..TENANTS)
        .map(|tenant| usage(tenant)["fuel"].as_u64().unwrap())
        .sum();
    let mean = |samples: &[f64]| samples.iter().sum::<f64>() / samples.len() as f64;
    let measure = format!(
        "{} s of mixed load: memory in the second tenth, and in the last",
        time.as_secs()
    );
    row(
        &measure,
        format!(
            "{:.0} MiB, {:.0} MiB",
            mean(&memory[10..20]),
            mean(&memory[90..])
        ),
        "flat",
    );
    row(
        "The same: fuel billed, less that in the answers",
        format!("{} of {billed}", billed.wrapping_sub(answered) as i64),
        "0",
    );
    assert_eq!(billed, answered);
}
