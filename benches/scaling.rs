//! How time and memory grow with the input: `cargo bench --bench scaling`.
//!
//! Each size is ten times the last, so a ratio near 10 is proportional growth. Every measurement
//! runs in a process of its own, whose peak resident memory is then that of one input.

use std::fs;
use std::path::Path;
use std::process::Command;

use airsl_wasm::{Engine, GrantSet, Policy, ResourceLimits, Script};
use serde::{Deserialize, Serialize};

const MEASURE: &str = "--measure";
const REPEATS: usize = 3;
const MEGABYTE: usize = 1_000_000;

struct Workload {
    name: &'static str,
    /// Returns how many items it found at `arg[1]`.
    source: &'static str,
    unit: &'static str,
    sizes: [usize; 3],
    /// Makes an input of a size, and says how many items it holds.
    prepare: fn(&Path, usize) -> usize,
}

const WORKLOADS: [Workload; 4] = [
    Workload {
        name: "json.decode",
        source: "return #airsstack.json.decode(airsstack.fs.read(arg[1]))",
        unit: "MB",
        sizes: [1, 10, 100],
        prepare: records,
    },
    Workload {
        name: "fs.read_lines",
        source: "return #airsstack.fs.read_lines(arg[1])",
        unit: "MB",
        sizes: [1, 10, 100],
        prepare: records,
    },
    Workload {
        name: "regex.find_all",
        source: "return #airsstack.regex.find_all('user[0-9]+', airsstack.fs.read(arg[1]))",
        unit: "MB",
        sizes: [1, 10, 100],
        prepare: records,
    },
    Workload {
        name: "glob.walk",
        source: "return #airsstack.glob.walk(arg[1], '**/*.txt')",
        unit: "files",
        sizes: [1_000, 10_000, 100_000],
        prepare: tree,
    },
];

/// A JSON array with a record of 100 bytes on each line.
fn records(path: &Path, megabytes: usize) -> usize {
    let record =
        |id| format!(r#"{{"id":{id:>9},"name":"user{id:09}","active":true,"note":"{id:x>35}"}}"#);
    let lines: Vec<_> = (0..megabytes * MEGABYTE / 100).map(record).collect();
    fs::write(path, format!("[{}]", lines.join(",\n"))).unwrap();
    lines.len()
}

/// A hundred files to a directory.
fn tree(path: &Path, files: usize) -> usize {
    for number in 0..files {
        let directory = path.join(format!("d{}", number / 100));
        if number % 100 == 0 {
            fs::create_dir_all(&directory).unwrap();
        }
        fs::write(directory.join(format!("f{number}.txt")), "").unwrap();
    }
    files
}

#[derive(Deserialize, Serialize)]
struct Measurement {
    items: usize,
    milliseconds: f64,
    fuel: f64,
    heap_megabytes: f64,
    /// How far the process's peak rose during the run; only Linux tells.
    resident_megabytes: Option<f64>,
}

fn peak_resident_megabytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kibibytes: f64 = line.trim_end_matches("kB").trim().parse().ok()?;
    Some(kibibytes * 1024.0 / MEGABYTE as f64)
}

fn measure(source: &str, input: &str) -> Measurement {
    let policy = Policy::confined()
        .with_limits(ResourceLimits::none())
        .with_grants(GrantSet::none().allow_read(input));
    let engine = Engine::builder().policy(policy).build().unwrap();
    let before = peak_resident_megabytes();
    let run = engine.eval_to(&Script::from_source(source).with_args([input]));
    Measurement {
        items: run.result.unwrap(),
        milliseconds: run.usage.wall.as_secs_f64() * 1000.0,
        fuel: run.usage.fuel as f64,
        heap_megabytes: run.usage.peak_memory_bytes as f64 / MEGABYTE as f64,
        resident_megabytes: peak_resident_megabytes()
            .zip(before)
            .map(|(after, before)| after - before),
    }
}

fn measure_alone(source: &str, input: &Path) -> Measurement {
    let mut alone = Command::new(std::env::current_exe().unwrap());
    let output = alone.args([MEASURE, source]).arg(input).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

fn print_rows(workload: &Workload) {
    let mut previous = [None; 4];
    for size in workload.sizes {
        let scratch = tempfile::tempdir().unwrap();
        let input = scratch.path().join("input");
        let items = (workload.prepare)(&input, size);
        let best = (0..REPEATS)
            .map(|_| measure_alone(workload.source, &input))
            .min_by(|a, b| a.milliseconds.total_cmp(&b.milliseconds))
            .unwrap();
        assert_eq!(best.items, items, "{}", workload.name);
        let figures = [
            Some(best.milliseconds),
            Some(best.fuel / 1e6),
            Some(best.heap_megabytes),
            best.resident_megabytes,
        ];
        let cells = figures.iter().zip(previous).map(|pair| match pair {
            (Some(now), Some(last)) => format!("{now:.1} (×{:.1})", now / last),
            (Some(now), None) => format!("{now:.1}"),
            (None, _) => "-".into(),
        });
        println!(
            "| `{}` | {size} {} | {} |",
            workload.name,
            workload.unit,
            cells.collect::<Vec<_>>().join(" | ")
        );
        previous = figures;
    }
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match &args[..] {
        [flag, source, input] if flag == MEASURE => {
            println!(
                "{}",
                serde_json::to_string(&measure(source, input)).unwrap()
            );
        }
        // `cargo test --benches` runs this too, unoptimised and without the flag.
        _ if args.iter().any(|arg| arg == "--bench") => {
            println!(
                "| Function | Input | Time, ms | Fuel, millions | Lua heap, MB | Resident, MB |"
            );
            println!("|---|---|---|---|---|---|");
            WORKLOADS.iter().for_each(print_rows);
        }
        _ => {}
    }
}
