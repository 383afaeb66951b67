//! Secrets from files, signing keys, and variables granted by prefix.

use std::os::unix::fs::symlink;

use airsl_wasm::{Engine, Policy, Script};

use crate::support::http_server::Server;
use crate::support::scripts::{audited, printed, raises};
use crate::support::{Scratch, finish};

const KEY_IN_FILE: &str = "version = 1\n[capabilities.secrets.hook]\nfile = 'keys/hook'\n";
/// RFC 4231's second case, whose key is `Jefe`.
const MESSAGE: &str = "what do ya want for nothing?";
const SIGNATURE: &str = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";

#[test]
fn a_script_signs_and_verifies_with_a_key_that_it_cannot_read() {
    let scratch = Scratch::new();
    scratch.write("policy.toml", KEY_IN_FILE);
    scratch.write("keys/hook", "\u{feff}Jefe\r\n");
    let code = format!(
        "local m, s = '{MESSAGE}', '{SIGNATURE}'
         print(hash.sign('hook', m), hash.verify('hook', m, s:upper()), hash.verify('hook', m, hash.unhex(s), {{ raw = true }}))
         print(hash.verify('hook', m .. '!', s), hash.verify('hook', m, s:sub(1, 62)), hash.verify('hook', m, 'zz'), hash.verify('hook', m, nil))
         for _, other in ipairs{{ airsstack.json.null, false, {{}}, 12 }} do assert(hash.verify('hook', m, other) == false) end
         for _, name in ipairs{{ 'sha1', 'sha512' }} do
           assert(hash.sign('hook', m, {{ algorithm = name }}) == hash['hmac_' .. name]('Jefe', m))
         end"
    );
    let flags = ["--policy=policy.toml", "--audit=audit.jsonl"];
    let expected = format!("{SIGNATURE}\ttrue\ttrue\nfalse\tfalse\tfalse\tfalse");
    assert_eq!(printed(&scratch, &flags, &code), expected);
    assert_eq!(
        audited(&scratch)[..2],
        ["secret.sign hook true", "secret.verify hook true"]
    );
    let other = [("hash.sign('other', '')", "the allowed secrets are hook")];
    raises(&scratch, &flags, &other);
    let draft = scratch.run(&["policy", "learn", "audit.jsonl"]).ok();
    assert!(
        draft.contains("under [capabilities.secrets]: \"hook\""),
        "{draft}"
    );
    scratch.write("keys/hook", "\n");
    raises(
        &scratch,
        &flags,
        &[("hash.verify('hook', '', '')", "is not set to anything")],
    );
}

#[test]
fn a_file_is_read_again_when_it_or_its_link_changes() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let policy = format!(
        "version = 1\n[capabilities.http]\nhosts = ['{0}']\n\
         secrets = [{{ host = '{0}', header = 'Authorization', file = 'keys/now' }}]",
        server.address
    );
    let policy = Policy::load(scratch.write("policy.toml", policy)).unwrap();
    let engine = Engine::builder().policy(policy).build().unwrap();
    let code = format!(
        "return airsstack.http.request{{ url = '{}' }}.headers['x-credential']",
        server.url("/echo")
    );
    let echoed = || engine.eval_to::<String>(&Script::from_source(&code)).result;
    assert!(echoed().unwrap_err().to_string().contains("cannot be read"));
    for (file, value) in [("a", "first"), ("a", "second"), ("b", "third")] {
        scratch.write(&format!("keys/{file}"), value);
        symlink(file, scratch.path("keys/next")).unwrap();
        std::fs::rename(scratch.path("keys/next"), scratch.path("keys/now")).unwrap();
        assert_eq!(echoed().unwrap(), "[secret]");
        assert_eq!(server.seen().pop().unwrap().headers["authorization"], value);
    }
}

#[test]
fn a_secret_is_hidden_in_a_download_too_and_learn_speaks_of_it() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let policy = format!(
        "version = 1\n[capabilities]\nfs.write = ['out']\nhttp.hosts = ['{0}']\n\
         http.secrets = [{{ host = '{0}', header = 'Authorization', file = 'token' }}]",
        server.address
    );
    scratch.write("policy.toml", policy);
    scratch.write("token", "t0ken");
    let code = format!(
        "http.request{{ url = '{}', save = 'out' }}",
        server.url("/credential-in-pieces")
    );
    printed(
        &scratch,
        &["--policy=policy.toml", "--audit=audit.jsonl"],
        &code,
    );
    assert_eq!(scratch.read("out"), "[secret]".repeat(50));
    let draft = scratch.run(&["policy", "learn", "audit.jsonl"]).ok();
    assert!(
        draft.contains("under [[capabilities.http.secrets]]: \"Authorization: <"),
        "{draft}"
    );
}

