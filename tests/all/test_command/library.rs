//! `require("airsstack.test")`.

use super::{json_report, messages, write_tests};
use crate::support::{Scratch, repository};

/// Runs each body as a test on a line of its own, and checks its message, or that it passes.
#[track_caller]
fn check(flags: &[&str], cases: &[(&str, &str)]) {
    let scratch = Scratch::new();
    let test = |(number, (body, _)): (usize, &(&str, &str))| {
        format!(
            "t{number:02} = function() {} end,\n",
            body.replace('\n', " ")
        )
    };
    let tests: String = cases.iter().enumerate().map(test).collect();
    write_tests(&scratch, "a_test.lua", &format!("return {{ {tests} }}"));
    let report = json_report(&scratch, flags);
    assert_eq!(messages(&report).len(), cases.len());
    for ((line, (body, expected)), got) in (1..).zip(cases).zip(messages(&report)) {
        let expected = match *expected {
            "" => String::new(),
            words => format!("./a_test.lua:{line}: {words}"),
        };
        assert_eq!(got, expected, "{body} under {flags:?}");
    }
    assert!(!report.to_string().contains("airsstack.test"), "{report:#}");
}

#[test]
fn equal_values_pass() {
    let bodies = [
        "test.equal({ 1, { a = 'x' } }, { 1.0, { a = 'x' } })",
        "test.equal(nil, nil) test.equal({ 0/0 }, { 0/0 })",
        "local a, b = {}, {} a.me, b.me = a, b test.equal(a, b)",
        "local a, b = {}, {} for _ = 1, 20000 do a, b = { a }, { b } end test.equal(a, b)",
        "local a, b = {}, {} for _ = 1, 60 do a, b = { a, a }, { b, b } end test.equal(a, b)",
        "local d = airsstack.decimal.new test.equal({ d '1.50' }, { d '1.5' })",
        "test.equal(airsstack.json.decode '[1]', { 1 })",
        "test.not_equal({ 1 }, { 2 }) test.near(0.1 + 0.2, 0.3, 1e-9)",
    ];
    check(&[], &bodies.map(|body| (body, "")));
}

