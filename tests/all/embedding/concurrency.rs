use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use airsl_wasm::{Call, CancelToken, Error, Runtime};
use futures::FutureExt;

use super::*;

const WAITER: &str = "
    local n = 0
    function count() n = n + 1; return n end
    function wait() n = n + 100; airsstack.door.wait(); return n end";

fn waiter(builder: EngineBuilder, door: &Door, lifetime: Lifetime) -> Plugin {
    load(builder.module(door.module()), WAITER, lifetime)
}

fn function(name: &str) -> Call<i64> {
    Call::function(name, ())
}

#[test]
fn threads_that_share_an_engine_take_turns() {
    let engine = engine();
    eval::<()>(
        &engine,
        "n = 0; function count() local was = n; for _ = 1, 2e4 do end; n = was + 1; return n end",
    );
    let count = || {
        (0..50)
            .map(|_| engine.call::<i64>("count", ()).result.unwrap())
            .collect::<Vec<_>>()
    };
    let seen: BTreeSet<_> = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(count));
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    assert_eq!(seen, (1..=200).collect());
}

#[test]
fn the_blocking_form_works_inside_either_kind_of_tokio_runtime() {
    for mut kind in [
        tokio::runtime::Builder::new_current_thread(),
        tokio::runtime::Builder::new_multi_thread(),
    ] {
        let runtime = kind.build().unwrap();
        let task = runtime.spawn(async {
            let module = HostModule::new("host").async_function("nap", |_, ()| {
                tokio::time::sleep(Duration::from_millis(1)).map(Ok)
            });
            let engine = confined().module(module).build().unwrap();
            eval::<()>(&engine, "airsstack.host.nap(); for _ = 1, 1e6 do end");
            // More calls than tokio's cooperative budget allows in one poll.
            (0..300)
                .map(|_| eval::<i64>(&engine, "return 1"))
                .sum::<i64>()
        });
        assert_eq!(runtime.block_on(task).unwrap(), 300);
    }
}

#[test]
fn the_async_form_needs_no_tokio() {
    let total = futures::executor::block_on(async {
        let engine = confined().build_async().await.unwrap();
        engine
            .run_async(Call::<i64>::eval_to(&script(
                "for _ = 1, 1e6 do end; return 5",
            )))
            .await
    });
    assert_eq!(total.result.unwrap(), 5);
}

#[tokio::test]
async fn a_dropped_call_leaves_a_plugin_in_its_loaded_state() {
    for lifetime in LIFETIMES {
        let door = Door::new();
        let plugin = waiter(confined(), &door, lifetime);
        let mut call = Box::pin(plugin.run_async(function("wait")));
        door.hold(1, &mut call).await;
        drop(call);
        assert_eq!(plugin.run_async(function("count")).await.result.unwrap(), 1);
    }
}

#[tokio::test]
async fn a_call_that_gives_up_its_turn_disturbs_nothing() {
    let (door, token) = (Door::new(), CancelToken::new());
    let plugin = waiter(confined(), &door, Lifetime::Stateful);
    let mut first = Box::pin(plugin.run_async(function("wait")));
    door.hold(1, &mut first).await;
    assert!(plugin.run_async(function("count")).now_or_never().is_none());
    let mut queued = Box::pin(plugin.run_async(function("count").with_cancel(&token)));
    assert!(futures::poll!(&mut queued).is_pending());
    token.cancel();
    assert_error!(queued.await, Error::Cancelled(_));
    door.open();
    assert_eq!(first.await.result.unwrap(), 100);
    assert_eq!(number(&plugin, "count"), 101);
}

#[test]
fn isolated_calls_run_at_the_same_time() {
    let door = Door::new();
    let plugin = waiter(confined(), &door, Lifetime::Isolated);
    std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| number(&plugin, "wait")));
        door.await_arrivals(4);
        door.open();
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [100; 4]);
    });
}

