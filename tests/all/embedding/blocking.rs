//! Blocking calls that wait behind async ones.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use airsl_wasm::{
    Call, Engine, EngineBuilder, Error, HostModule, Lifetime, Plugin, Policy, Runtime, Script,
};
use tokio::sync::Semaphore;

const FUNCTIONS: &str =
    "function wait() airsstack.gate.wait() return 1 end function quick() return 2 end";

/// Its `gate.wait` returns once `opened` has a permit.
fn builder(opened: &Arc<Semaphore>) -> EngineBuilder {
    let opened = Arc::clone(opened);
    let gate = HostModule::new("gate").async_function("wait", move |_, ()| {
        let opened = Arc::clone(&opened);
        async move {
            let _passed = opened.acquire().await?;
            Ok(())
        }
    });
    Engine::builder().policy(Policy::pure()).module(gate)
}

#[test]
fn a_blocking_call_behind_an_async_call_of_the_same_thread_fails_and_harms_neither() {
    let one_call = Runtime::builder()
        .pooling(false)
        .max_isolated_calls(1)
        .build()
        .unwrap();
    for lifetime in [Lifetime::Stateful, Lifetime::Isolated] {
        let opened = Arc::new(Semaphore::new(0));
        let builder = builder(&opened).runtime(&one_call);
        let plugin = Plugin::load(builder, &Script::from_source(FUNCTIONS), lifetime)
            .result
            .unwrap();
        let mut waiting = pin!(plugin.run_async(Call::<i64>::function("wait", ())));
        assert!(
            waiting
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
        );

        let blocked = plugin.call::<i64>("quick", ()).result;
        assert!(
            matches!(blocked, Err(Error::Deadlock)),
            "{lifetime:?}: {blocked:?}"
        );
        opened.add_permits(1);
        assert_eq!(pollster::block_on(waiting).result.unwrap(), 1);
        assert_eq!(plugin.call::<i64>("quick", ()).result.unwrap(), 2);
    }
}

#[test]
fn a_blocking_call_waits_for_as_long_as_another_thread_drives_the_call_ahead() {
    let opened = Arc::new(Semaphore::new(0));
    let engine = builder(&opened).build().unwrap();
    engine.eval(&Script::from_source(FUNCTIONS)).result.unwrap();
    let mut waiting = Box::pin(engine.run_async(Call::<i64>::function("wait", ())));
    assert!(
        waiting
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
    );
    std::thread::scope(|scope| {
        let (taken_up, is_taken_up) = std::sync::mpsc::channel();
        scope.spawn(move || {
            assert!(
                waiting
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_pending()
            );
            taken_up.send(()).unwrap();
            // Longer than a call that is stuck takes to fail.
            std::thread::sleep(Duration::from_secs(3));
            opened.add_permits(1);
            assert_eq!(pollster::block_on(waiting).result.unwrap(), 1);
        });
        is_taken_up.recv().unwrap();
        assert_eq!(engine.call::<i64>("quick", ()).result.unwrap(), 2);
    });
}