#[test]
fn a_policy_that_leaves_another_way_to_a_secret_is_refused() {
    let scratch = Scratch::new();
    scratch.write("file.toml", KEY_IN_FILE);
    scratch.write(
        "variable.toml",
        "version = 1\ncapabilities.secrets.hook.variable = 'APP_KEY'",
    );
    scratch.write("both.toml", format!("{KEY_IN_FILE}variable = 'KEY'"));
    for (flags, reason) in [
        (
            ["--policy=file.toml", "--allow-read=."],
            "a granted root holds it",
        ),
        (
            ["--policy=file.toml", "--allow-write=keys"],
            "a granted root holds it",
        ),
        (
            ["--policy=variable.toml", "--allow-env-prefix=APP_"],
            "the script may read it",
        ),
        (
            ["--policy=both.toml", "--fail-open"],
            "either `variable` or `file`",
        ),
    ] {
        scratch.eval(&flags, "").fails(2, &[reason]);
    }
}

#[test]
fn a_prefix_grants_its_variables_to_the_script_and_its_children() {
    let scratch = Scratch::new();
    let code = "local env = airsstack.env
        env.set('APP_NEW', 'n')
        print(airsstack.json.encode(env.all()), (pcall(env.get, 'APPLE')))
        print(airsstack.proc.run{ 'sh', '-c', 'printf %s $APP_A$APP_NEW$APPLE' }.stdout)";
    let flags = [
        "--allow-env-prefix=APP_",
        "--allow-exec=sh",
        "--child-env=granted",
    ];
    let mut command = scratch.command(&[&["run"], &flags[..], &["-e", code]].concat());
    let ran = finish(command.env("APP_A", "a").env("APPLE", "no"), b"");
    assert_eq!(ran.ok(), "{\"APP_A\":\"a\",\"APP_NEW\":\"n\"}\tfalse\nan\n");
    for prefix in ["--allow-env-prefix=", "--allow-env-prefix=APP_*"] {
        scratch
            .eval(&[prefix], "")
            .fails(2, &["the start of the names"]);
    }
}

#[test]
fn the_commands_and_ceilings_know_the_keys() {
    let scratch = Scratch::new();
    let with = |keys: &str| format!("version = 1\n[capabilities]\n{keys}\n");
    scratch.write(
        "wide.toml",
        with("env.prefixes = ['APP_']\nsecrets.hook.variable = 'KEY'"),
    );
    scratch.write(
        "narrow.toml",
        with("env = { read = ['APP_A'], prefixes = ['APP_B_'] }"),
    );
    scratch.write("other.toml", with("secrets.hook.file = 'keys/hook'"));
    scratch.write("nosy.toml", with("env = { read = ['A*'], prefixes = ['K'] }\nfs.read = ['keys']\nhttp.hosts = ['0.0.0.0/0']"));
    scratch
        .eval(&["--policy=narrow.toml", "--ceiling=wide.toml"], "")
        .ok();
    let beyond = scratch.eval(&["--policy=other.toml", "--ceiling=wide.toml"], "");
    beyond.fails(
        2,
        &[
            "other.toml:3: capabilities.secrets = hook:",
            "(allowed: hook: <KEY>)",
        ],
    );
    let diff = scratch.run(&["policy", "diff", "narrow.toml", "wide.toml"]);
    assert_eq!(diff.code, 1);
    for text in [
        diff.stdout,
        scratch.run(&["policy", "explain", "wide.toml"]).ok(),
    ] {
        assert!(
            text.contains("capabilities.env.prefixes") && text.contains("hook: <KEY>"),
            "{text}"
        );
    }
    let check = scratch.run(&["policy", "check", "."]);
    let said = check.stdout + &check.stderr;
    for warning in [
        "can reach `KEY`",
        "keys/hook`, where another",
        "use env.prefixes",
        "hand out their credentials",
    ] {
        assert!(said.contains(warning), "{said}");
    }
}

#[test]
fn an_extension_gets_only_the_keys_that_it_asks_for() {
    let scratch = Scratch::new();
    scratch.write(
        "ceiling.toml",
        format!("{KEY_IN_FILE}[capabilities.secrets.spare]\nfile = 'keys/hook'\n"),
    );
    scratch.write("keys/hook", "Jefe");
    let manifest =
        "[extension]\nname = 'x'\nversion = '1'\nentry = 'main.lua'\napi = 1\n[capabilities]\n";
    scratch.write("x/main.lua", format!(
        "airsstack.ext.on('go', function() return {{ airsstack.hash.sign('hook', '{MESSAGE}'), (pcall(airsstack.hash.sign, 'spare', '')) }} end)"
    ));
    let call = |wanted: &str| {
        scratch.write("x/extension.toml", format!("{manifest}{wanted}"));
        scratch.run(&["ext", "fire", "--ceiling=ceiling.toml", "x", "go"])
    };
    let answer: serde_json::Value = serde_json::from_str(&call("secrets.hook = {}").ok()).unwrap();
    assert_eq!(answer, serde_json::json!([SIGNATURE, false]));
    call("secrets.missing = {}").fails(1, &["no secret of that name"]);
    call("secrets.hook.variable = 'HOME'").fails(1, &["only a policy file"]);
}
