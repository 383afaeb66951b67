//! Many plugins in one process: their memory, their throughput, their fairness, and what an
//! isolated call costs beside a load. Memory is read from Linux's `/proc`.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use airsl_wasm::{
    Call, CancelToken, Engine, Error, Lifetime, Plugin, Policy, ResourceLimits, Runtime, Script,
};
use serde::Serialize;

const PLUGINS: usize = 1000;
const ROUNDS: usize = 5;
const ROUND_TIME: Duration = Duration::from_millis(500);
const REQUESTS: u64 = 2000;
const LIFETIMES: [Lifetime; 2] = [Lifetime::Stateful, Lifetime::Isolated];

const PRICING: &str = "
local rates = {}
for tier = 1, 100 do rates['tier' .. tier] = 100 - tier // 4 end
function price(order)
  return order.quantity * order.unit_cents * rates[order.tier] // 100
end";

/// 65,536 values of 16 bytes, each the result of `ROUNDS` steps.
const TABLE_BUILDER: &str = "
local entries = {}
for i = 1, 65536 do
  local x = i
  for _ = 1, ROUNDS do x = (x * 31 + 7) % 1000003 end
  entries[i] = x
end
function look_up(i) return entries[i] end";

#[derive(Serialize)]
struct Order {
    quantity: u32,
    unit_cents: u32,
    tier: &'static str,
}

fn main() {
    Runtime::shared().unwrap();
    println!("| Measure | Result | Aim |\n|---|---|---|");
    // The first set stays alive, so that the second cannot reuse its memory.
    let sets = LIFETIMES.map(load_many);
    memory_after_dropping();
    for (lifetime, plugins) in LIFETIMES.into_iter().zip(&sets) {
        throughput(lifetime, plugins);
    }
    for (lifetime, plugins) in LIFETIMES.into_iter().zip(sets) {
        latency(lifetime, &Arc::new(plugins));
    }
    isolated_call_beside_load();
}

fn row(measure: &str, result: &str, aim: &str) {
    println!("| {measure} | {result} | {aim} |");
}

fn load(source: &str, lifetime: Lifetime, policy: Policy) -> Plugin {
    let builder = Engine::builder().policy(policy);
    Plugin::load(builder, &Script::from_source(source), lifetime)
        .result
        .unwrap()
}

fn price() -> Call<u64> {
    Call::function(
        "price",
        (Order {
            quantity: 10,
            unit_cents: 250,
            tier: "tier40",
        },),
    )
}

const PRICE: u64 = 2250;

/// Resident memory, and the same with each shared page counted only once.
fn memory_kib() -> [f64; 2] {
    let totals = std::fs::read_to_string("/proc/self/smaps_rollup").expect("this needs Linux");
    ["Rss:", "Pss:"].map(|field| {
        let line = totals
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .unwrap();
        line.trim().trim_end_matches(" kB").parse().unwrap()
    })
}

fn median<T: PartialOrd + Copy>(samples: impl Iterator<Item = T>) -> T {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by(|a, b| a.partial_cmp(b).unwrap());
    samples[samples.len() / 2]
}

fn timed(action: impl FnOnce()) -> Duration {
    let started = Instant::now();
    action();
    started.elapsed()
}

fn load_many(lifetime: Lifetime) -> Vec<Plugin> {
    let (before, started) = (memory_kib(), Instant::now());
    let plugins: Vec<_> = (0..PLUGINS)
        .map(|_| load(PRICING, lifetime, Policy::confined()))
        .collect();
    let each = started.elapsed() / PLUGINS as u32;
    for plugin in &plugins {
        assert_eq!(plugin.run(price()).result.unwrap(), PRICE);
    }
    let after = memory_kib();
    let [resident, own] = [0, 1].map(|kind| (after[kind] - before[kind]) / PLUGINS as f64);
    row(&format!("{lifetime:?}: load"), &format!("{each:.2?}"), "");
    row(
        &format!("{lifetime:?}: resident, each of {PLUGINS}"),
        &format!("{resident:.0} KiB ({own:.0} KiB with shared pages counted once)"),
        "under 150 KiB counted once",
    );
    plugins
}

/// The loading is not what is measured here, so it prints nothing.
fn memory_after_dropping() {
    let before = memory_kib()[1];
    let plugins: Vec<_> = (0..PLUGINS)
        .map(|_| load(PRICING, Lifetime::Stateful, Policy::confined()))
        .collect();
    let taken = memory_kib()[1] - before;
    drop(plugins);
    let kept = memory_kib()[1] - before;
    let result = format!("{:.0} of {:.0} MiB", kept / 1024.0, taken / 1024.0);
    row("Stateful: kept after dropping them all", &result, "");
}

