use airsl_wasm::{Call, Error, FuelAccount, Outcome};

use super::*;

const WORKER: &str = "
    local calls = 0
    function work(n) calls = calls + 1; for _ = 1, n do end; return calls end
    function spin() while true do end end
    function wait() for _ = 1, 1e5 do end; airsstack.door.wait() end";

/// A plugin whose account holds exactly `balance` once it is loaded.
fn funded(builder: EngineBuilder, lifetime: Lifetime, balance: u64) -> (Plugin, FuelAccount) {
    let cost = Plugin::load(builder.clone(), &script(WORKER), lifetime)
        .usage
        .fuel;
    let account = FuelAccount::new(cost + balance);
    let plugin = load(builder.account(account.clone()), WORKER, lifetime);
    assert_eq!(account.balance(), balance);
    (plugin, account)
}

#[test]
fn the_same_call_from_the_same_state_costs_the_same_fuel() {
    let source = "function work(n)
        local t = {}
        for i = 1, n do t['key' .. i] = { i, ('x'):rep(i % 50) } end
        print(#airsstack.json.encode(t))
    end";
    let fuel = |plugin: &Plugin| {
        let run = plugin.call::<()>("work", (3000,));
        run.result.unwrap();
        run.usage.fuel
    };
    let isolated = load(confined(), source, Lifetime::Isolated);
    let first = fuel(&isolated);
    assert!(first > 2_000_000, "{first} is too little to cross a yield");
    assert_eq!(fuel(&isolated), first);
    let observed = confined()
        .account(FuelAccount::new(u64::MAX))
        .audit(|_| Ok(()));
    assert_eq!(fuel(&load(observed, source, Lifetime::Isolated)), first);
    let [one, other] = [(); 2].map(|()| load(confined(), source, Lifetime::Stateful));
    assert_eq!([fuel(&one), fuel(&one)], [fuel(&other), fuel(&other)]);
}

#[test]
fn a_spinning_call_empties_the_account_and_a_refill_revives_it() {
    for lifetime in LIFETIMES {
        let (plugin, account) = funded(confined(), lifetime, 7_654_321);
        let run = plugin.call::<()>("spin", ());
        assert_error!(run, Error::AccountEmpty(_));
        assert_eq!(
            (run.usage.outcome, run.usage.fuel, account.balance()),
            (Outcome::Fuel, 7_654_321, 0)
        );
        account.refill(100_000);
        let run = plugin.call::<i64>("work", (10,));
        assert_eq!(
            (run.result.unwrap(), account.balance()),
            (1, 100_000 - run.usage.fuel)
        );
    }
}

#[test]
fn a_call_refused_for_an_empty_account_loses_no_state() {
    let (probe, _) = funded(confined(), Lifetime::Stateful, 1_000_000);
    let cost = probe.call::<i64>("work", (10,)).usage.fuel;
    let (plugin, account) = funded(confined(), Lifetime::Stateful, 2 * cost);
    assert_eq!(plugin.call::<i64>("work", (10,)).result.unwrap(), 1);
    let spender = confined().account(account.clone()).build().unwrap();
    assert_error!(
        spender.eval(&script("while true do end")),
        Error::AccountEmpty(_)
    );
    let refused = plugin.call::<i64>("work", (10,));
    assert_error!(refused, Error::AccountEmpty(_));
    assert_eq!(refused.usage.fuel, 0);
    account.refill(2 * cost);
    assert_eq!(plugin.call::<i64>("work", (10,)).result.unwrap(), 2);
}

#[test]
fn a_lone_call_needs_exactly_its_cost_in_the_account() {
    for rounds in [10, 5_000, 20_000, 200_000] {
        let (probe, _) = funded(confined(), Lifetime::Isolated, 1 << 40);
        let cost = probe.call::<i64>("work", (rounds,)).usage.fuel;
        let (plugin, account) = funded(confined(), Lifetime::Isolated, cost);
        plugin.call::<i64>("work", (rounds,)).result.unwrap();
        assert_eq!(account.balance(), 0);
        account.refill(cost - 1);
        assert_error!(
            plugin.call::<i64>("work", (rounds,)),
            Error::AccountEmpty(_)
        );
        assert_eq!(account.balance(), 0);
    }
}

#[test]
fn the_limit_of_each_call_still_applies() {
    let builder = limited(ResourceLimits::none().with_fuel(Some(2_000_000)));
    let (plugin, account) = funded(builder, Lifetime::Isolated, 5_000_000);
    assert_error!(plugin.call::<()>("spin", ()), Error::FuelLimit(_));
    assert_eq!(account.balance(), 3_000_000);
}

#[test]
fn concurrent_calls_never_overdraw_and_every_unit_is_accounted_for() {
    const BALANCE: u64 = 300_000_000;
    let (plugin, account) = funded(confined(), Lifetime::Isolated, BALANCE);
    let spend_until_refused = |rounds: u64| {
        let mut spent = 0;
        loop {
            let run = plugin.call::<i64>("work", (rounds,));
            spent += run.usage.fuel;
            if run.result.is_err() {
                assert_error!(run, Error::AccountEmpty(_));
                return spent;
            }
        }
    };
    let spent: u64 = std::thread::scope(|scope| {
        let threads = [1_000, 30_000, 100_000, 400_000]
            .map(|rounds| scope.spawn(move || spend_until_refused(rounds)));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    assert_eq!(spent + account.balance(), BALANCE);
    // The last to be refused can have missed only what the three others held.
    assert!(account.balance() <= 3_000_000, "{account:?}");
}

#[tokio::test]
async fn a_dropped_call_pays_for_what_it_burnt_and_no_more() {
    for lifetime in LIFETIMES {
        let door = Door::new();
        let (plugin, account) = funded(confined().module(door.module()), lifetime, 100_000_000);
        let mut call = Box::pin(plugin.run_async(Call::procedure("wait", ())));
        door.hold(1, &mut call).await;
        let while_waiting = account.balance();
        drop(call);
        assert_eq!(account.balance(), while_waiting);
        let billed = 100_000_000 - while_waiting;
        door.open();
        let whole = plugin.call::<()>("wait", ()).usage.fuel;
        assert!(
            (whole - 50_000..whole).contains(&billed),
            "{billed} of {whole}"
        );
    }
}

#[tokio::test]
async fn a_call_that_waits_keeps_no_fuel_from_the_others() {
    let (door, account) = (Door::new(), FuelAccount::new(900_000));
    let builder = Engine::builder()
        .policy(Policy::pure())
        .module(door.module());
    let engine = || builder.clone().account(account.clone()).build().unwrap();
    let (waiter, other) = (engine(), engine());
    let waiting = Call::eval(&script("airsstack.door.wait()"));
    let mut waiting = Box::pin(waiter.run_async(waiting));
    door.hold(1, &mut waiting).await;
    let meanwhile = other.run_async(Call::eval(&script("return 1"))).await;
    door.open();
    let waited = waiting.await;
    let burnt = meanwhile.usage.fuel + waited.usage.fuel;
    assert!(meanwhile.result.is_ok() && waited.result.is_ok());
    assert_eq!(account.balance(), 900_000 - burnt);
}
