use std::future::pending;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use airsl_wasm::{Call, CancelToken, Error, FuelAccount, HostContext, HostResult};
use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::*;

fn with(module: HostModule) -> Engine {
    confined().module(module).build().unwrap()
}

fn host() -> HostModule {
    HostModule::new("host")
}

/// `host.hang()` never returns. Its future holds a clone of the marker until it is dropped.
fn hanging(marker: &Arc<()>, on_entry: impl Fn() + Send + Sync + 'static) -> HostModule {
    let marker = Arc::downgrade(marker);
    host().async_function("hang", move |_, ()| {
        let held = marker.upgrade();
        on_entry();
        async move {
            let _held = held;
            pending::<HostResult<()>>().await
        }
    })
}

#[test]
fn arguments_are_spread_over_a_tuple_or_taken_singly() {
    #[derive(Deserialize)]
    struct Item {
        cents: i64,
    }
    let engine = with(
        host()
            .function("add", |_, (a, b): (i64, Option<i64>)| {
                Ok(a + b.unwrap_or(100))
            })
            .function("cents", |_, item: Item| Ok(item.cents))
            .function("reverse", |_, bytes: ByteBuf| {
                Ok(ByteBuf::from(bytes.into_iter().rev().collect::<Vec<_>>()))
            })
            .function("nothing", |_, ()| Ok(())),
    );
    let source = r"local h = airsstack.host
        assert(h.reverse('\xff\0a') == 'a\0\xff' and h.nothing(1) == nil)
        return { h.add(1, 2), h.add(1), h.add(1, 2, 3), h.cents { cents = math.mininteger } }";
    assert_eq!(eval::<Vec<i64>>(&engine, source), [3, 101, 3, i64::MIN]);
}

#[test]
fn errors_and_bad_arguments_can_be_caught() {
    let engine = with(
        host()
            .function("refuse", |_, ()| {
                HostResult::<()>::Err("out of stock".into())
            })
            .async_function("later", |_, ()| async {
                HostResult::<()>::Err("offline".into())
            })
            .function("add", |_, (a, b): (i64, i64)| Ok(a + b)),
    );
    for (call, expected) in [
        ("refuse", "host.refuse: out of stock"),
        ("later", "host.later: offline"),
        (
            "add, 1",
            "host.add: bad argument: expected i64, got nil at `[2]`",
        ),
        ("add, print", "function"),
    ] {
        let source = format!(
            "local ok, e = pcall(airsstack.host.{call}); assert(not ok); return tostring(e)"
        );
        let caught: String = eval(&engine, &source);
        assert!(caught.contains(expected), "{caught}");
    }
    assert_error!(
        engine.eval(&script("airsstack.host.refuse()")),
        Error::Runtime(_)
    );
}

#[test]
fn a_panic_fails_that_call_only_even_if_it_is_caught() {
    let engine = with(
        host()
            .function("now", |_, ()| -> HostResult<()> { panic!("on purpose") })
            .async_function("later", |_, fails: bool| async move {
                tokio::task::yield_now().await;
                assert!(!fails, "on purpose");
                Ok(())
            }),
    );
    for (source, name) in [
        ("kept = 1; airsstack.host.now()", "host.now"),
        ("pcall(airsstack.host.later, true)", "host.later"),
    ] {
        let result = engine.eval(&script(source)).result;
        assert!(
            matches!(&result, Err(Error::HostPanic(panicked)) if panicked == name),
            "{result:?}"
        );
    }
    assert_eq!(
        eval::<i64>(&engine, "airsstack.host.later(false); return kept"),
        1
    );
}

#[test]
fn an_async_function_may_use_tokio_from_the_blocking_form_and_from_a_coroutine() {
    let engine = with(host().async_function("double", |_, n: i64| async move {
        tokio::time::sleep(Duration::from_millis(1)).await;
        Ok(tokio::spawn(async move { n * 2 }).await?)
    }));
    let source = "return coroutine.wrap(function() return airsstack.host.double(21) end)()";
    assert_eq!(eval::<i64>(&engine, source), 42);
}

