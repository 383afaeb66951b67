//! Fuel, pinned for each workload. It does not depend on the machine, so a change here is a change
//! in the work that the guest does.

use airsl_wasm::{Engine, Policy, Script};

use crate::support::repository;

const TOLERANCE: f64 = 0.03;

/// Each workload's output, and its fuel in millions.
const WORKLOADS: [(&str, &str, u64); 10] = [
    ("arrays", "155982", 1683),
    ("calls", "1346269", 1891),
    ("coroutines", "245000350000", 958),
    ("errors", "250000", 1392),
    ("floats", "35789", 2231),
    (
        "json",
        "50005000\tbec105cfd68369d3b441fcd658d1ec854de5793f1f52ab83840089dacf11ec3e",
        607,
    ),
    ("objects", "75000", 1164),
    ("sorting", "7405\t37370", 711),
    ("strings", "3792996", 426),
    ("trees", "319452", 570),
];

#[test]
fn each_workload_burns_its_pinned_fuel() {
    let mut moved = Vec::new();
    for (name, output, millions) in WORKLOADS {
        let source = std::fs::read(repository(&format!("benches/workloads/{name}.lua"))).unwrap();
        let engine = Engine::builder()
            .policy(Policy::confined())
            .build()
            .unwrap();
        let run = engine.eval(&Script::from_source(source));
        run.result.unwrap();
        assert_eq!(
            String::from_utf8(run.stdout).unwrap().trim_end(),
            output,
            "{name}"
        );
        let burnt = run.usage.fuel as f64 / 1e6;
        if (burnt / millions as f64 - 1.0).abs() > TOLERANCE {
            moved.push(format!("{name}: {burnt:.0} million, pinned at {millions}"));
        }
    }
    assert!(moved.is_empty(), "{moved:#?}");
}

#[test]
fn collecting_a_heap_beyond_the_caches_costs_fuel_for_each_byte() {
    let engine = Engine::builder()
        .policy(Policy::confined())
        .build()
        .unwrap();
    engine
        .eval(&Script::from_source(
            "kept = ('x'):rep(18 << 20) collectgarbage()",
        ))
        .result
        .unwrap();
    let fuel = engine
        .eval(&Script::from_source("collectgarbage()"))
        .usage
        .fuel;
    assert!((60_000_000..70_000_000).contains(&fuel), "{fuel}");
}
