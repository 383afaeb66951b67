//! A bad policy names its file, line and key, and never falls back.

use airsl_wasm::Policy;

use super::write_policy;
use crate::support::{Scratch, finish};

#[test]
fn each_fault_is_reported_with_its_line_and_key() {
    let secret = "[[capabilities.http.secrets]]\nhost = 'a.test'\n";
    let cases = [
        (
            "langauge = 'full'",
            2,
            "langauge",
            "did you mean `language`?",
        ),
        (
            "memory = '1MiB'",
            2,
            "memory",
            "did you mean `limits.memory`?",
        ),
        ("[limit]", 2, "limit", "did you mean `limits`?"),
        (
            "[limits]\n\nMemory = 1",
            4,
            "limits.Memory",
            "did you mean `memory`?",
        ),
        (
            "[capabilities]\nfs.raed = []",
            3,
            "capabilities.fs.raed",
            "did you mean `read`?",
        ),
        (
            "[capabilities]\nfs.read = 'a'",
            3,
            "capabilities.fs.read",
            "expected a sequence",
        ),
        (
            "[capabilities]\nfs.read = [\n'a',\n'$NOPE']",
            5,
            "capabilities.fs.read",
            "`$NOPE`",
        ),
        (
            "capabilities.fs.read = ['$TENANT']",
            2,
            "capabilities.fs.read",
            "`$TENANT` in `capabilities.fs.read[0]`, which the host did not supply",
        ),
        (
            "capabilities.fs.read = ['']",
            2,
            "capabilities.fs.read",
            "empty",
        ),
        (
            "capabilities.fs.read = ['~/a']",
            2,
            "capabilities.fs.read",
            "not expanded",
        ),
        (
            "capabilities.fs.write = ['gone/../..']",
            2,
            "capabilities.fs.write",
            "cannot resolve",
        ),
        (
            "capabilities.http.hosts = ['https://a.test']",
            2,
            "capabilities.http.hosts",
            "not a host",
        ),
        (
            "capabilities.unrestricted = false",
            2,
            "capabilities.unrestricted",
            "only `true`",
        ),
        (
            "capabilities.kv.qouta = 1",
            2,
            "capabilities.kv.qouta",
            "did you mean `quota`?",
        ),
        ("language = 'lua'", 2, "language", "`minimal`"),
        (
            "limits.memory = '64 parsecs'",
            2,
            "limits.memory",
            "not a whole size",
        ),
        (
            "limits.memory = '99999999999TiB'",
            2,
            "limits.memory",
            "not a whole size",
        ),
        ("limits.memory = 0", 2, "limits.memory", "zero"),
        ("limits.fuel = -1", 2, "limits.fuel", "whole number"),
        (
            "limits.instructions = 1e9",
            2,
            "limits.instructions",
            "whole number",
        ),
        ("limits.timeout = 30", 2, "limits.timeout", "with its unit"),
        (
            "extends = 'confnied'",
            2,
            "extends",
            "did you mean `confined`?",
        ),
        ("extends = 'p.toml'", 2, "extends", "cycle"),
        ("extends = '.'", 2, "extends", "not a regular file"),
        (
            &format!("{secret}header = 'a b'\nvariable = 'T'"),
            4,
            "capabilities.http.secrets[0].header",
            "name of a header",
        ),
        (
            &format!("{secret}header = 'a'\nvariabel = 'T'"),
            5,
            "capabilities.http.secrets[0].variabel",
            "did you mean `variable`?",
        ),
        (
            &format!("{secret}header = 'a'\nvariable = 'T'\n[capabilities.env]\nread = ['T']"),
            2,
            "capabilities.http.secrets",
            "`T` is no secret",
        ),
    ];
    let scratch = Scratch::new();
    for (body, line, key, fragment) in cases {
        write_policy(&scratch, "p.toml", body);
        let error = Policy::load(scratch.path("p.toml")).unwrap_err();
        assert_eq!(
            (error.line(), error.key()),
            (Some(line), Some(key)),
            "{error}"
        );
        let shown = error.to_string();
        assert!(
            shown.contains(&format!("p.toml:{line}: "))
                && shown.contains(key)
                && shown.contains(fragment),
            "{shown}"
        );
    }
}

