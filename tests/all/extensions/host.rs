//! `ExtensionHost` and `Extension`.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Barrier};

use airsl_wasm::{
    Ceiling, DenyAll, Error, ExtensionError, ExtensionHost, FuelAccount, GrantSet, HostModule,
    Lifetime, Manifest, Negotiation, Policy,
};
use serde_json::{Value, json};

use super::{COUNTER, write_extension};
use crate::support::{BINARY, Scratch, finish};

fn host() -> ExtensionHost {
    let ceiling = Policy::confined().with_grants(GrantSet::none().allow_env("A"));
    ExtensionHost::new(Ceiling::new(ceiling).unwrap()).events(["tick"])
}

#[test]
fn load_dir_goes_in_order_and_past_failures_and_broadcast_gives_a_result_for_each() {
    let scratch = Scratch::new();
    write_extension(&scratch, "e", "", "");
    write_extension(&scratch, "d", "", COUNTER);
    write_extension(&scratch, "c", "", "error('at load')");
    write_extension(&scratch, "b", "[capabilities]\nenv.read = ['B']", "");
    write_extension(
        &scratch,
        "a",
        "",
        "airsstack.ext.on('tick', function() error('at tick') end)",
    );
    scratch.write("f/extension.toml", scratch.read("e/extension.toml"));
    scratch.write("f/main.lua", "");
    scratch.write("g/main.lua", "");
    scratch.write(".git/config", "");
    scratch.write("README", "");
    let host = host();
    let report = host.load_dir(&scratch.root).unwrap();
    assert_eq!(
        Vec::from_iter(report.loaded().map(|extension| extension.name())),
        ["a", "d", "e"]
    );
    let errors = Vec::from_iter(report.failed().map(|(_, error)| error));
    assert!(
        matches!(
            errors[..],
            [
                ExtensionError::Denied { .. },
                ExtensionError::Failed { .. },
                ExtensionError::Duplicate(_),
                ExtensionError::Manifest(_)
            ]
        ),
        "{errors:?}"
    );
    let results = |runs: Vec<(String, airsl_wasm::Run<Value>)>| {
        Vec::from_iter(runs.into_iter().map(|(_, run)| run.result.ok()))
    };
    assert_eq!(
        results(host.broadcast("tick", &json!({}))),
        [None, Some(json!(1)), Some(Value::Null)]
    );
    host.unload("a").unwrap();
    assert_eq!(
        results(pollster::block_on(host.broadcast_async("tick", &json!({})))),
        [Some(json!(2)), Some(Value::Null)]
    );
    assert!(host.get("a").is_none() && host.get("d").is_some());
}

#[test]
fn an_approver_can_veto_before_any_code_runs_but_cannot_overrule_a_denial() {
    let scratch = Scratch::new();
    let modest = write_extension(&scratch, "modest", "", "print('ran')");
    let greedy = write_extension(&scratch, "greedy", "[capabilities]\nenv.read = ['B']", "");
    let vetoed = host().approver(DenyAll).load(&modest);
    assert!(matches!(vetoed.result, Err(ExtensionError::Denied { .. })));
    assert_eq!((vetoed.stdout, vetoed.usage.fuel), (vec![], 0));

    let host = host().approver(|_: &Manifest, _: &Negotiation| Ok(()));
    assert_eq!(host.load(&modest).stdout, b"ran\n");
    assert!(matches!(
        host.load(&greedy).result,
        Err(ExtensionError::Denied { .. })
    ));
}

#[test]
fn an_extension_gets_what_it_asked_for_and_not_even_its_own_directory() {
    let scratch = Scratch::new();
    let entry = "airsstack.ext.on('tick', function(p) return { require('lib'), (pcall(airsstack.fs.read, p)), (pcall(airsstack.env.get, 'A')) } end)";
    let directory = write_extension(&scratch, "e", "", entry);
    let library = scratch.write("e/lib.lua", "return 'required'");
    let host = host().configure(|_, builder| builder.policy(Policy::trusted()));
    let extension = host.load(directory).result.unwrap();
    assert_eq!(extension.granted(), Policy::confined());
    assert_eq!(
        extension.call("tick", &library).result.unwrap(),
        json!(["required", false, false])
    );
}

#[test]
fn a_manifest_can_require_an_embedders_module() {
    let scratch = Scratch::new();
    let entry = "airsstack.ext.on('tick', function() return airsstack.shop.caller() end)";
    let directory = write_extension(&scratch, "e", "[capabilities]\nshop = true", entry);
    assert!(matches!(
        host().load(&directory).result,
        Err(ExtensionError::Denied { .. })
    ));
    let host = host().modules(|manifest| {
        let name = manifest.name().to_owned();
        vec![HostModule::new("shop").function("caller", move |_, (): ()| Ok(name.clone()))]
    });
    assert_eq!(
        host.load(&directory)
            .result
            .unwrap()
            .call("tick", &())
            .result
            .unwrap(),
        "e"
    );
}

