use std::io::Write;
use std::process::Stdio;

use airsl_wasm::replay::Determinism;
use airsl_wasm::{Engine, Lifetime, Plugin, Policy, Runtime, Script};

use crate::support::scripts::{printed, report};
use crate::support::{Scratch, finish};

const EVERYTHING: &str = "local keys = {} for i = 1, 40 do keys[{}], keys['k' .. i] = i, -i end
    for _, i in pairs(keys) do airsstack.stdio.write(i .. ' ') end
    print({}, math.random(1 << 60), os.time(), os.clock(), os.date(), airsstack.time.monotonic())
    math.randomseed() print(math.random(1 << 60))";

#[test]
fn the_same_input_gives_the_same_output_and_fuel_in_any_time_zone() {
    let scratch = Scratch::new();
    let run = |zone, seed| {
        let args = [
            "run",
            "--deterministic",
            "--seed",
            seed,
            "--report",
            "report.json",
            "-e",
            EVERYTHING,
        ];
        (
            finish(scratch.command(&args).env("TZ", zone), b"").ok(),
            report(&scratch, "report.json"),
        )
    };
    let first = run("UTC0", "7");
    assert_eq!(run("JST-9", "7"), first);
    assert_ne!(run("UTC0", "8").0, first.0);
    assert_ne!(
        scratch.eval(&[], EVERYTHING).ok(),
        scratch.eval(&[], EVERYTHING).ok()
    );
}

#[test]
fn the_wall_clock_stands_still_and_the_others_tick() {
    let scratch = Scratch::new();
    let code = "print(time.format(time.now()), os.time(), time.monotonic(), os.clock())";
    assert_eq!(
        printed(&scratch, &["--deterministic"], code),
        "2000-01-01T00:00:00Z\t946684800\t0.001\t0.002"
    );
    for now in ["2024-05-01T14:00:00+02:00", "1714564800"] {
        assert_eq!(
            printed(
                &scratch,
                &["--deterministic", "--now", now],
                "print(os.time())"
            ),
            "1714564800"
        );
    }
}

#[test]
fn a_nan_has_the_canonical_bits() {
    let code = "local zero = tonumber('0.0') print(hash.hex(string.pack('>d', zero / zero)))";
    assert_eq!(
        printed(&Scratch::new(), &["--deterministic"], code),
        "7ff8000000000000"
    );
}

#[test]
fn how_the_input_arrives_does_not_change_the_fuel() {
    let scratch = Scratch::new();
    let input = "0123456789".repeat(20_000);
    let args = [
        "run",
        "--deterministic",
        "--report",
        "report.json",
        "-e",
        "assert(#airsstack.stdio.read() == 200000)",
    ];
    let file = std::fs::File::open(scratch.write("input", &input)).unwrap();
    assert!(
        scratch
            .command(&args)
            .stdin(file)
            .status()
            .unwrap()
            .success()
    );
    let from_file = report(&scratch, "report.json");

    let mut child = scratch
        .command(&args)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut pipe = child.stdin.take().unwrap();
    input
        .as_bytes()
        .chunks(7)
        .for_each(|piece| pipe.write_all(piece).unwrap());
    drop(pipe);
    assert!(child.wait().unwrap().success());
    assert_eq!(report(&scratch, "report.json"), from_file);
}

#[test]
fn a_bad_seed_or_time_is_a_usage_error() {
    let scratch = Scratch::new();
    scratch
        .eval(&["--seed", "1"], "")
        .fails(2, &["--deterministic"]);
    scratch
        .eval(&["--deterministic", "--seed", "many"], "")
        .fails(2, &["--seed"]);
    for now in ["tomorrow", "1969-12-31T23:59:59Z"] {
        scratch
            .eval(&["--deterministic", "--now", now], "")
            .fails(2, &["a time from 1970 on"]);
    }
}

#[test]
fn a_deterministic_plugins_clock_goes_on_from_where_it_was_loaded() {
    let builder = Engine::builder()
        .policy(Policy::confined())
        .deterministic(Determinism::new());
    let script = Script::from_source(
        "local loaded = os.clock() function since() return os.clock() - loaded end",
    );
    let plugin = Plugin::load(builder.clone(), &script, Lifetime::Isolated)
        .result
        .unwrap();
    for _ in 0..2 {
        assert_eq!(plugin.call::<f64>("since", ()).result.unwrap(), 0.001);
    }
    let refused = builder.runtime(&Runtime::shared().unwrap()).build();
    assert!(refused.unwrap_err().to_string().contains("canonical_nans"));
}
