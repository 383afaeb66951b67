use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use airsl_wasm::{Call, CancelToken, Error, GrantSet, LanguageSurface, Outcome};
use serde_json::json;

use super::*;
use crate::support::Scratch;

const COUNTER: &str = "local n = 10; function count() n = n + 1; return n end\n";

fn granted(grants: GrantSet) -> EngineBuilder {
    Engine::builder().policy(Policy::confined().with_grants(grants))
}

#[test]
fn a_stateful_plugin_remembers_and_survives_lua_errors() {
    let plugin = load(confined(), COUNTER, Lifetime::Stateful);
    assert_eq!(number(&plugin, "count"), 11);
    assert_error!(plugin.call::<()>("error", ("no",)), Error::Runtime(_));
    assert_eq!(number(&plugin, "count"), 12);
}

#[test]
fn every_breach_goes_back_to_the_loaded_state_without_running_the_script_again() {
    let (scratch, none) = (Scratch::new(), ResourceLimits::none());
    let spin = "while true do pcall(count) end";
    let write = format!(
        "airsstack.fs.write({:?}, ('x'):rep(2000))",
        scratch.path("big")
    );
    let breaches = [
        (
            none.with_instructions(Some(10_000)),
            spin,
            Outcome::Instructions,
        ),
        (none.with_fuel(Some(5_000_000)), spin, Outcome::Fuel),
        (
            none.with_timeout(Some(Duration::from_secs(2))),
            "airsstack.host.hang()",
            Outcome::Timeout,
        ),
        (
            none.with_memory(Some(1 << 20)),
            "while true do hoard = { hoard } end",
            Outcome::Memory,
        ),
        (
            none.with_output(Some(100)),
            "while true do print(1) end",
            Outcome::Output,
        ),
        (none.with_disk(Some(1000)), &write, Outcome::Disk),
        (
            none,
            "airsstack.host.cancel(); while true do end",
            Outcome::Cancelled,
        ),
        (none, "airsstack.proc.exit(3)", Outcome::Error),
    ];
    for (limits, body, outcome) in breaches {
        let loads = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&loads);
        let module = HostModule::new("host")
            .function("loaded", move |_, ()| Ok(counted.fetch_add(1, Relaxed)))
            .function("cancel", |context, ()| {
                Ok(context.data().map(CancelToken::cancel))
            })
            .async_function("hang", |_, ()| {
                std::future::pending::<airsl_wasm::HostResult<()>>()
            });
        let policy = Policy::confined()
            .with_limits(limits)
            .with_grants(GrantSet::none().allow_write(&scratch.root));
        let source =
            format!("{COUNTER} airsstack.host.loaded(); function breach() count(); {body} end");
        let plugin = load(
            Engine::builder().policy(policy).module(module),
            &source,
            Lifetime::Stateful,
        );
        for _ in 0..2 {
            assert_eq!(number(&plugin, "count"), 11, "{body}");
            let token = CancelToken::new();
            let run = plugin.run(
                Call::procedure("breach", ())
                    .with_cancel(&token)
                    .with_data(token),
            );
            assert_eq!(run.usage.outcome, outcome, "{run:?}");
        }
        assert_eq!(loads.load(Relaxed), 1);
    }
}

#[test]
fn an_isolated_call_leaves_nothing_behind() {
    let source = "
        airsstack.env.set('AIRSL_MODE', 'loaded')
        local upvalue, worker = 'loaded', coroutine.wrap(function()
            for n = 1, 9 do coroutine.yield(tostring(n)) end
        end)
        worker()
        function look_and_spoil()
            local seen = { upvalue, tostring(global), airsstack.env.get('AIRSL_MODE'),
                           ('a'):upper(), require('lib').mark, worker() }
            upvalue, global, string.upper, require('lib').mark = 'spoilt', 1, string.lower, 'spoilt'
            airsstack.env.set('AIRSL_MODE', 'spoilt')
            return seen
        end";
    let builder = granted(GrantSet::none().allow_env("AIRSL_MODE"))
        .lua_module("lib", script("return { mark = 'new' }"));
    let plugin = load(builder, source, Lifetime::Isolated);
    for _ in 0..3 {
        let seen: Vec<String> = plugin.call("look_and_spoil", ()).result.unwrap();
        assert_eq!(seen, ["loaded", "nil", "loaded", "A", "new", "2"]);
    }
}