#[test]
fn stateful_extensions_restart_after_a_breach_and_isolated_ones_on_every_call() {
    let scratch = Scratch::new();
    let directory = write_extension(&scratch, "e", "[limits]\ninstructions = 100_000", COUNTER);
    for (lifetime, expected) in [(Lifetime::Stateful, 2), (Lifetime::Isolated, 1)] {
        let extension = host().lifetime(lifetime).load(&directory).result.unwrap();
        let tick = |spin| extension.call("tick", &json!({ "spin": spin })).result;
        assert_eq!([tick(false).unwrap(), tick(false).unwrap()], [1, expected]);
        assert!(matches!(tick(true), Err(Error::InstructionLimit(_))));
        assert_eq!(tick(false).unwrap(), 1);
    }
}

#[test]
fn loads_and_events_of_all_extensions_are_billed_to_one_account() {
    let scratch = Scratch::new();
    let account = FuelAccount::new(50_000_000);
    let host = host().account(account.clone());
    let loads: u64 = ["a", "b"]
        .map(|name| {
            host.load(write_extension(&scratch, name, "", COUNTER))
                .usage
                .fuel
        })
        .iter()
        .sum();
    let events: u64 = host
        .broadcast("tick", &json!({}))
        .iter()
        .map(|(_, run)| run.usage.fuel)
        .sum();
    assert!(loads > 0 && events > 0);
    assert_eq!(account.balance(), 50_000_000 - loads - events);
    let spun = host
        .get("a")
        .unwrap()
        .call("tick", &json!({ "spin": true }));
    assert!(matches!(spun.result, Err(Error::AccountEmpty(_))));
}

#[test]
fn a_reload_negotiates_again_and_a_bad_version_leaves_the_old_one_running() {
    let scratch = Scratch::new();
    let extension = host()
        .load(write_extension(&scratch, "e", "", COUNTER))
        .result
        .unwrap();
    let tick = || extension.call("tick", &json!({})).result.unwrap();
    let bad = [
        ("", "syntax error"),
        ("oops = 1", ""),
        ("[capabilities]\nenv.read = ['B']", ""),
    ];
    for (count, (manifest, entry)) in (1..).zip(bad) {
        write_extension(&scratch, "e", manifest, entry);
        assert!(extension.reload().result.is_err());
        assert_eq!(tick(), count);
    }
    write_extension(&scratch, "e", "", "");
    scratch.write(
        "e/extension.toml",
        scratch.read("e/extension.toml").replace("'e'", "'f'"),
    );
    assert!(
        extension
            .reload()
            .result
            .unwrap_err()
            .to_string()
            .contains("cannot rename")
    );

    write_extension(&scratch, "e", "[capabilities]\nenv.read = ['A']", COUNTER);
    extension.reload().result.unwrap();
    assert_eq!(
        (tick(), extension.granted().grants().to_string()),
        (json!(1), "env A".into())
    );
}

#[test]
fn a_call_under_way_finishes_on_the_version_it_began_with() {
    let scratch = Scratch::new();
    let version = |body| {
        write_extension(
            &scratch,
            "e",
            "",
            &format!("airsstack.ext.on('tick', function() {body} end)"),
        )
    };
    let barrier = Arc::new(Barrier::new(2));
    let theirs = Arc::clone(&barrier);
    let test =
        HostModule::new("test").function("meet", move |_, (): ()| Ok(theirs.wait().is_leader()));
    let host = host().modules(move |_| vec![test.clone()]);
    let extension = host
        .load(version(
            "airsstack.test.meet(); airsstack.test.meet(); return 'old'",
        ))
        .result
        .unwrap();
    std::thread::scope(|scope| {
        let call = scope.spawn(|| extension.call("tick", &()));
        barrier.wait();
        version("return 'new'");
        let new = extension
            .reload()
            .result
            .map(|()| extension.call("tick", &()).result);
        barrier.wait();
        assert_eq!(
            [call.join().unwrap().result.unwrap(), new.unwrap().unwrap()],
            ["old", "new"]
        );
    });
}

#[test]
fn the_example_host_gets_a_quote_from_the_example_extension() {
    let example = Path::new(BINARY)
        .with_file_name("examples")
        .join("extension_host");
    let printed = finish(&mut Command::new(example), b"").ok();
    assert!(printed.starts_with("shipping: 790 cents for "), "{printed}");
}
