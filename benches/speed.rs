//! airsl-wasm beside native airsl 0.1.4, both under `confined`, in one run.
//!
//! Criterion times each side. For the table at the end the two sides then take turns, so that both
//! meet the same noise, and each side's fastest turn counts. Set `AIRSL` to the `airsl` binary to
//! include whole processes.

use std::hint::black_box;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use airsl_wasm::{Engine, HostModule, Lifetime, Plugin, Policy, Runtime, Script};
use criterion::Criterion;
use serde_json::json;

const OURS: &str = "airsl-wasm";
const NATIVE: &str = "airsl";
const TRIVIAL: &str = "return 1 + 1";
const HANDLER: &str = "airsstack.ext.on('price', function(order)
  return { total = order.count * order.cents, sku = order.sku }
end)";
const CALLS: u32 = 1000;
const TURN: Duration = Duration::from_millis(2);
const LEAST_TURNS: usize = 7;
const LEAST_COMPARISON: Duration = Duration::from_secs(3);

struct Comparison {
    criterion: Criterion,
    /// Each piece of work, with our seconds and airsl's.
    rows: Vec<(String, f64, Option<f64>)>,
}

fn repeat<T>(iterations: u64, mut body: impl FnMut() -> T) -> Duration {
    let start = Instant::now();
    (0..iterations).for_each(|_| drop(black_box(body())));
    start.elapsed()
}

/// The seconds for each iteration in one turn of a body that takes about `usual` seconds.
fn turn<T>(usual: f64, body: impl FnMut() -> T) -> f64 {
    let iterations = (TURN.as_secs_f64() / usual).ceil();
    repeat(iterations as u64, body).as_secs_f64() / iterations
}

impl Comparison {
    /// The seconds of the fastest sample; `None` if the command line leaves this one out.
    fn sample<T>(&mut self, work: &str, side: &str, mut body: impl FnMut() -> T) -> Option<f64> {
        let mut best = f64::INFINITY;
        self.criterion
            .bench_function(&format!("{work}/{side}"), |bencher| {
                bencher.iter_custom(|iterations| {
                    let elapsed = repeat(iterations, &mut body);
                    best = best.min(elapsed.as_secs_f64() / iterations as f64);
                    elapsed
                });
            });
        best.is_finite().then_some(best)
    }

    fn time<T>(&mut self, work: &str, ours: impl FnMut() -> T) {
        let seconds = self.sample(work, OURS, ours);
        self.rows
            .extend(seconds.map(|seconds| (work.into(), seconds, None)));
    }

    fn compare<T, U>(
        &mut self,
        work: &str,
        mut ours: impl FnMut() -> T,
        mut native: impl FnMut() -> U,
    ) {
        let (Some(our_usual), Some(native_usual)) = (
            self.sample(work, OURS, &mut ours),
            self.sample(work, NATIVE, &mut native),
        ) else {
            return;
        };
        let (mut our_best, mut native_best) = (f64::INFINITY, f64::INFINITY);
        let start = Instant::now();
        for _ in
            (0..).take_while(|&turns| turns < LEAST_TURNS || start.elapsed() < LEAST_COMPARISON)
        {
            our_best = our_best.min(turn(our_usual, &mut ours));
            native_best = native_best.min(turn(native_usual, &mut native));
        }
        self.rows.push((work.into(), our_best, Some(native_best)));
    }

    fn print(&self) {
        println!(
            "\n{:<28}{OURS:>14}{NATIVE:>14}{:>8}",
            "work (microseconds)", "ratio"
        );
        let mut workloads = Vec::new();
        for (work, ours, native) in &self.rows {
            let Some(native) = native else {
                println!("{work:<28}{:>14.1}", ours * 1e6);
                continue;
            };
            println!(
                "{work:<28}{:>14.1}{:>14.1}{:>8.2}",
                ours * 1e6,
                native * 1e6,
                ours / native
            );
            if work.starts_with("workload") {
                workloads.push((ours / native).ln());
            }
        }
        if !workloads.is_empty() {
            let mean = (workloads.iter().sum::<f64>() / workloads.len() as f64).exp();
            println!("{:<56}{mean:>8.2}", "workloads, geometric mean");
        }
    }
}

fn our_engine() -> Engine {
    Engine::builder()
        .policy(Policy::confined())
        .build()
        .unwrap()
}

fn native_engine() -> airsl::Engine {
    airsl::Engine::builder()
        .policy(airsl::Policy::confined())
        .build()
        .unwrap()
}

fn native_script(source: &str) -> airsl::Script {
    airsl::Script::from_source(source, "bench").unwrap()
}