#[tokio::test]
async fn a_full_pool_holds_isolated_calls_back_and_refuses_engines() {
    let runtime = Runtime::builder()
        .max_engines(1)
        .max_isolated_calls(1)
        .build()
        .unwrap();
    let (door, builder) = (Door::new(), confined().runtime(&runtime));
    let plugin = Arc::new(waiter(builder.clone(), &door, Lifetime::Isolated));
    let mut first = Box::pin(plugin.run_async(function("wait")));
    door.hold(1, &mut first).await;
    let mut second = Box::pin(plugin.run_async(function("wait")));
    for _ in 0..100 {
        assert!(futures::poll!(&mut second).is_pending());
    }
    assert_eq!(door.arrivals(), 1);

    let nested = Arc::clone(&plugin);
    let module = HostModule::new("host").function("nest", move |_, ()| {
        Ok(nested.call::<i64>("count", ()).result?)
    });
    let stateful = load(
        builder.clone().module(module),
        "return airsstack.host",
        Lifetime::Stateful,
    );
    assert_fails(
        stateful.call::<i64>("nest", ()),
        "the pool of isolated calls is full",
    );
    assert!(matches!(builder.clone().build(), Err(Error::Busy(1))));

    door.open();
    assert_eq!(
        (first.await.result.unwrap(), second.await.result.unwrap()),
        (100, 100)
    );
    assert_eq!(number(&stateful, "nest"), 1);
    drop(stateful);
    assert_eq!(eval::<i64>(&builder.build().unwrap(), "return 1"), 1);
}

#[tokio::test]
async fn a_spinning_plugin_lets_others_run_on_its_thread() {
    for spin in [
        "while true do end",
        "('a'):rep(40):find(('a*'):rep(40) .. 'b')",
        "while true do airsstack.time.now() end",
        "while true do airsstack.door.wait() end",
    ] {
        let (door, token) = (Door::new(), CancelToken::new());
        door.open();
        let source = format!("function spin() airsstack.door.wait(); {spin} end");
        let spinner = load(
            limited(ResourceLimits::none()).module(door.module()),
            &source,
            Lifetime::Isolated,
        );
        let call = Call::procedure("spin", ()).with_cancel(&token);
        let mut spinning = tokio::spawn(async move { spinner.run_async(call).await });
        door.hold(1, &mut spinning).await;
        let other = waiter(confined(), &door, Lifetime::Stateful);
        for expected in 1..=5 {
            tokio::task::yield_now().await;
            assert_eq!(
                other.run_async(function("count")).await.result.unwrap(),
                expected
            );
        }
        token.cancel();
        assert_error!(spinning.await.unwrap(), Error::Cancelled(_));
    }
}

#[tokio::test]
async fn a_call_under_way_finishes_on_the_version_it_began_with() {
    for lifetime in LIFETIMES {
        let door = Door::new();
        let plugin = waiter(confined(), &door, lifetime);
        let mut old = Box::pin(plugin.run_async(function("wait")));
        door.hold(1, &mut old).await;
        let new = Call::load(&script("function wait() return -1 end"));
        plugin.reload_async(new).await.result.unwrap();
        assert_eq!(plugin.run_async(function("wait")).await.result.unwrap(), -1);
        door.open();
        assert_eq!(old.await.result.unwrap(), 100);
    }
}

#[test]
fn reloading_under_load_drops_no_call_and_never_goes_back() {
    let version = |n: i64| format!("function version() return {n} end");
    for lifetime in LIFETIMES {
        let (plugin, done) = (
            load(confined(), &version(0), lifetime),
            AtomicBool::new(false),
        );
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    let mut last = 0;
                    while !done.load(Relaxed) {
                        let seen = number(&plugin, "version");
                        assert!(seen >= last);
                        last = seen;
                    }
                });
            }
            let reloads: Vec<_> = (1..=10)
                .map(|n| plugin.reload(&script(&version(n))).result)
                .collect();
            done.store(true, Relaxed);
            assert!(reloads.iter().all(Result::is_ok), "{reloads:?}");
        });
        assert_eq!(number(&plugin, "version"), 10);
    }
}
