//! What a script can do with a module's error.

use airsl_wasm::{Engine, HostModule, Policy, Script};

use crate::support::Scratch;
use crate::support::scripts::printed;

#[test]
fn an_error_has_a_kind_and_a_message_with_no_traceback() {
    let scratch = Scratch::new();
    scratch.write("data/large", vec![b'x'; 3 << 20]);
    scratch.write("lib/raises.lua", "error('no good', 0)");
    let flags = ["--allow-read=data", "--lib=lib", "--memory-limit=2MiB"];
    for (call, kind, start) in [
        ("fs.read, 'other'", "denied", "fs.read denied: "),
        ("fs.read, 'data/none'", "io", "fs.read failed on "),
        ("json.decode, '{'", "invalid", "json.decode: invalid JSON"),
        ("fs.read, {}", "invalid", "bad argument #1"),
        ("fs.read, 'data/large'", "memory", "not enough memory"),
        ("require, 'raises'", "runtime", "no good"),
    ] {
        let code = format!("local _, err = pcall({call}) print(err.kind, err.message)");
        let shown = printed(&scratch, &flags, &code);
        assert!(
            shown.starts_with(&format!("{kind}\t{start}")),
            "{call}: {shown}"
        );
        assert!(!shown.contains('\n'), "{call}: {shown}");
    }
}

#[test]
fn the_embedders_failure_is_a_kind_of_its_own() {
    let shop = HostModule::new("shop").function("buy", |_, (): ()| Err::<(), _>("sold out".into()));
    let engine = Engine::builder()
        .policy(Policy::pure())
        .module(shop)
        .build()
        .unwrap();
    let code = "local _, err = pcall(airsstack.shop.buy) return { err.kind, err.message }";
    let run = engine.eval_to::<[String; 2]>(&Script::from_source(code));
    assert_eq!(run.result.unwrap(), ["host", "shop.buy: sold out"]);
}

#[test]
fn an_error_acts_as_its_message_on_every_surface() {
    let code = "local _, err = pcall(env.get, 'HOME') if type(err) ~= 'userdata' then _, err = pcall(json.decode, '') end
        local text = err.message
        print('a' .. err == 'a' .. text, err .. 1 == text .. 1, err .. err == text .. text,
          err:match('^[%w.]+') == text:match('^[%w.]+'), err:upper() == text:upper(), select('#', err:find('(n)(.)')),
          err.other, err[1], (pcall(function() return err .. nil end)))";
    for preset in ["pure", "confined", "standard", "trusted"] {
        let shown = printed(&Scratch::new(), &["--policy", preset], code);
        assert_eq!(
            shown, "true\ttrue\ttrue\ttrue\ttrue\t4\tnil\tnil\tfalse",
            "{preset}"
        );
    }
}

#[test]
fn os_says_why_it_has_no_temporary_name_and_takes_any_bytes_for_a_variable() {
    let code = r"print(os.getenv('\255'), select(2, pcall(os.tmpname)):match('denied'))";
    assert_eq!(
        printed(&Scratch::new(), &["--policy=standard"], code),
        "nil\tdenied"
    );
}