#[test]
fn a_deadline_drops_an_async_function_and_cannot_be_caught() {
    let (marker, limits) = (
        Arc::new(()),
        ResourceLimits::none().with_timeout(Some(Duration::from_millis(200))),
    );
    let engine = limited(limits)
        .module(hanging(&marker, || ()))
        .build()
        .unwrap();
    assert_error!(
        engine.eval(&script("pcall(airsstack.host.hang)")),
        Error::Timeout(_)
    );
    assert_eq!(Arc::strong_count(&marker), 1);
}

#[test]
fn a_cancellation_drops_an_async_function() {
    let (marker, token) = (Arc::new(()), CancelToken::new());
    let canceller = token.clone();
    let engine = with(hanging(&marker, move || canceller.cancel()));
    let call = Call::eval(&script("pcall(airsstack.host.hang)")).with_cancel(&token);
    assert_error!(engine.run(call), Error::Cancelled(_));
    assert_eq!(Arc::strong_count(&marker), 1);
    assert_eq!(eval::<i64>(&engine, "return 1"), 1);
}

#[test]
fn a_charge_is_billed_exactly_and_ignoring_its_error_gains_nothing() {
    let module = host().function("work", |context, ()| {
        Ok(context.charge(*context.data().unwrap()).is_ok())
    });
    let builder = limited(ResourceLimits::none().with_fuel(Some(5_000_000))).module(module);
    let plugin = load(
        builder,
        "function work() pcall(airsstack.host.work) end",
        Lifetime::Isolated,
    );
    let charging = |fuel: u64| plugin.run(Call::procedure("work", ()).with_data(fuel));
    assert_eq!(
        charging(123_456).usage.fuel - charging(0).usage.fuel,
        123_456
    );
    let run = charging(u64::MAX);
    assert_error!(run, Error::FuelLimit(_));
    assert_eq!(run.usage.fuel, 5_000_000);
}

#[test]
fn a_context_kept_past_its_call_bills_nobody() {
    let kept = Arc::new(Mutex::new(None::<HostContext>));
    let (keeper, user) = (Arc::clone(&kept), Arc::clone(&kept));
    let module = host()
        .function("keep", move |context, ()| {
            Ok(keeper.lock().unwrap().replace(context.clone()).is_some())
        })
        .function("stale", move |_, ()| {
            user.lock().unwrap().as_ref().unwrap().charge(1)
        });
    let account = FuelAccount::new(10_000_000);
    let engine = confined()
        .module(module)
        .account(account.clone())
        .build()
        .unwrap();
    let fuel = engine.eval(&script("airsstack.host.keep()")).usage.fuel;
    assert!(kept.lock().unwrap().as_ref().unwrap().charge(1).is_err());
    assert_eq!(account.balance(), 10_000_000 - fuel);
    assert_fails(
        engine.eval(&script("airsstack.host.stale()")),
        "the call has ended",
    );
}

#[test]
fn a_function_sees_the_policy_and_only_its_own_calls_data() {
    let engine = with(host().function("who", |context, ()| {
        Ok((
            context.policy().limits().memory(),
            context.data::<&str>().copied().unwrap_or("nobody"),
        ))
    }));
    let who = || Call::<(u64, String)>::eval_to(&script("return airsstack.host.who()"));
    assert_eq!(
        engine.run(who().with_data("acme")).result.unwrap(),
        (64 << 20, "acme".into())
    );
    assert_eq!(engine.run(who()).result.unwrap().1, "nobody");
    assert_eq!(engine.run(who().with_data(7)).result.unwrap().1, "nobody");
}

#[test]
fn each_call_is_audited_before_it_happens() {
    let log = Arc::new(Mutex::new(Vec::new()));
    let (for_audit, for_function) = (Arc::clone(&log), Arc::clone(&log));
    let engine = confined()
        .module(host().function("pay", move |_, ()| {
            for_function.lock().unwrap().push("paid".to_owned());
            Ok(())
        }))
        .audit(move |record| {
            let mut log = for_audit.lock().unwrap();
            log.push(format!(
                "{} {} {}",
                record.operation, record.target, record.allowed
            ));
            (log.len() == 1)
                .then_some(())
                .ok_or(std::io::Error::other("disk full"))
        })
        .build()
        .unwrap();
    assert_fails(
        engine.eval(&script("airsstack.host.pay(); pcall(airsstack.host.pay)")),
        "disk full",
    );
    assert_eq!(
        *log.lock().unwrap(),
        ["host.call host.pay true", "paid", "host.call host.pay true"]
    );
}