#[test]
fn a_bad_policy_exits_2_and_runs_nothing_even_with_fail_open() {
    let scratch = Scratch::new();
    let long_list = format!(
        "version = 1\ncapabilities.env.read = [{}]",
        "'a',".repeat(4097)
    );
    let long_value = format!(
        "version = 1\ncapabilities.fs.read = ['{}']",
        "a".repeat(4097)
    );
    let nested = format!("version = 1\na = {}", "[".repeat(100_000));
    let cases: [(&[u8], &str); 10] = [
        (
            b"",
            "p.toml:1: invalid policy field `version`: it is missing",
        ),
        (b"verison = 1", "did you mean `version`?"),
        (
            b"version = 2\nfuture = true",
            "p.toml:1: invalid policy field `version`: version 2 is unknown",
        ),
        (
            b"version = 1\r\nversion = 1\r\n",
            "p.toml:2: cannot parse policy: duplicate key",
        ),
        (b"\xff\xfev\0", "not UTF-8"),
        (
            b"version = 1\n\"\\u001b[2J\" = 1",
            "unknown key `\\u{1b}[2J`",
        ),
        (&[b'#'; (1 << 20) + 1], "larger than 1 MiB"),
        (long_list.as_bytes(), "more than 4096 entries"),
        (long_value.as_bytes(), "longer than 4096 bytes"),
        (nested.as_bytes(), "p.toml:2: cannot parse policy"),
    ];
    for (contents, fragment) in cases {
        scratch.write("p.toml", contents);
        let ran = scratch
            .eval(&["--fail-open", "--policy", "p.toml"], "print('ran')")
            .fails(2, &[fragment]);
        assert_eq!(ran.stdout, "");
    }
    scratch
        .eval(&["--policy", "nowhere"], "")
        .fails(2, &["neither a preset", "nor a file"]);
}

#[test]
fn a_cycle_is_spelt_out_and_a_long_chain_is_refused() {
    let scratch = Scratch::new();
    write_policy(&scratch, "a.toml", "extends = 'b.toml'");
    write_policy(&scratch, "b.toml", "extends = './a.toml'");
    scratch
        .eval(&["--policy", "a.toml"], "")
        .fails(2, &["b.toml:2:", "a.toml -> ", "b.toml -> "]);
    for link in 0..32 {
        write_policy(
            &scratch,
            &format!("{link}.toml"),
            &format!("extends = '{}.toml'", link + 1),
        );
    }
    write_policy(&scratch, "32.toml", "");
    scratch.eval(&["--policy", "1.toml"], "").ok();
    scratch
        .eval(&["--policy", "0.toml"], "")
        .fails(2, &["more than 32 files"]);
}

#[test]
fn variables_never_come_from_the_environment_and_are_never_empty() {
    let scratch = Scratch::new();
    write_policy(&scratch, "p.toml", "capabilities.fs.read = ['$ROOT/']");
    let mut command = scratch.command(&["run", "--policy", "p.toml", "-e", ""]);
    finish(command.env("ROOT", "data"), b"").fails(2, &["`$ROOT`", "--var ROOT=VALUE"]);
    scratch
        .eval(&["--policy", "p.toml", "--var", "ROOT="], "")
        .fails(2, &["`$ROOT` is empty"]);
    scratch
        .eval(&["--policy", "p.toml", "--var", "ROOT=data"], "")
        .ok();
    write_policy(&scratch, "p.toml", "capabilities.fs.read = ['$TENANT']");
    scratch
        .eval(&["--policy", "p.toml"], "")
        .fails(2, &["(give it with --tenant NAME)"]);
}