#[test]
fn a_file_left_open_by_the_script_is_never_mistaken_for_another() {
    let scratch = Scratch::new();
    let long = |word: &str| format!("{word}\n").repeat(100_000);
    let (first, second) = (
        scratch.write("first", long("first")),
        scratch.write("second", long("second")),
    );
    let source = format!(
        "local stale = airsstack.fs.lines({first:?})
         function fresh() return airsstack.fs.lines({second:?})() end
         function mixed() other = airsstack.fs.lines({second:?}); return stale() end"
    );
    let plugin = load(
        granted(GrantSet::none().allow_read(&scratch.root)),
        &source,
        Lifetime::Isolated,
    );
    assert_error!(plugin.call::<String>("mixed", ()), Error::Runtime(_));
    for _ in 0..300 {
        assert_eq!(plugin.call::<String>("fresh", ()).result.unwrap(), "second");
    }
}

#[test]
fn every_isolated_call_has_fresh_randomness() {
    let plugin = load(
        confined(),
        "math.randomseed(1); function draw() return math.random(0) end",
        Lifetime::Isolated,
    );
    let draws: BTreeSet<_> = (0..20).map(|_| number(&plugin, "draw")).collect();
    assert_eq!(draws.len(), 20);
}

#[test]
fn a_large_heap_is_restored_whole_and_not_billed_again() {
    let source = "
        local rows = {}
        for i = 1, 20000 do rows[i] = { i, 'row' .. i } end
        local pattern = airsstack.regex.compile('^row([0-9]+)$')
        function first() return rows[1][1] end
        function sum()
            collectgarbage()
            local sum = 0
            for i, row in ipairs(rows) do
                assert(row[2] == 'row' .. i and (i > 10 or pattern.is_match(row[2])))
                sum = sum + row[1]
            end
            return sum
        end";
    let loading = Plugin::load(confined(), &script(source), Lifetime::Isolated);
    let plugin = loading.result.unwrap();
    assert!(loading.usage.peak_memory_bytes > 1 << 20);
    assert_eq!(
        [number(&plugin, "sum"), number(&plugin, "sum")],
        [200_010_000; 2]
    );
    assert!(plugin.call::<i64>("first", ()).usage.fuel * 1000 < loading.usage.fuel);
}

#[test]
fn restored_plugins_keep_their_settings_streams_and_handlers() {
    let source = "print('loading'); acme.ext.on('echo', function(n) io.write(io.read('a')); return n + 1 end)";
    let policy = Policy::confined().with_language(LanguageSurface::Full);
    let builder = Engine::builder()
        .policy(policy)
        .root_table("acme")
        .events(["echo"]);
    let loading = Plugin::load(builder, &script(source), Lifetime::Isolated);
    assert_eq!(loading.stdout, b"loading\n");
    let plugin = loading.result.unwrap();
    for input in ["one", "two"] {
        let run = plugin.run(Call::<i64>::event("echo", &json!(1)).with_stdin(input));
        assert_eq!(
            (run.result.unwrap(), &run.stdout[..]),
            (2, input.as_bytes())
        );
    }
}

#[test]
fn a_plugin_can_require_beside_its_script_in_a_later_call() {
    let scratch = Scratch::new();
    scratch.write("lib.lua", "return 7");
    let main =
        Script::from_file(scratch.write("main.lua", "function late() return require('lib') end"))
            .unwrap();
    for lifetime in LIFETIMES {
        assert_eq!(
            number(
                &Plugin::load(confined(), &main, lifetime).result.unwrap(),
                "late"
            ),
            7
        );
    }
}

#[test]
fn a_failed_load_gives_its_usage() {
    for lifetime in LIFETIMES {
        let builder = limited(ResourceLimits::none().with_fuel(Some(1_000_000)));
        let run = Plugin::load(builder, &script("while true do end"), lifetime);
        assert_error!(run, Error::FuelLimit(_));
        assert_eq!(run.usage.fuel, 1_000_000);
    }
}

#[test]
fn a_broken_new_version_leaves_the_old_one_running() {
    for (lifetime, second) in LIFETIMES.into_iter().zip([12, 11]) {
        let plugin = load(
            limited(ResourceLimits::none().with_fuel(Some(1_000_000))),
            COUNTER,
            lifetime,
        );
        assert_eq!(number(&plugin, "count"), 11);
        for broken in ["function", "count = nil; error('no')", "while true do end"] {
            plugin.reload(&script(broken)).result.unwrap_err();
        }
        assert_eq!(number(&plugin, "count"), second);
        plugin
            .reload(&script("function count() return 0 end"))
            .result
            .unwrap();
        assert_eq!(number(&plugin, "count"), 0);
    }
}