#[test]
fn an_answer_larger_than_the_memory_limit_is_an_error() {
    let module = host().function("big", |_, ()| Ok("x".repeat(2 << 20)));
    let engine = limited(ResourceLimits::none().with_memory(Some(1 << 20)))
        .module(module)
        .build()
        .unwrap();
    assert_fails(
        engine.eval(&script("airsstack.host.big()")),
        "larger than the memory limit",
    );
}

#[test]
fn a_module_must_have_a_name_of_its_own() {
    for (module, function, cause) in [
        ("json", "f", "built-in"),
        ("a b", "f", "identifier"),
        ("a.b", "f", "identifier"),
        ("shop", "end", "identifier"),
    ] {
        let built = confined()
            .module(HostModule::new(module).function(function, |_, ()| Ok(())))
            .build();
        assert!(
            matches!(&built, Err(Error::Config(text)) if text.contains(cause)),
            "{built:?}"
        );
    }
}

#[test]
fn calling_back_into_the_caller_is_an_error_and_calling_another_is_not() {
    for lifetime in LIFETIMES {
        let itself = Arc::new(OnceLock::<Weak<Plugin>>::new());
        let (blocking, waiting) = (Arc::clone(&itself), Arc::clone(&itself));
        let other = load(confined(), "function one() return 1 end", lifetime);
        let module = host()
            .function("other", move |_, ()| Ok(number(&other, "one")))
            .function("now", move |_, ()| {
                let run = blocking
                    .get()
                    .unwrap()
                    .upgrade()
                    .unwrap()
                    .call::<i64>("other", ());
                Ok(matches!(run.result, Err(Error::Reentry)))
            })
            .async_function("later", move |_, ()| {
                let plugin = waiting.get().unwrap().upgrade().unwrap();
                async move {
                    tokio::task::yield_now().await;
                    let run = plugin.run_async(Call::<i64>::function("other", ())).await;
                    Ok(matches!(run.result, Err(Error::Reentry)))
                }
            });
        let plugin = Arc::new(load(
            confined().module(module),
            "return airsstack.host",
            lifetime,
        ));
        itself.set(Arc::downgrade(&plugin)).unwrap();
        assert!(plugin.call::<bool>("now", ()).result.unwrap());
        assert!(plugin.call::<bool>("later", ()).result.unwrap());
        assert_eq!(number(&plugin, "other"), 1);
    }
}

#[test]
fn a_module_replaces_a_built_in_one_that_airsl_lacks() {
    let module = HostModule::new("kv")
        .function("a", |_, ()| Ok(1))
        .function("b", |_, ()| Ok(2));
    let engine = confined().module(module).build().unwrap();
    let code = "local kv = airsstack.kv assert(kv.a() + kv.b() == 3 and kv.get == nil)";
    engine.eval(&script(code)).result.unwrap();
}

#[test]
fn a_slow_reload_does_not_undo_one_that_began_later() {
    let meeting = std::sync::Arc::new(std::sync::Barrier::new(2));
    let held = std::sync::Arc::clone(&meeting);
    let module = HostModule::new("host").function("meet", move |_, ()| Ok(held.wait().is_leader()));
    let version = |before: &str, n: i64| {
        script(&format!(
            "{before} return {{ n = function() return {n} end }}"
        ))
    };
    let plugin = Plugin::load(
        confined().module(module),
        &version("", 0),
        Lifetime::Stateful,
    )
    .result
    .unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let slow = version("airsstack.host.meet() airsstack.host.meet()", 1);
            plugin.reload(&slow).result.unwrap();
        });
        meeting.wait();
        let reloaded = plugin.reload(&version("", 2)).result;
        meeting.wait();
        reloaded.unwrap();
    });
    assert_eq!(plugin.call::<i64>("n", ()).result.unwrap(), 2);
}
