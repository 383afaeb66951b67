//! Globals and fields that do not exist.

use super::{expect, findings, places};
use crate::support::Scratch;

#[test]
fn a_misspelt_name_is_marked_and_gets_a_suggestion() {
    let cases = [
        (
            "pritn(1)",
            "undefined-global at pritn: `pritn` is not defined; did you mean `print`?",
        ),
        (
            "local total = 1 print('é', totl)",
            "at totl: `totl` is not defined; did you mean `total`?",
        ),
        ("function helper() end helpr()", "did you mean `helper`?"),
        ("print(json.encode(1))", "did you mean `airsstack.json`?"),
        ("print(nowhere)", "declare it with --global nowhere"),
        ("airstack.fs.tempdir()", "did you mean `airsstack`?"),
        (
            "airsstack.jsno.encode(1)",
            "unknown-field at jsno: `airsstack` has no `jsno`; did you mean `json`?",
        ),
        (
            "airsstack.json['encdoe'](1)",
            "at 'encdoe': `airsstack.json` has no `encdoe`",
        ),
        (
            "local a = require 'airsstack' local j = a.json j.decod('1')",
            "did you mean `decode`?",
        ),
        (
            "local jsn = airsstack.jsn jsn.encode(1) jsn.decode('1')",
            "did you mean `json`?",
        ),
        ("print(string.formt('x'))", "did you mean `format`?"),
        (
            "print(unpack({}))",
            "Lua 5.4 does not have it; use `table.unpack`",
        ),
        (
            "local verbose = true if verbos then end",
            "did you mean `verbose`?",
        ),
        (
            "_G[arg[1]] = 1 print(made, paris({}))",
            "did you mean `pairs`?",
        ),
        (
            "airsstack.json:encod({})",
            "at encod: `airsstack.json` has no `encod`",
        ),
        (
            "local count = 0 cuont = cuont + 1",
            "`cuont` is not defined; did you mean `count`?",
        ),
        (
            "local text = '' txet = 'a' .. (txet .. 'b')",
            "did you mean `text`?",
        ),
        ("if airsstack.fs.exist then end", "did you mean `exists`?"),
        (
            "local total = 0 totl = total + 1",
            "sets a new global `totl`, which is never read; did you mean `total`?",
        ),
    ];
    expect(&Scratch::new(), &[], &cases);
}

#[test]
fn a_local_is_known_exactly_where_lua_knows_it() {
    let cases = [
        ("do local gone end print(gone)", "at gone"),
        ("local again = function() again() end", "at again"),
        ("local function again() again() end", ""),
        ("for step = 1, step do end", "at step"),
        ("for key in pairs({}) do end print(key)", "at key"),
        ("repeat local done = 1 until print(done)", ""),
        ("local t = {} function t.f() return self end", "at self"),
        ("local t = {} function t:f() return self end", ""),
        ("function absent.f() end", "at absent"),
        ("absent.field = 1", "at absent"),
        ("print({ key = 1, [absent] = 2 })", "at absent"),
        ("local airsstack = { own = print } airsstack.own()", ""),
        (
            "local m = airsstack.json for _ = 1, 2 do m.own() m = {} end",
            "",
        ),
        ("local _ENV = { own = 1 } return own", ""),
        (
            "local function f(_ENV) return own end return absent",
            "at absent",
        ),
    ];
    expect(&Scratch::new(), &[], &cases);
}

#[test]
fn what_a_script_defines_or_tests_for_is_no_mistake() {
    let cases = [
        "local function f() return later end later = 1",
        "_G.made = 1 rawset(_G, 'other', 2) print(made, other)",
        "for name, module in pairs(airsstack) do _G[name] = module end print(json)",
        "function string.trim() end string.trim()",
        "airsstack.stock = {} airsstack.stock.count()",
        "local unpack = table.unpack or unpack",
        "local setfenv = setfenv",
        "calls = (calls or 0) + 1",
        "local function f() calls = calls + 1 end calls = 0",
        "print(_VERSION:match('%d'), arg[1]:upper())",
        "if jit then jit.off() end",
        "if type(ngx) == 'table' then ngx.say() end",
        "if io ~= nil then io.write('x') end",
        "local old = _VERSION == 'Lua 5.1' if old then setfenv(1, {}) end",
        "print(arg[1], arg.other, airsstack.json.null, _G.optional)",
    ];
    expect(&Scratch::new(), &[], &cases.map(|code| (code, "")));
}