/// Each thread goes round its own share of the plugins.
fn calls_per_second(plugins: &[Plugin], threads: usize) -> f64 {
    let started = Instant::now();
    let serve = |share: &[Plugin]| {
        let turns = share
            .iter()
            .cycle()
            .take_while(|_| started.elapsed() < ROUND_TIME);
        turns.fold(0, |calls, plugin| {
            assert_eq!(plugin.run(price()).result.unwrap(), PRICE);
            calls + 1
        })
    };
    let calls: u64 = std::thread::scope(|scope| {
        let shares = plugins.chunks(plugins.len() / threads);
        let workers: Vec<_> = shares
            .map(|share| scope.spawn(move || serve(share)))
            .collect();
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .sum()
    });
    calls as f64 / started.elapsed().as_secs_f64()
}

fn throughput(lifetime: Lifetime, plugins: &[Plugin]) {
    let rounds = [(); ROUNDS].map(|()| [1, 2].map(|threads| calls_per_second(plugins, threads)));
    let [one, two] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column])));
    row(
        &format!("{lifetime:?}: calls a second, one thread"),
        &format!("{one:.0}"),
        "",
    );
    let result = format!("{two:.0} ({:.2} times)", two / one);
    row(
        &format!("{lifetime:?}: calls a second, two threads"),
        &result,
        "1.8 times",
    );
}

fn latency(lifetime: Lifetime, plugins: &Arc<Vec<Plugin>>) {
    for (scheduler, eager) in [
        ("tokio's defaults", false),
        ("tokio polling every turn", true),
    ] {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        if eager {
            builder.event_interval(1).global_queue_interval(2);
        }
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let p99 = p99_beside_a_spinner(&runtime, lifetime, plugins);
        let measure =
            format!("{lifetime:?}: p99 on one thread with a spinning tenant, {scheduler}");
        row(&measure, &format!("{p99:.2?}"), "under 5 ms");
    }
}

/// Requests come from another thread, and are timed from when they are sent.
fn p99_beside_a_spinner(
    runtime: &tokio::runtime::Runtime,
    lifetime: Lifetime,
    plugins: &Arc<Vec<Plugin>>,
) -> Duration {
    let unlimited = Policy::confined().with_limits(ResourceLimits::none());
    let spinner = load("function spin() while true do end end", lifetime, unlimited);
    let token = CancelToken::new();
    let spin = Call::procedure("spin", ()).with_cancel(&token);
    let spinning = runtime.spawn(async move { spinner.run_async(spin).await });

    let (sender, answers) = mpsc::channel();
    for request in 0..REQUESTS {
        // Uneven gaps, so that requests do not fall in step with the scheduler.
        std::thread::sleep(Duration::from_micros(500 + request * 37 % 1000));
        let (plugins, sender, sent) = (Arc::clone(plugins), sender.clone(), Instant::now());
        runtime.spawn(async move {
            let run = plugins[request as usize % PLUGINS].run_async(price()).await;
            assert_eq!(run.result.unwrap(), PRICE);
            sender.send(sent.elapsed()).unwrap();
        });
    }
    drop(sender);
    let mut latencies: Vec<_> = answers.iter().collect();
    token.cancel();
    assert!(matches!(
        runtime.block_on(spinning).unwrap().result,
        Err(Error::Cancelled(_))
    ));
    assert_eq!(latencies.len() as u64, REQUESTS);
    latencies.sort();
    latencies[latencies.len() * 99 / 100]
}

fn isolated_call_beside_load() {
    let load_with = |rounds: u64| {
        let source = TABLE_BUILDER.replace("ROUNDS", &rounds.to_string());
        load(&source, Lifetime::Isolated, Policy::confined())
    };
    let load_time = |rounds| median((0..ROUNDS).map(|_| timed(|| drop(load_with(rounds)))));
    // The work is scaled to this machine, for a load of about 50 ms.
    let rounds = (0..2).fold(32, |rounds, _| {
        (rounds as f64 * 0.050 / load_time(rounds).as_secs_f64()).ceil() as u64
    });
    let (loading, plugin) = (load_time(rounds), load_with(rounds));
    let expected = (0..rounds).fold(65_536, |x, _| (x * 31 + 7) % 1_000_003);
    let look_up = || {
        assert_eq!(
            plugin.call::<i64>("look_up", (65_536,)).result.unwrap(),
            expected
        )
    };
    let call = median((0..500).map(|_| timed(look_up)));
    row(
        "Load that builds a 1 MiB table",
        &format!("{loading:.1?}"),
        "",
    );
    let result = format!(
        "{call:.2?} (1/{:.0} of the load)",
        loading.div_duration_f64(call)
    );
    row("Isolated call to it", &result, "under 1/20");
}