fn workloads(bench: &mut Comparison) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/workloads");
    let mut files: Vec<_> = directory
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    for file in files {
        let work = format!("workload {}", file.file_stem().unwrap().display());
        let source = format!(
            "local function print() end {}",
            std::fs::read_to_string(&file).unwrap()
        );
        let (ours, native) = (Script::from_source(&source), native_script(&source));
        bench.compare(
            &work,
            || our_engine().eval(&ours).result.unwrap(),
            || native_engine().eval(&native).unwrap(),
        );
    }
}

fn engines(bench: &mut Comparison) {
    let (ours, native) = (Script::from_source(TRIVIAL), native_script(TRIVIAL));
    bench.compare(
        "fresh engine",
        || our_engine().eval_to::<i64>(&ours).result.unwrap(),
        || native_engine().eval_to::<i64>(&native).unwrap(),
    );
    let (our_engine, native_engine) = (our_engine(), native_engine());
    bench.compare(
        "reused engine",
        || our_engine.eval_to::<i64>(&ours).result.unwrap(),
        || native_engine.eval_to::<i64>(&native).unwrap(),
    );
}

fn plugin_events(bench: &mut Comparison) {
    let payload = json!({ "sku": "A-100", "count": 3, "cents": 250, "tags": ["sale", "bulk"] });
    let [stateful, isolated] = [Lifetime::Stateful, Lifetime::Isolated].map(|lifetime| {
        let builder = Engine::builder()
            .policy(Policy::confined())
            .events(["price"]);
        Plugin::load(builder, &Script::from_source(HANDLER), lifetime)
            .result
            .unwrap()
    });
    let dispatch = |plugin: &Plugin| plugin.dispatch("price", &payload).result.unwrap();

    let directory = tempfile::tempdir().unwrap();
    let manifest = "[extension]\nname = 'bench'\nversion = '1'\nentry = 'main.lua'\napi = 1\n";
    std::fs::write(directory.path().join("extension.toml"), manifest).unwrap();
    std::fs::write(directory.path().join("main.lua"), HANDLER).unwrap();
    let event = airsl::EventName::new("price").unwrap();
    let ceiling = airsl::extension::Ceiling::new(airsl::Policy::confined()).unwrap();
    let mut host = airsl::ExtensionHost::builder()
        .ceiling(ceiling)
        .events(["price"])
        .unwrap()
        .build()
        .unwrap();
    let extension = host.load(directory.path()).unwrap();
    bench.compare(
        "plugin event",
        || dispatch(&stateful),
        || extension.call(&event, &payload).unwrap(),
    );
    bench.time("isolated plugin event", || dispatch(&isolated));
}

fn host_calls(bench: &mut Comparison) {
    let repeated = |call: &str| format!("for _ = 1, {CALLS} do airsstack.{call} end");
    let module = HostModule::new("bench").function("add", |_, (a, b): (i64, i64)| Ok(a + b));
    let ours = Engine::builder()
        .policy(Policy::confined())
        .module(module)
        .build()
        .unwrap();
    let (clock, closure) = (
        repeated("time.now()"),
        Script::from_source(repeated("bench.add(1, 2)")),
    );
    let (our_clock, native_clock, native) = (
        Script::from_source(&clock),
        native_script(&clock),
        native_engine(),
    );
    bench.compare(
        "1,000 clock calls",
        || ours.eval(&our_clock).result.unwrap(),
        || native.eval(&native_clock).unwrap(),
    );
    bench.time("1,000 host module calls", || {
        ours.eval(&closure).result.unwrap()
    });
}

fn processes(bench: &mut Comparison) {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, "print('hello')").unwrap();
    let run = |binary: &str| {
        let status = Command::new(binary)
            .arg("run")
            .arg(script.path())
            .stdout(Stdio::null())
            .status();
        assert!(status.unwrap().success());
    };
    let ours = || run(env!("CARGO_BIN_EXE_airsl-wasm"));
    match std::env::var("AIRSL") {
        Ok(airsl) => bench.compare("whole process", ours, || run(&airsl)),
        Err(_) => bench.time("whole process", ours),
    }
    bench.time("first start, no cache", || {
        Runtime::builder()
            .cache_directory(None)
            .pooling(false)
            .build()
            .unwrap()
    });
}

fn main() {
    let criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .nresamples(1001)
        .configure_from_args();
    let mut bench = Comparison {
        criterion,
        rows: Vec::new(),
    };
    for group in [workloads, engines, plugin_events, host_calls, processes] {
        group(&mut bench);
    }
    bench.print();
}
