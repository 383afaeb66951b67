//! airsl-wasm beside native airsl 0.1.4, both under `confined`, in one run.
//!
//! Criterion times each pair. The table at the end gives the ratios, from the fastest sample of
//! each side, because a shared machine only ever adds time. Set `AIRSL` to the `airsl` binary to
//! include whole processes.

use std::collections::BTreeMap;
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

struct Comparison {
    criterion: Criterion,
    /// For each piece of work, in the order run, the fastest seconds of each side.
    fastest: Vec<(String, BTreeMap<&'static str, f64>)>,
}

impl Comparison {
    fn time<T>(&mut self, work: &str, side: &'static str, mut body: impl FnMut() -> T) {
        let mut best = f64::INFINITY;
        self.criterion
            .bench_function(&format!("{work}/{side}"), |bencher| {
                bencher.iter_custom(|iterations| {
                    let start = Instant::now();
                    (0..iterations).for_each(|_| drop(black_box(body())));
                    let elapsed = start.elapsed();
                    best = best.min(elapsed.as_secs_f64() / iterations as f64);
                    elapsed
                });
            });
        if self.fastest.last().is_none_or(|(last, _)| last != work) {
            self.fastest.push((work.into(), BTreeMap::new()));
        }
        if let Some((_, sides)) = self.fastest.last_mut().filter(|_| best.is_finite()) {
            sides.insert(side, best);
        }
    }

    fn print(&self) {
        println!(
            "\n{:<28}{OURS:>14}{NATIVE:>14}{:>8}",
            "work (microseconds)", "ratio"
        );
        let mut workloads = Vec::new();
        for (work, sides) in &self.fastest {
            let Some(ours) = sides.get(OURS) else {
                continue;
            };
            let Some(native) = sides.get(NATIVE) else {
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
        bench.time(&work, OURS, || our_engine().eval(&ours).result.unwrap());
        bench.time(&work, NATIVE, || native_engine().eval(&native).unwrap());
    }
}

fn engines(bench: &mut Comparison) {
    let (ours, native) = (Script::from_source(TRIVIAL), native_script(TRIVIAL));
    bench.time("fresh engine", OURS, || {
        our_engine().eval_to::<i64>(&ours).result.unwrap()
    });
    bench.time("fresh engine", NATIVE, || {
        native_engine().eval_to::<i64>(&native).unwrap()
    });
    let (our_engine, native_engine) = (our_engine(), native_engine());
    bench.time("reused engine", OURS, || {
        our_engine.eval_to::<i64>(&ours).result.unwrap()
    });
    bench.time("reused engine", NATIVE, || {
        native_engine.eval_to::<i64>(&native).unwrap()
    });
}

fn plugin_events(bench: &mut Comparison) {
    let payload = json!({ "sku": "A-100", "count": 3, "cents": 250, "tags": ["sale", "bulk"] });
    for (work, lifetime) in [
        ("isolated plugin event", Lifetime::Isolated),
        ("plugin event", Lifetime::Stateful),
    ] {
        let builder = Engine::builder()
            .policy(Policy::confined())
            .events(["price"]);
        let plugin = Plugin::load(builder, &Script::from_source(HANDLER), lifetime)
            .result
            .unwrap();
        bench.time(work, OURS, || {
            plugin.dispatch("price", &payload).result.unwrap()
        });
    }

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
    bench.time("plugin event", NATIVE, || {
        extension.call(&event, &payload).unwrap()
    });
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
    bench.time("1,000 clock calls", OURS, || {
        ours.eval(&our_clock).result.unwrap()
    });
    bench.time("1,000 clock calls", NATIVE, || {
        native.eval(&native_clock).unwrap()
    });
    bench.time("1,000 host module calls", OURS, || {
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
    bench.time("whole process", OURS, || {
        run(env!("CARGO_BIN_EXE_airsl-wasm"))
    });
    if let Ok(airsl) = std::env::var("AIRSL") {
        bench.time("whole process", NATIVE, || run(&airsl));
    }
    bench.time("first start, no cache", OURS, || {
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
        fastest: Vec::new(),
    };
    for group in [workloads, engines, plugin_events, host_calls, processes] {
        group(&mut bench);
    }
    bench.print();
}