#[test]
fn a_difference_says_where_it_is() {
    check(
        &[],
        &[
            ("test.equal(1, '1', 'count')", r#"count: expected "1", got 1"#),
            ("test.equal(false, nil)", "expected nil, got false"),
            ("test.equal(0.1 + 0.2, 0.3)", "expected 0.3, got 0.30000000000000004"),
            (
                "test.equal({ items = { 1, { price = 4 } }, ['a b'] = { 1, x = 2 } }, { items = { 1, { price = 5 } }, note = 'é\\255' })",
                "the tables differ\n[\"a b\"]: expected nil, got { 1, x = 2 }\nitems[2].price: expected 5, got 4\nnote: expected \"\\195\\169\\255\", got nil",
            ),
            (
                r"test.equal('a\nb\nc\nd', 'a\nB\nd')",
                "the texts differ from line 2 (- expected, + got)\n  - \"B\"\n  + \"b\"\n  + \"c\"",
            ),
            (
                "local s = ('x'):rep(1e6 // 1) test.equal(s .. 'a', s .. 'b')",
                &format!(
                    "the strings differ from byte 1000001: expected ...\"{0}b\", got ...\"{0}a\"",
                    "x".repeat(30)
                ),
            ),
            (
                "local t = {} for i = 1, 5000 do t[i] = 0 end test.equal(t, {})",
                &format!(
                    "the tables differ\n{}and more",
                    String::from_iter((1..=10).map(|i| format!("[{i}]: expected nil, got 0\n")))
                ),
            ),
            (
                "local never = { __eq = function() return false end, __tostring = function() return 'it' end }
                 test.equal(setmetatable({}, never), setmetatable({}, never))",
                "expected it, got it",
            ),
            ("local t = {} t[1] = t test.equal(t, 1)", "expected 1, got { { { { ... } } } }"),
            ("test.not_equal({ 1 }, { 1 })", "expected anything but { 1 }"),
            (
                "test.near(airsstack.decimal.new '1.50', 1.51, 0.01) test.near(airsstack.decimal.new '2.5', 1, 1)",
                "expected 1 to within 1, got 2.5",
            ),
            ("test.near(0/0, 1, 9)", "expected 1 to within 9, got nan"),
        ],
    );
}

#[test]
fn an_expected_error_must_be_raised_and_must_match() {
    check(
        &[],
        &[
            (
                "test.equal(test.raises(function() error({ code = 7 }) end, { code = 7 }).code, 7)",
                "",
            ),
            (
                "test.raises(function() error('50% (off)') end, '50% (off)')",
                "",
            ),
            (
                "test.raises(function() airsstack.fs.read 'f' end, 'fs.read denied')",
                "",
            ),
            (
                "test.raises(function() return 4 end)",
                "expected an error, but the function returned 4",
            ),
            (
                "test.raises(function() error('late', 0) end, 'l.te')",
                r#"expected an error that contains "l.te", got: late"#,
            ),
            (
                "test.raises(function() error('late', 0) end, { kind = 'io' })",
                r#"expected an error with { kind = "io" }, got {}: late"#,
            ),
            (
                "test.raises(nil)",
                "test.raises: give a function, and not nil",
            ),
        ],
    );
}

#[test]
fn the_name_of_a_file_is_no_part_of_an_expected_error() {
    let actions = [
        "function() error('x') end",
        "function() coroutine.wrap(function() error('x') end)() end",
        "function() error('wrapped: ' .. select(2, pcall(function() error('x') end))) end",
    ];
    let bodies = actions.map(|action| {
        format!(
            "assert(not pcall(test.raises, {action}, 'a_test'))
             test.raises({action}, 'x') test.raises({action}, 'a_test.lua:' .. test.raises({action}):match ':(%d+):')"
        )
    });
    let own = "test.raises(function() error('in rows.csv:3: bad') end, 'rows.csv')";
    let bodies = bodies.iter().map(String::as_str).chain([own]);
    check(&[], &Vec::from_iter(bodies.map(|body| (body, ""))));
}

#[test]
fn the_words_before_a_position_are_part_of_an_expected_error() {
    let scratch = Scratch::new();
    let source = "local test = require 'airsstack.test'
        return { test_it = function()
          test.raises(function() error('cannot load config.lua:12: bad key', 0) end, 'cannot load')
          assert(not pcall(test.raises, function() error('x') end, 'my'))
        end }";
    scratch.write("my (new) tests/a_test.lua", source);
    assert_eq!(messages(&json_report(&scratch, &["my (new) tests"])), [""]);
}

#[test]
fn a_stand_in_can_wrap_what_it_replaces() {
    let bodies = [
        "test.clock(10) local real = airsstack.time.now
         local calls = test.stub('time.now', function() return real() + 5 end)
         local first = airsstack.time.now
         test.stub('time.now', function() return first() * 2 end)
         test.equal({ airsstack.time.now(), real(), #calls }, { 30, 30, 2 })",
        "local real = airsstack.time.now test.stub('time.now', function() return -real() end)
         assert(airsstack.time.now() < -1e9)",
        "local real = os.date test.stub(os, 'date', function() return real('!%Y', 0) end)
         test.equal(os.date(), '1970')",
        "local real = airsstack.http.request test.stub('http.request', function(r) return real(r) end)
         test.raises(function() airsstack.http.request {} end, 'url')",
        "local real = os.time test.stub(os, 'time', function() return -coroutine.wrap(real)() end)
         assert(os.time() < -1e9)",
        "local kept = os.clock test.stub(os, 'clock', function() error('no') end)
         test.raises(kept, 'no') test.raises(kept, 'no')",
        "local kept = os.clock test.stub(os, 'clock', function(pause) if pause then pause() end return -1 end)
         coroutine.wrap(kept)(coroutine.yield) test.equal(kept(), -1)",
        "local t = {} test.stub(t, 'sum', function(n) return n > 0 and n + t.sum(n - 1) or 0 end)
         test.equal(t.sum(3), 6)",
    ];
    check(&[], &bodies.map(|body| (body, "")));
}

#[test]
fn a_bound_on_fuel_counts_only_the_function() {
    let work = "function() for _ = 1, 10000 do end end";
    check(
        &[],
        &[
            (
                "for _ = 1, 100000 do end test.within_fuel(1000, function() end)",
                "",
            ),
            (
                &format!("assert(test.within_fuel(5e6, {work}) > 100000)"),
                "",
            ),
            (
                &format!(
                    "test.raises(function() test.within_fuel(100000, {work}) end, 'expected at most 100000 fuel, used ')"
                ),
                "",
            ),
            (
                "test.within_fuel(function() end, 5)",
                "test.within_fuel: give an amount of fuel and a function",
            ),
        ],
    );
}

#[test]
fn the_library_works_under_every_preset() {
    for preset in ["sealed", "pure", "confined", "standard", "trusted"] {
        check(
            &["--policy", preset],
            &[
                (
                    "test.equal({ 1 }, { 2 })",
                    "the tables differ\n[1]: expected 2, got 1",
                ),
                (
                    "test.clock(5) airsstack.time.sleep(1.5) test.equal(airsstack.time.now_ms(), 6500)",
                    "",
                ),
                (
                    "test.http { ['https://a.test/'] = { body = 'hi' } }
                     test.equal(airsstack.http.request { url = 'https://a.test/' }.body, 'hi')",
                    "",
                ),
                (
                    "test.stub('a.b', math.abs) test.equal(airsstack.a.b(-1), 1)",
                    "",
                ),
                (
                    "assert(test.within_fuel(1e6, function() return ('x'):rep(9) end) > 0)",
                    "",
                ),
                (
                    "test.equal(airsstack.test_runner, nil) test.equal(airsstack.a, nil)",
                    "",
                ),
            ],
        );
    }
}

#[test]
fn the_library_widens_nothing() {
    let scratch = Scratch::new();
    scratch.write("near.lua", "return 1");
    scratch.write(
        "b_test.lua",
        "return { plain = function() assert(require == nil) end }",
    );
    write_tests(
        &scratch,
        "a_test.lua",
        "return { beside = function() test.raises(function() require 'near' end) end,
                  save = function()
                    test.http(function() return { body = 'x' } end)
                    local function save() airsstack.http.request { url = 'https://a.test', save = 'out' } end
                    test.raises(save, { kind = 'denied' })
                  end }",
    );
    for preset in ["sealed", "pure"] {
        assert_eq!(json_report(&scratch, &["--policy", preset])["passed"], 3);
    }
    write_tests(
        &scratch,
        "a_test.lua",
        "return { clock = function()\nairsstack.time.now() end }",
    );
    let report = json_report(&scratch, &["--policy", "sealed"]);
    assert!(
        messages(&report)[0].starts_with("./a_test.lua:2: time.now denied"),
        "{report:#}"
    );
    scratch.eval(&[], "require 'airsstack.test'").fails(1, &[]);
}

#[test]
fn http_is_answered_from_the_routes() {
    let request = "local request = airsstack.http.request";
    check(
        &[],
        &[
            (
                &format!("{request} local seen = test.http {{
                   ['POST https://a.test/x'] = function(r) return {{ status = 201, json = r.json, headers = {{ Link = {{ 'a', 'b' }} }} }} end,
                   ['https://a.test/x'] = {{ status = 404 }} }}
                 local made = request {{ url = 'https://a.test/x', query = {{ q = 'a b' }}, json = {{ n = 1 }}, headers = {{ Accept = 'x' }} }}
                 test.equal({{ made.status, made.body, made.headers.link, made.header_lists.link }}, {{ 201, '{{\"n\":1}}', 'a, b', {{ 'a', 'b' }} }})
                 test.equal(request {{ url = 'https://a.test/x' }}.status, 404)
                 test.equal(seen[1], {{ method = 'POST', url = 'https://a.test/x?' .. airsstack.url.encode_query {{ q = 'a b' }}, body = '{{\"n\":1}}',
                   json = {{ n = 1 }}, headers = {{ accept = 'x', ['content-type'] = 'application/json' }} }})"),
                "",
            ),
            (
                &format!("{request} test.http {{ up = {{}}, down = {{ error = 'reset' }} }}
                 assert(test.raises(function() request {{ url = 'down' }} end, {{ kind = 'io' }}):match 'reset$')
                 local all = airsstack.http.request_all {{ {{ url = 'down' }}, {{ url = 'up' }} }}
                 test.equal({{ all[1].error.kind, all[2].status }}, {{ 'io', 200 }})"),
                "",
            ),
            (
                &format!("{request} test.http {{}} request {{ url = 'https://a.test/' }}"),
                "test.http has no answer for GET https://a.test/",
            ),
            (
                &format!("{request} test.http {{ ['get u'] = {{}} }} request {{ url = 'u' }}"),
                "test.http has no answer for GET u; it has answers for get u",
            ),
            (
                &format!("{request} test.http {{ u = {{}} }} request {{ url = 'u', body = {{}} }}"),
                "`body` of a request must be a string",
            ),
            (
                &format!("{request} test.http {{ u = {{}} }} request {{ url = 'u', headers = {{ a = 'b\\n' }} }}"),
                r#"the header "a" must be one line of text"#,
            ),
            (
                &format!("{request} test.http {{ u = {{}} }} request {{ url = 'u', headers = {{ Host = 'b' }} }}"),
                r#"a script cannot set the header "Host""#,
            ),
            (
                &format!("{request} test.http {{ u = {{ status = '404', body = 12 }} }} local got = request {{ url = 'u' }}
                 test.equal({{ got.status, got.body }}, {{ 404, '12' }})"),
                "",
            ),
            (
                &format!("{request} test.http {{ u = {{ code = 500 }} }} request {{ url = 'u' }}"),
                r#"an answer has no field "code"; it has status, headers, body, json, error"#,
            ),
        ],
    );
}

#[test]
fn a_stand_in_lasts_for_its_test_and_reaches_code_that_kept_the_function() {
    let scratch = Scratch::new();
    scratch.write(
        "shop.lua",
        "local now, charge = airsstack.time.now, airsstack.billing.charge
         return function() return { now(), charge(5, 'EUR') } end",
    );
    write_tests(
        &scratch,
        "a_test.lua",
        "test.stub('billing.charge', function() return 'usual' end)
         local buy = require 'shop'
         return {
           a = function()
             local clock = test.clock '1970-01-02T00:00:00Z'
             local calls = test.stub('billing.charge', function() return 'own' end)
             clock.advance(1)
             test.equal({ buy(), calls }, { { 86401, 'own' }, { { 5, 'EUR' } } })
             test.equal({ os.time(), os.date '!%d', os.clock() }, { 86401, '02', 1 })
             test.stub(math, 'pi')
             error('on purpose', 0)
           end,
           b = function() assert(buy()[1] > 1e9 and os.time() > 1e9 and buy()[2] == 'usual' and math.pi > 3) end,
         }",
    );
    assert_eq!(messages(&json_report(&scratch, &[])), ["on purpose", ""]);
}

#[test]
fn the_test_files_in_the_manual_pass() {
    let scratch = Scratch::new();
    scratch.run(&["init", "script", "."]).ok();
    for page in ["docs/writing-tests.md", "docs/getting-started.md"] {
        let text = std::fs::read_to_string(repository(page)).unwrap();
        for block in text.split("```lua\n-- ").skip(1) {
            let (name, rest) = block.split_once('\n').unwrap();
            scratch.write(name, rest.split_once("```").unwrap().0);
        }
    }
    let report = scratch.run(&["test"]).ok();
    assert!(report.contains("8 passed, 0 failed (5 files)"), "{report}");
    let lint = [
        "check",
        "--lint",
        "assertions_test.lua",
        "stand_ins_test.lua",
    ];
    scratch.run(&lint).ok();
}
