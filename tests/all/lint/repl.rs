//! The REPL's tables and completion.

use super::terminal::Session;
use crate::support::Scratch;

#[test]
fn a_table_is_printed_as_lua_would_write_it() {
    let cases = [
        ("{}, 'text'", "{}\ttext"),
        (
            "{ 1, 2.0, 'a\\n\\27\\255', b = true, a = { {} } }",
            r#"{ 1, 2.0, "a\n\27\255", a = { {} }, b = true }"#,
        ),
        (
            "{ [3] = 1, ['end'] = 2, ['a b'] = 3, [false] = 4, [0.5] = 5 }",
            r#"{ [false] = 4, [0.5] = 5, [3] = 1, ["a b"] = 3, ["end"] = 2 }"#,
        ),
        (
            "airsstack.json.decode '[1, null]'",
            "{ 1, airsstack.json.null }",
        ),
        ("t = { 1 } t.me = t return t", "{ 1, me = <cycle> }"),
        ("t = { 1 } return { t, t }", "{ { 1 }, { 1 } }"),
        (
            "{ setmetatable({ 1 }, { __tostring = function() return 'own' end }) }",
            "{ own }",
        ),
        (
            "setmetatable({ 1 }, { __index = error, __pairs = error, __len = error })",
            "{ 1 }",
        ),
        ("{{{{{{{{}}}}}}}}", "{ { { { { { { ... } } } } } } }"),
        (
            "{ a = { ('x'):rep(40), ('y'):rep(40) } }",
            &format!(
                "{{\n  a = {{\n    \"{}\",\n    \"{}\"\n  }}\n}}",
                "x".repeat(40),
                "y".repeat(40)
            ),
        ),
        (
            "string.format, table, next, type = nil return { 1, a = 'b' }",
            r#"{ 1, a = "b" }"#,
        ),
    ];
    let input: String = cases
        .iter()
        .map(|(entry, _)| format!("{entry}\n"))
        .collect();
    let expected: String = cases
        .iter()
        .map(|(_, shown)| format!("{shown}\n"))
        .collect();
    let ran = Scratch::new().run_with_stdin(&["repl"], input);
    assert_eq!((&*ran.stdout, &*ran.stderr), (&*expected, ""));
}

#[test]
fn a_huge_table_is_cut_and_costs_no_state() {
    let doubled = "t = {} for _ = 1, 40 do t = { t, t, t, t, t, t, t, t } end\nt\n";
    let long = "l = {} for i = 1, 1000 do l['k' .. i] = 'v' end\nl\n#t\n";
    for limit in ["9999", "none"] {
        let ran = Scratch::new().run_with_stdin(
            &["repl", "--instruction-limit", limit],
            [doubled, long].concat(),
        );
        assert_eq!(ran.stderr, "");
        assert!(
            ran.stdout.ends_with("  ...\n}\n8\n") && ran.stdout.len() < 50_000,
            "{ran:?}"
        );
    }
}

#[test]
fn tab_completes_globals_fields_methods_and_keywords() {
    let scratch = Scratch::new();
    let mut session = Session::start(&scratch, "repl");
    let setup = "basket = setmetatable({ weight = 7 }, { __index = { weigh_in = function() return 8 end } }) word = 'ab' return 5 * 5";
    for (keys, answer) in [
        (setup, "25"),
        ("airss\t.base6\t.enc\t('a')", "YQ=="),
        ("bask\t:wei\t()", "8"),
        ("'x'..wor\t:upp\t()", "xAB"),
        ("retu\t 6 * 7", "42"),
    ] {
        session.wait_for("> ");
        session.press(&format!("{keys}\r"));
        session.wait_for(&format!("{answer}\r\n"));
    }
    session.wait_for("> ");
    session.press("basket.\t\t");
    session.wait_for("weigh_in");
    session.wait_for("weight");
}
