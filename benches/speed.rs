//! airsl-wasm beside native airsl 0.1.4, both under `confined`, in one run. The scripts also run in
//! airsl with no instruction limit, which is plain native Lua.
//!
//! Criterion times each side. For the table at the end the two sides then take turns, so that both
//! meet the same noise, and each side's fastest turn counts. Set `AIRSL` to the `airsl` binary to
//! include the work that runs as a command.

use std::hint::black_box;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use airsl_wasm::{Engine, HostModule, Lifetime, Plugin, Policy, Runtime, Script};
use criterion::Criterion;
use serde_json::json;

const OURS: &str = "airsl-wasm";
const NATIVE: &str = "airsl";
const UNLIMITED: &str = "airsl with no limit";
/// The folders of `benches/` that hold scripts.
const SCRIPTS: [&str; 2] = ["workloads", "programs"];
const TRIVIAL: &str = "return 1 + 1";
const HANDLER: &str = "airsstack.ext.on('price', function(order)
  return { total = order.count * order.cents, sku = order.sku }
end)";
const CALLS: u32 = 1000;
const TURN: Duration = Duration::from_millis(2);
const LEAST_TURNS: usize = 7;
const LEAST_COMPARISON: Duration = Duration::from_secs(3);

/// Each with its preset. They run as commands, so that airsl's libraries are built as it builds them.
const COMMANDS: [(&str, &str, &str); 6] = [
    ("whole process", "confined", "print('hello')"),
    (
        "prints",
        "confined",
        "for i = 1, 200000 do print('line', i) end",
    ),
    (
        "io.writes",
        "trusted",
        r"for i = 1, 400000 do io.write('line ', i, '\n') end",
    ),
    (
        "formatting floats",
        "confined",
        "for i = 1, 100000 do local _ = tostring(i / 7) .. string.format('%.2f %g', i * 1.37, i / 3) end",
    ),
    (
        "regex captures",
        "confined",
        r"local pattern = airsstack.regex.compile([[(\w+) user=(?<user>\w+) took=(\d+)ms]])
          for i = 1, 60000 do pattern.captures('warn user=u' .. i .. ' took=25ms') end",
    ),
    (
        "SHA-256 of 4 MiB",
        "confined",
        "local text = ('x'):rep(1024):rep(4096) for _ = 1, 40 do airsstack.hash.sha256(text) end",
    ),
];

struct Comparison {
    criterion: Criterion,
    rows: Vec<Row>,
}

struct Row {
    work: String,
    /// Ours, then airsl's, then airsl's with no limit, as far as each was timed.
    seconds: Vec<f64>,
}

/// A name, and one iteration of its work.
type Side<'a> = (&'static str, &'a mut dyn FnMut());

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

    fn time<T>(&mut self, work: &str, mut ours: impl FnMut() -> T) {
        self.compare_all(work, &mut [(OURS, &mut || drop(black_box(ours())))]);
    }

    fn compare<T, U>(
        &mut self,
        work: &str,
        mut ours: impl FnMut() -> T,
        mut native: impl FnMut() -> U,
    ) {
        let mut ours = || drop(black_box(ours()));
        let mut native = || drop(black_box(native()));
        self.compare_all(work, &mut [(OURS, &mut ours), (NATIVE, &mut native)]);
    }

    fn compare_all(&mut self, work: &str, sides: &mut [Side]) {
        let samples = sides
            .iter_mut()
            .map(|(side, body)| self.sample(work, side, body));
        let Some(usual) = samples.collect::<Option<Vec<_>>>() else {
            return;
        };
        let mut seconds = usual.clone();
        if sides.len() > 1 {
            seconds.fill(f64::INFINITY);
            let start = Instant::now();
            for _ in
                (0..).take_while(|&turns| turns < LEAST_TURNS || start.elapsed() < LEAST_COMPARISON)
            {
                for (index, (_, body)) in sides.iter_mut().enumerate() {
                    seconds[index] = seconds[index].min(turn(usual[index], body));
                }
            }
        }
        self.rows.push(Row {
            work: work.into(),
            seconds,
        });
    }

    fn print(&self) {
        println!(
            "\n{:<32}{:>12}{:>10}{:>12}",
            "work", "µs", "/ airsl", "/ no limit"
        );
        let show = |ratio: Option<f64>| ratio.map_or(String::new(), |ratio| format!("{ratio:.2}"));
        for row in &self.rows {
            let (work, time) = (&row.work, row.seconds[0] * 1e6);
            println!(
                "{work:<32}{time:>12.1}{:>10}{:>12}",
                show(row.ratio(1)),
                show(row.ratio(2))
            );
        }
        for kind in SCRIPTS {
            let mean = |side| {
                let rows = self.rows.iter().filter(|row| row.work.starts_with(kind));
                let logs: Vec<_> = rows.filter_map(|row| Some(row.ratio(side)?.ln())).collect();
                (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
            };
            let work = format!("{kind}, geometric mean");
            println!("{work:<44}{:>10}{:>12}", show(mean(1)), show(mean(2)));
        }
    }
}

impl Row {
    fn ratio(&self, side: usize) -> Option<f64> {
        Some(self.seconds[0] / self.seconds.get(side)?)
    }
}

fn our_engine() -> Engine {
    Engine::builder()
        .policy(Policy::confined())
        .build()
        .unwrap()
}

fn native_engine() -> airsl::Engine {
    native_engine_under(airsl::Policy::confined())
}

fn native_engine_under(policy: airsl::Policy) -> airsl::Engine {
    airsl::Engine::builder().policy(policy).build().unwrap()
}

fn native_script(source: &str) -> airsl::Script {
    airsl::Script::from_source(source, "bench").unwrap()
}

fn scripts(bench: &mut Comparison) {
    let limits = (*airsl::Policy::confined().limits()).with_instructions(None);
    let unlimited = airsl::Policy::confined().with_limits(limits);
    for kind in SCRIPTS {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("benches")
            .join(kind);
        let entries = directory.read_dir().unwrap();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.sort();
        for file in files {
            let source = std::fs::read_to_string(&file).unwrap();
            let source = format!("local function print() end {source}");
            let (ours, native) = (Script::from_source(&source), native_script(&source));
            bench.compare_all(
                &format!("{kind}: {}", file.file_stem().unwrap().display()),
                &mut [
                    (OURS, &mut || our_engine().eval(&ours).result.unwrap()),
                    (NATIVE, &mut || native_engine().eval(&native).unwrap()),
                    (UNLIMITED, &mut || {
                        native_engine_under(unlimited.clone())
                            .eval(&native)
                            .unwrap()
                    }),
                ],
            );
        }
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
    for (work, policy, source) in COMMANDS {
        let script = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&script, source).unwrap();
        let run = |binary: &str| {
            let mut command = Command::new(binary);
            command.args(["run", "--policy", policy]).arg(script.path());
            assert!(command.stdout(Stdio::null()).status().unwrap().success());
        };
        let ours = || run(env!("CARGO_BIN_EXE_airsl-wasm"));
        match std::env::var("AIRSL") {
            Ok(airsl) => bench.compare(work, ours, || run(&airsl)),
            Err(_) => bench.time(work, ours),
        }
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
    for group in [scripts, engines, plugin_events, host_calls, processes] {
        group(&mut bench);
    }
    bench.print();
}
