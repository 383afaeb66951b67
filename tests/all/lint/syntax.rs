//! The linter reads all that Lua compiles, or says that it could not.

use super::{expect, findings, places};
use crate::support::Scratch;

#[test]
fn the_rarer_forms_of_lua_are_read() {
    let forms = [
        ";;local a = 1;; do ; end local function f() ; end if a then ; else ; end repeat ; until a",
        "while arg do break ::next:: end for _ = 1, 2 do break; print() end",
        "local a <const>, b <close> = 0x.8p1 // 3. | ~.5e1 >> 0xA.Bp-1, nil",
        "local s = 'a\\z\n\n\n  b\\\nc' .. [==[]]]==] -- \\z\n",
        "\u{c}goto last \u{b} ::last:: ;",
        "# any first line",
        "local t = { 1; 2; f = function() return; end; }",
    ];
    let codes = forms.map(|form| format!("{form}\nabsent()"));
    let cases = codes
        .each_ref()
        .map(|code| (&**code, "undefined-global at absent"));
    expect(&Scratch::new(), &[], &cases);
}

#[test]
fn a_file_gives_the_same_findings_however_it_was_saved() {
    let scratch = Scratch::new();
    let code = "#!/usr/bin/env airsl-wasm\nlocal s = 'a\\z\n b'\n-- airsl-lint: ignore\nfirst()\n\n\tsecond()\n";
    let read = |text: String| {
        scratch.write("main.lua", text);
        findings(&scratch, &["main.lua"])
    };
    let plain = read(code.into());
    assert_eq!(
        (plain.len(), &plain[0]["line"], &plain[0]["column"]),
        (1, &7.into(), &2.into())
    );
    for ending in ["\r\n", "\r"] {
        assert_eq!(
            read(format!("\u{feff}{}", code.replace('\n', ending))),
            plain
        );
    }
    scratch.write("latin.lua", b"print('caf\xe9')\nabsent()");
    assert_eq!(places(&scratch, &["latin.lua"]), ["latin.lua:1 syntax"]);
    assert_eq!(
        places(&scratch, &["--policy=standard", "latin.lua"]),
        ["latin.lua:2 undefined-global"]
    );
}

#[test]
fn a_syntax_error_is_luas_own_and_cannot_be_silenced() {
    let cases = [
        (
            "-- airsl-lint: ignore-file\nlocal a = 1 + ) + 2",
            "syntax at ): unexpected symbol near ')'",
        ),
        ("if arg then\n", "'end' expected"),
        ("goto nowhere", "no visible label"),
        ("", ""),
    ];
    expect(&Scratch::new(), &[], &cases);
}

#[test]
fn no_depth_or_length_overflows_the_stack() {
    let scratch = Scratch::new();
    let nested = |open: &str, close: &str, count| {
        format!("return {}absent{}", open.repeat(count), close.repeat(count))
    };
    let chain = |link: &str, count| format!("return absent{}", link.repeat(count));
    let cases = [
        (nested("(", ")", 100_000), "syntax"),
        (nested("{", "}", 100_000), "syntax"),
        (nested("- ", "", 100_000), "syntax"),
        (chain("..1", 100_000), "syntax"),
        (chain("+1", 100_000), "not-linted"),
        (
            nested("(", &format!("{})", "+1".repeat(1000)), 100),
            "not-linted",
        ),
        (format!("--{}", "x".repeat(2 << 20)), "not-linted"),
        (chain(".a", 150_000), "not-linted"),
        (nested("(", ")", 180), "undefined-global"),
        (nested("function() return ", " end", 90), "undefined-global"),
        (format!("do {} end", chain("+1", 1990)), "undefined-global"),
        (
            format!("if absent(){} then end", " or 1".repeat(1990)),
            "undefined-global",
        ),
        (chain(".a", 100_000), "undefined-global"),
        (chain("()", 100_000), "undefined-global"),
        (
            format!("if absent() then {} end", "elseif 1 then ".repeat(5000)),
            "undefined-global",
        ),
    ];
    let mut expected = Vec::new();
    for (number, (code, rule)) in cases.iter().enumerate() {
        scratch.write(&format!("{number:02}.lua"), code);
        expected.push(format!("./{number:02}.lua:1 {rule}"));
    }
    assert_eq!(places(&scratch, &[]), expected);
    let warned = scratch.run(&["check", "--lint", "04.lua"]).ok();
    assert!(warned.starts_with("warning[not-linted]"), "{warned}");
}
