use crate::support::Scratch;
use crate::support::scripts::{printed, report};

#[test]
fn sleep_waits_and_burns_fuel_in_proportion() {
    let scratch = Scratch::new();
    for timeout in [&[][..], &["--timeout", "10m"]] {
        let fuel = |seconds: &str| {
            let code = format!(
                "local t = time.monotonic() time.sleep({seconds}) print(time.monotonic() - t >= {seconds})"
            );
            let flags = [&["--report", "report.json"], timeout].concat();
            assert_eq!(printed(&scratch, &flags, &code), "true");
            report(&scratch, "report.json")["fuel"].as_u64().unwrap()
        };
        let quarter_second = fuel("0.375") - fuel("0.125");
        assert!(
            quarter_second.abs_diff(50_000_000) < 10_000,
            "{quarter_second}"
        );
    }
}

#[test]
fn a_limit_ends_a_long_sleep_and_cannot_be_caught() {
    let (scratch, code) = (Scratch::new(), "pcall(airsstack.time.sleep, math.huge)");
    scratch.eval(&[], code).fails(1, &["fuel limit"]);
    scratch
        .eval(&["--timeout", "200ms"], code)
        .fails(1, &["time limit"]);
    scratch
        .eval(&["--policy", "trusted", "--timeout", "200ms"], code)
        .fails(1, &["time limit"]);
    scratch
        .eval(&["--timeout", "10m", "--fuel", "30_000_000"], code)
        .fails(1, &["fuel limit"]);
}

#[test]
fn a_deterministic_clock_gains_what_was_slept() {
    let code =
        "local t = time.monotonic() time.sleep(0.05) print(('%.3f'):format(time.monotonic() - t))";
    assert_eq!(
        printed(&Scratch::new(), &["--deterministic"], code),
        "0.051"
    );
}

#[test]
fn a_replay_has_the_same_output_and_fuel() {
    let scratch = Scratch::new();
    let flags = [
        "--record", "run.rec", "--report", "run.json", "--kv", "state.db",
    ];
    let code = "time.sleep(0.1) kv.set('a', 1, { ttl = 9 }) kv.increment('b', 1, { ttl = 9 })
        print(random.uuid(), time.now_ms(), kv.compare_and_set('a', '1', nil), #kv.list('', {}))";
    let output = printed(&scratch, &flags, code);
    let replayed = scratch
        .run(&["replay", "--report", "replay.json", "run.rec"])
        .ok();
    assert_eq!(replayed.trim_end(), output);
    assert_eq!(
        report(&scratch, "replay.json")["fuel"],
        report(&scratch, "run.json")["fuel"]
    );
}
