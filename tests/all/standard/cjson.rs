//! The built-in `cjson`. Expected texts are those of Lua CJSON 2.1.0.

use super::{STANDARD, shows};
use crate::support::Scratch;

const PRELUDE: &str = "local cjson, safe = require 'cjson', require 'cjson.safe'";

#[test]
fn it_encodes_as_the_original_does() {
    let cases = [
        (
            "cjson.encode { 1, 2.5, 'a', true, cjson.null, {} }",
            r#"[1,2.5,"a",true,null,{}]"#,
        ),
        (
            "cjson.encode { 1 << 60, 1 / 3, -0.0, 1e14, -7 }",
            "[1.1529215046068e+18,0.33333333333333,-0,1e+14,-7]",
        ),
        (
            r#"cjson.encode '/"\\\0\n\127é'"#,
            r#""\/\"\\\u0000\n\u007fé""#,
        ),
        (
            "cjson.encode { [3] = 1 }, cjson.encode { [1.5] = 1 }",
            "[null,null,1]\t{\"1.5\":1}",
        ),
        (
            "safe.encode { [20] = 1 }",
            "nil\tCannot serialise table: excessively sparse array",
        ),
        (
            "safe.encode { [true] = 1 }",
            "nil\tCannot serialise boolean: table key must be a number or string",
        ),
        (
            "pcall(cjson.encode, print)",
            "false\tCannot serialise function: type not supported",
        ),
        (
            "safe.encode(0 / 0)",
            "nil\tCannot serialise number: must not be NaN or Inf",
        ),
    ];
    shows(&Scratch::new(), &[], PRELUDE, &cases);
}

#[test]
fn it_decodes_as_the_original_does() {
    let cases = [
        (
            "table.unpack(cjson.decode '[1, -2e2, 0x10, +Inf, false]')",
            "1.0\t-200.0\t16.0\tinf\tfalse",
        ),
        (
            r#"cjson.decode '{"a":{"b":"\\ud83d\\ude00\\t"}}'.a.b"#,
            "😀\t",
        ),
        (
            "cjson.decode 'null' == cjson.null, cjson.null == airsstack.json.null",
            "true\ttrue",
        ),
        (
            "safe.decode ''",
            "nil\tExpected value but found T_END at character 1",
        ),
        (
            "safe.decode '[1,]'",
            "nil\tExpected value but found T_ARR_END at character 4",
        ),
        (
            "safe.decode '{\"a\" 1}'",
            "nil\tExpected colon but found T_NUMBER at character 6",
        ),
        (
            "safe.decode '\"abc'",
            "nil\tExpected value but found unexpected end of string at character 5",
        ),
        (
            "safe.decode '\"\\\\'",
            "nil\tExpected value but found invalid escape code at character 2",
        ),
        (
            "safe.decode '\"\\\\ud800\"'",
            "nil\tExpected value but found invalid unicode escape code at character 2",
        ),
        (
            "pcall(cjson.decode, '1 2')",
            "false\tExpected the end but found T_NUMBER at character 3",
        ),
    ];
    shows(&Scratch::new(), &[], PRELUDE, &cases);
}

#[test]
fn each_copy_has_its_own_settings() {
    let cases = [
        ("cjson.encode_sparse_array(true, nil, 3)", "true\t2\t3"),
        (
            "cjson.encode { [5] = 1 }, cjson.new().encode { [5] = 1 }",
            "{\"5\":1}\t[null,null,null,null,1]",
        ),
        (
            "cjson.encode_number_precision(3), cjson.encode { 1 / 3, 1234 }",
            "3\t[0.333,1.23e+03]",
        ),
        (
            "cjson.encode_invalid_numbers 'null', cjson.encode(1 / 0)",
            "null\tnull",
        ),
        (
            "safe.decode_invalid_numbers(false), safe.decode '01'",
            "false\tnil\tExpected value but found invalid number at character 1",
        ),
        (
            "safe.decode_max_depth(1), safe.decode '[[]]'",
            "1\tnil\tFound too many nested data structures (2) at character 2",
        ),
        ("(pcall(cjson.encode_number_precision, 15))", "false"),
    ];
    shows(&Scratch::new(), &[], PRELUDE, &cases);
}

#[test]
fn no_setting_lifts_the_bounds_on_depth_and_memory() {
    let scratch = Scratch::new();
    let prelude = "local safe, loop = require 'cjson.safe', {} loop[1] = loop
        safe.encode_max_depth(1e9) safe.decode_max_depth(1e9)";
    let cases = [
        (
            "safe.encode(loop)",
            "nil\tCannot serialise, excessive nesting (1001)",
        ),
        (
            "safe.decode(('['):rep(1e6))",
            "nil\tFound too many nested data structures (1001) at character 1001",
        ),
    ];
    shows(&scratch, &[], prelude, &cases);
    let vast = "local safe = require 'cjson.safe' safe.encode_sparse_array(false, 0) safe.encode { [1 << 40] = 1 }";
    scratch
        .eval(&[STANDARD, &["--memory-limit=1MiB"]].concat(), vast)
        .fails(1, &["memory limit"]);
}
