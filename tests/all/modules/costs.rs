//! Fuel does not depend on the machine, so these are exact measures and not timings.

use airsl_wasm::{Engine, Policy, Script};

use crate::support::scripts::MODULES;

/// Code that makes an input `x` of size `n`, and code that uses it.
const JOBS: &[(&str, &str)] = &[
    (
        "x = 'a,b\\n' .. ('tea,\"1,5\"\\ncup,2\\n'):rep(n)",
        "csv.decode(x)",
    ),
    (
        "x = list(function(i) return { a = i, b = '=x' } end)",
        "csv.encode(x)",
    ),
    ("x = lines('k%d: &a [1, {b: c}]')", "yaml.decode(x)"),
    (
        "x = '{' .. lines('k%d: [é, 1],') .. '}'",
        "yaml.decode((x:gsub('\\n', ' ')))",
    ),
    (
        "x = 'a: &a {x: 1}\\n' .. lines('k%d: {<<: *a}')",
        "yaml.decode(x)",
    ),
    (
        "x = list(function(i) return { a = i, b = 'x y' } end)",
        "yaml.encode(x)",
    ),
    ("x = lines('[t%d]\\na = [1, 2]')", "toml.decode(x)"),
    (
        "x = { l = list(function(i) return { a = i } end) }",
        "toml.encode(x)",
    ),
    (
        "x = list(function(i) return { [i + 1] = i, b = 1 } end)",
        "json.encode(x, { strict = true })",
    ),
    (
        "x = decimal.new(0)",
        "for _ = 1, n do x = (x + '0.015'):round(2) end",
    ),
    (
        "x = 'http://a/' .. ('b/../c/'):rep(n)",
        "url.parse(x) url.join(x, ('../'):rep(n))",
    ),
    ("x = ('é &'):rep(n)", "url.decode(url.encode(x))"),
    (
        "x = ('a=1&'):rep(n)",
        "url.encode_query(url.decode_query(x, { lists = true }))",
    ),
    (
        "x = ('0123456789'):rep(n)",
        "hash.equal(x, x) hash.unhex(x) hash.md5(x) hash.hmac_sha512(x, x)",
    ),
    (
        "x = ('%F %Z '):rep(n)",
        "time.format(0, x, 'Europe/Berlin')",
    ),
    ("", "random.bytes(n)"),
    // Every function that takes a position.
    (TEXT, "for i = 1, #x, 8 do regex.locate('[0-9]+', x, i) end"),
    (
        TEXT,
        "local r = regex.compile('[0-9]+') for i = 1, #x, 8 do r.locate(x, i) r.find(x) end",
    ),
    (
        TEXT,
        "for i = 1, #x, 8 do x:find('%d+', i) x:find(',', i, true) x:match('%d+', i) x:gmatch('%d', i)() end",
    ),
    (
        TEXT,
        "for i = 1, #x, 8 do x:sub(i, i + 3) x:byte(i) string.unpack('c2', x, i) end",
    ),
    (
        TEXT,
        "for i = 1, #x, 8 do utf8.offset(x, 2, i) utf8.codepoint(x, i) utf8.len(x, i, i + 1) end",
    ),
];
const TEXT: &str = "x = ('abé,12 '):rep(n)";
const MAKERS: &str = "
    function list(item) local l = {} for i = 1, n do l[i] = item(i) end return l end
    function lines(form) return table.concat(list(function(i) return form:format(i) end), '\\n') end";

fn fuel(input: &str, job: &str, size: usize) -> u64 {
    let engine = Engine::builder()
        .policy(Policy::confined())
        .build()
        .unwrap();
    let run = |code: String| {
        let run = engine.eval(&Script::from_source(code));
        run.result.unwrap_or_else(|error| panic!("{job}: {error}"));
        run.usage.fuel
    };
    run(format!("{MODULES} n = {size} {MAKERS} {input}"));
    run(job.into())
}

#[test]
fn ten_times_the_input_costs_about_ten_times_the_fuel() {
    for (input, job) in JOBS {
        let ratio = fuel(input, job, 5000) as f64 / fuel(input, job, 500) as f64;
        assert!(ratio < 13.0, "`{job}` costs {ratio:.1} times as much");
    }
}
