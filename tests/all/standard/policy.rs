//! The keys behind the two presets, under ceilings, in manifests and in packed commands.

use airsl_wasm::{
    Access, Ceiling, Engine, ExtensionHost, LanguageSurface, LuaFeature, Policy, Script,
};

use crate::support::Scratch;

/// Each key under `[lua]`, and an expression that is true only with it.
const KEYS: [(&str, &str); 5] = [
    ("debug", "debug ~= nil"),
    ("lfs", "(pcall(require, 'lfs'))"),
    ("cjson", "(pcall(require, 'cjson'))"),
    ("search_path", "package.cpath == ''"),
    ("standalone", "(pcall(os.getenv, 'HOME'))"),
];

#[test]
fn each_key_turns_on_its_own_part_and_a_ceiling_bounds_it() {
    let scratch = Scratch::new();
    let code = format!("print({})", KEYS.map(|(_, probe)| probe).join(", "));
    for (key, _) in KEYS {
        scratch.write(
            "less.toml",
            format!("version = 1\nextends = 'standard'\nlua.{key} = false"),
        );
        let expected = KEYS.map(|(other, _)| (other != key).to_string()).join("\t");
        assert_eq!(
            scratch.eval(&["--policy=less.toml"], &code).ok().trim_end(),
            expected
        );
        let excess = format!("preset standard: lua.{key} = true (allowed: false)");
        scratch
            .eval(&["--policy=standard", "--ceiling=less.toml"], "")
            .fails(2, &[&excess]);
        scratch
            .eval(&["--policy=less.toml", "--ceiling=standard"], "")
            .ok();
    }
    scratch.write("typo.toml", "version = 1\nlua.debgu = true");
    scratch
        .eval(&["--policy=typo.toml"], "")
        .fails(2, &["typo.toml:2", "did you mean `debug`"]);
}

#[test]
fn standard_has_the_limits_and_grants_of_confined() {
    let (standard, confined) = (Policy::standard(), Policy::confined());
    assert_eq!(
        (standard.limits(), standard.grants()),
        (confined.limits(), confined.grants())
    );
    assert!(confined.excesses(&standard).is_empty());
}

#[test]
fn a_sealed_ceiling_bounds_access() {
    let keys = |policy: Policy, bound: Policy| -> Vec<_> {
        policy
            .excesses(&bound)
            .into_iter()
            .map(|excess| format!("{} {}", excess.key, excess.value))
            .collect()
    };
    let with = |access| Policy::sealed().with_access(access);
    assert_eq!(
        keys(with(Access::Clock), with(Access::Stdout)),
        ["access clock"]
    );
    assert_eq!(keys(Policy::pure(), Policy::sealed()), ["sealed false"]);
    assert!(keys(with(Access::Clock), Policy::pure()).is_empty());
    assert_eq!(Policy::pure().with_access(Access::Clock), Policy::pure());
    let flags = ["--policy=sealed", "--ceiling=sealed", "--allow-access=cwd"];
    Scratch::new()
        .eval(&flags, "")
        .fails(2, &["flag: access = cwd (allowed: none)"]);
}

#[test]
fn an_extension_gets_the_language_that_it_asks_for_if_the_ceiling_has_it() {
    let scratch = Scratch::new();
    let extension = |name: &str, asks: &str| {
        scratch.write(
            &format!("{name}/main.lua"),
            "airsstack.ext.on('ask', function() return { io ~= nil, debug ~= nil } end)",
        );
        let identity =
            format!("[extension]\nname = '{name}'\nversion = '1'\nentry = 'main.lua'\napi = 1");
        scratch.write(
            &format!("{name}/extension.toml"),
            format!("{asks}\n{identity}"),
        );
        scratch.path(name)
    };
    let (modest, eager) = (
        extension("modest", ""),
        extension("eager", "language = 'full'\nlua.debug = true"),
    );
    let host = |ceiling| ExtensionHost::new(Ceiling::new(ceiling).unwrap()).events(["ask"]);
    for (directory, has) in [(&modest, false), (&eager, true)] {
        let loaded = host(Policy::standard()).load(directory).result.unwrap();
        assert_eq!(
            loaded.call("ask", &()).result.unwrap(),
            serde_json::json!([has, has])
        );
        assert_eq!(loaded.granted().has_feature(LuaFeature::Debug), has);
        assert!(!loaded.granted().has_feature(LuaFeature::Lfs));
    }
    for (ceiling, missing) in [
        (
            Policy::confined().with_feature(LuaFeature::Debug, true),
            "language `full`",
        ),
        (
            Policy::confined().with_language(LanguageSurface::Full),
            "lua `debug`",
        ),
    ] {
        let refusal = host(ceiling).load(&eager).result.unwrap_err().to_string();
        assert!(refusal.contains(missing), "{refusal}");
    }
}

#[test]
fn an_embedder_chooses_the_built_in_modules() {
    let builder = Engine::builder().policy(Policy::confined());
    let engine = builder
        .clone()
        .built_in_modules(["json", "path"])
        .build()
        .unwrap();
    let code = "local names = {} for name in pairs(airsstack) do names[#names + 1] = name end
        table.sort(names) return names";
    assert_eq!(
        engine
            .eval_to::<Vec<String>>(&Script::from_source(code))
            .result
            .unwrap(),
        ["json", "path"]
    );
    let refusal = builder
        .built_in_modules(["jsno"])
        .build()
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("`jsno` is not a built-in module"),
        "{refusal}"
    );
}

#[test]
fn a_recording_replays_with_its_features_and_without_its_files() {
    let scratch = Scratch::new();
    scratch.write("app/module.lua", "return 'module'");
    scratch.write(
        "app/main.lua",
        "print((require 'module'), require 'lfs'.attributes('app', 'mode'), type(debug))",
    );
    let recorded = scratch
        .run(&[
            "run",
            "--policy=standard",
            "--allow-read=app",
            "--record=run.rec",
            "app/main.lua",
        ])
        .ok();
    assert_eq!(recorded, "module\tdirectory\ttable\n");
    scratch
        .eval(
            &["--policy=sealed", "--record=sealed.rec"],
            "assert(not print and not pcall(airsstack.time.now))",
        )
        .ok();
    std::fs::remove_dir_all(scratch.path("app")).unwrap();
    assert_eq!(scratch.run(&["replay", "run.rec"]).ok(), recorded);
    scratch.run(&["replay", "sealed.rec"]).ok();
}

#[test]
fn a_sealed_policy_cannot_be_packed() {
    let scratch = Scratch::new();
    scratch.write("main.lua", "");
    scratch
        .run(&["pack", "--policy=sealed", "main.lua", "-o", "out.wasm"])
        .fails(1, &["sealed"]);
    assert!(!scratch.path("out.wasm").exists());
}
