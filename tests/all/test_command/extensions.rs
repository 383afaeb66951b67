//! `test --extension`.

use super::{json_report, messages, write_tests};
use crate::support::Scratch;

fn extension(manifest: &str, tests: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "e/extension.toml",
        format!("[extension]\nname = 'e'\nversion = '1'\nentry = 'main.lua'\napi = 1\n{manifest}"),
    );
    scratch.write(
        "e/main.lua",
        "local count, on = 0, airsstack.ext.on
         on('count', function(step) count = count + (step.by or 1) step.by = 0 return { count = count } end)
         on('read', function(request) return airsstack.fs.read(request.file) end)
         on('work', function(job) for _ = 1, job.steps do end end)
         on('code', function() return print end)
         require 'more'",
    );
    scratch.write(
        "e/more.lua",
        "airsstack.ext.on('buy', function() return airsstack.billing.charge(5) end)",
    );
    write_tests(
        &scratch,
        "e/tests/a_test.lua",
        &format!("return {{ {tests} }}"),
    );
    scratch
}

#[test]
fn handlers_are_fired_with_json_and_keep_their_state() {
    let scratch = extension(
        "",
        "a = function() local step = { by = 2 } test.fire('count', step) test.equal(step.by, 2) end,
         b = function() test.equal(test.fire 'count', { count = 3 }) end,
         c = function() test.raises(function() test.fire 'code' end, 'function') end,
         d = function() test.equal(test.fire('work', { steps = 1 }), nil) end,
         e = function() test.fire 'conut' end",
    );
    let missing = r#"e/tests/a_test.lua:5: the extension has no handler for "conut"; it handles { "buy", "code", "count", "read", "work" }"#;
    assert_eq!(
        messages(&json_report(&scratch, &["--extension", "e"])),
        ["", "", "", "", missing]
    );
    assert!(messages(&json_report(&scratch, &[]))[0].contains("--extension DIR"));
}

#[test]
fn the_tests_get_only_what_the_manifest_asks_for() {
    let scratch = extension(
        "[capabilities]\nfs.read = ['$DATA/rates']",
        "a = function() test.equal(test.fire('read', { file = 'rates/eur' }), '2') end,
         b = function() test.fire('read', { file = 'other' }) end",
    );
    scratch.write("rates/eur", "2");
    scratch.write("other", "private");
    let data = format!("DATA={}", scratch.root.display());
    let flags = ["--extension", "e", "--var", &data];
    let report = json_report(&scratch, &[&flags[..], &["--allow-read", "."]].concat());
    assert_eq!(messages(&report)[0], "");
    assert!(
        messages(&report)[1].starts_with("e/main.lua:3: fs.read denied"),
        "{report:#}"
    );
    scratch.write("most.toml", "version = 1\ncapabilities.fs.read = ['.']");
    let under_file = json_report(
        &scratch,
        &[&flags[..], &["--ceiling", "most.toml"]].concat(),
    );
    assert_eq!(messages(&under_file), messages(&report));
    let denied = scratch.run(&[&["test"], &flags[..]].concat());
    assert_eq!(denied.fails(1, &["fs.read", "rates"]).stdout, "");
    scratch
        .run(&["test", "--extension", "e", "--policy", "trusted"])
        .fails(2, &["unrestricted"]);
}

#[test]
fn each_test_has_the_manifests_budget() {
    let work = |steps| format!("function() test.fire('work', {{ steps = {steps} }}) end");
    let tests = format!(
        "a = {0}, b = {0}, c = {1}, d = {0}",
        work(60_000),
        work(120_000)
    );
    let scratch = extension("[limits]\ninstructions = 100_000", &tests);
    let report = json_report(&scratch, &["--extension", "e"]);
    let messages = messages(&report);
    assert_eq!(messages[..2], ["", ""]);
    assert!(
        messages[2].contains("instruction limit of 100000"),
        "{report:#}"
    );
    assert!(messages[3].starts_with("not run"), "{report:#}");
}

#[test]
fn a_module_of_the_host_is_declared_and_stood_in_for() {
    let scratch = extension(
        "[capabilities]\nbilling = true",
        "a = function() test.stub('billing.charge', function(n) return n * 2 end) test.equal(test.fire 'buy', 10) end",
    );
    scratch
        .run(&["test", "--extension", "e"])
        .fails(1, &["billing"]);
    let flags = [
        "--extension",
        "e",
        "--host-module",
        "billing",
        "--coverage",
        "out.info",
    ];
    assert_eq!(json_report(&scratch, &flags)["passed"], 1);
    let lcov = scratch.read("out.info");
    assert!(
        lcov.contains("SF:e/main.lua\n") && lcov.contains("SF:e/more.lua\n"),
        "{lcov}"
    );
}

#[test]
fn a_result_arrives_as_it_does_at_a_real_host() {
    let scratch = extension(
        "",
        "a = function() print(airsstack.json.encode(test.fire 'odd')) end,
         b = function() test.raises(function() test.fire 'clash' end, 'would be lost') end",
    );
    scratch.write(
        "e/main.lua",
        "local _, problem = pcall(airsstack.json.decode, '')
         airsstack.ext.on('odd', function()
           return { { [1] = 1, [3] = 3 }, { 1, n = 2, [true] = 3, [0.5] = 4 }, { 1, nil, 3 }, '\\255', problem, airsstack.json.array() }
         end)
         pcall(airsstack.ext.on, 'clash', function() return { 1, ['1'] = 2 } end)",
    );
    let real = scratch.run(&["ext", "fire", "e", "odd"]).ok();
    assert!(
        real.starts_with(r#"[{"1":1,"3":3},{"0.5":4,"1":1,"n":2,"true":3},[1,null,3],[255],"#),
        "{real}"
    );
    let report = json_report(&scratch, &["--extension", "e"]);
    assert_eq!(messages(&report), ["", ""]);
    assert_eq!(report["files"][0]["tests"][0]["stdout"], real);
}