#[test]
fn each_policy_has_its_own_names() {
    let scratch = Scratch::new();
    let lacks = "does not exist under this policy; --policy standard has it";
    let (write, exit, debug) = ("io.write('x')", "os.exit(0)", "debug.traceback()");
    let tools = "airsstack.tools.shop.list()";
    expect(
        &scratch,
        &[],
        &[
            (write, lacks),
            (exit, "not-in-policy at exit: `os.exit`"),
            (debug, lacks),
            (tools, "--allow-tool"),
        ],
    );
    expect(
        &scratch,
        &["--policy=standard", "--allow-tool=shop.*"],
        &[(write, ""), (exit, ""), (debug, ""), (tools, "")],
    );
    expect(
        &scratch,
        &["--policy=trusted"],
        &[(write, ""), (debug, lacks)],
    );
    let require = "require 'airsstack'";
    expect(
        &scratch,
        &["--policy=pure"],
        &[
            ("os.time()", "--policy confined has it"),
            (require, "--lib"),
        ],
    );
    expect(&scratch, &["--policy=pure", "--lib=."], &[(require, "")]);
    expect(
        &scratch,
        &["--policy=sealed"],
        &[
            ("print(1)", "--allow-access stdout"),
            (require, "--allow-access require"),
        ],
    );
    // The script's limits do not bind the linter.
    expect(
        &scratch,
        &["--instruction-limit=1", "--memory-limit=1"],
        &[("pritn()", "`print`")],
    );
}

#[test]
fn a_hosts_names_can_be_declared_in_three_ways() {
    let scratch = Scratch::new();
    let code =
        "print(config.depth)\nairsstack.stock.count()\nairsstack.fs.extra()\nairsstack.fs.raed()\n";
    scratch.write("plain.lua", code);
    assert_eq!(places(&scratch, &["plain.lua"]).len(), 4);
    let left = ["plain.lua:4 unknown-field"];
    let flags = [
        "--global=config,airsstack.stock.count",
        "--global=airsstack.fs.extra",
        "plain.lua",
    ];
    assert_eq!(places(&scratch, &flags), left);

    let comment = "-- airsl-lint: global config, airsstack.stock, airsstack.fs.extra";
    scratch.write("own.lua", [code, comment].concat());
    assert_eq!(places(&scratch, &["own.lua"]), ["own.lua:4 unknown-field"]);

    scratch.run(&["types", "-o", "types"]).ok();
    let host = "---@meta\nconfig = {}\nairsstack.stock = {}\nfunction airsstack.fs.extra() end";
    scratch.write("types/host.lua", host);
    assert_eq!(places(&scratch, &["plain.lua", "types"]), left);
}

#[test]
fn a_global_is_shared_only_by_files_that_run_together() {
    let scratch = Scratch::new();
    scratch.write(
        "main.lua",
        "from_main = 1 require 'module' print(from_module)",
    );
    scratch.write("module.lua", "from_module = from_main");
    scratch.write("other.lua", "print(from_module)");
    assert_eq!(places(&scratch, &[]), ["./other.lua:1 undefined-global"]);
    assert_eq!(places(&scratch, &["main.lua"]), [""; 0]);
}

#[test]
fn a_global_that_another_file_reads_is_not_unread() {
    let scratch = Scratch::new();
    scratch.write("config.lua", "local price = 250 prices = { tea = price }");
    scratch.write("main.lua", "require 'config' print(prices.tea)");
    assert_eq!(places(&scratch, &[]), [""; 0]);
    scratch.write("main.lua", "require 'config'");
    assert_eq!(places(&scratch, &[]), ["./config.lua:1 undefined-global"]);
}

#[test]
fn a_replacement_fits_in_the_place_of_what_is_marked() {
    let scratch = Scratch::new();
    for (code, mended) in [
        ("return airsstack.jsno", "return airsstack.json"),
        ("return airsstack['jsno']", "return airsstack[\"json\"]"),
        (
            "local k = 'jsno' return airsstack[k]",
            "local k = 'jsno' return airsstack[\"json\"]",
        ),
    ] {
        scratch.write("a.lua", code);
        let (found, mut code) = (&findings(&scratch, &[])[0], code.to_owned());
        let at = |key: &str| found[key].as_u64().unwrap() as usize - 1;
        code.replace_range(
            at("column")..at("end_column"),
            found["replacement"].as_str().unwrap(),
        );
        assert_eq!(code, mended);
    }
}
