//! Lua itself, and the modules that airsl has. Expected texts are native Lua's, on glibc.

use airsl_wasm::{Engine, Policy, Script};

use crate::support::{Scratch, finish};

/// Evaluates `expression` under `confined`, as text.
#[track_caller]
fn show(expression: &str) -> String {
    let engine = Engine::builder()
        .policy(Policy::confined())
        .build()
        .unwrap();
    engine
        .eval_to(&Script::from_source(format!(
            "return tostring(({expression}))"
        )))
        .result
        .unwrap()
}

#[track_caller]
fn error_of(call: &str) -> String {
    show(&format!("select(2, pcall({call}))"))
}

#[test]
fn floats_print_as_in_c() {
    for (expression, expected) in [
        ("1e15", "1e+15"),
        ("123456789012345.6", "1.2345678901235e+14"),
        ("100.0", "100.0"),
        ("-0.0", "-0.0"),
        ("0.0001234", "0.0001234"),
        ("-0.00001234", "-1.234e-05"),
        ("1 / 3", "0.33333333333333"),
        ("5e-324", "4.9406564584125e-324"),
        ("1 / 0", "inf"),
        (
            "('%.0f %.0f %.1f %.0e'):format(0.5, 1.5, 0.25, 2.5)",
            "0 2 0.2 2e+00",
        ),
        (
            "('%8.2f|%-8.2f|%08.2f|%+.1e'):format(3.14159, 3.14159, 3.14159, 1234.5)",
            "    3.14|3.14    |00003.14|+1.2e+03",
        ),
        (
            "('%g %g %.17g %.0g'):format(999999.5, 100000, 0.1, 15)",
            "1e+06 100000 0.10000000000000001 2e+01",
        ),
        ("#('%.99f'):format(-1.7e308)", "410"),
        (
            "('%d %5d %x'):format(math.mininteger, 42, -1)",
            "-9223372036854775808    42 ffffffffffffffff",
        ),
    ] {
        assert_eq!(show(expression), expected, "{expression}");
    }
}

#[test]
fn numerals_are_read_as_in_c() {
    for (text, expected) in [
        (" 1.5e3 ", "1500.0"),
        (".5", "0.5"),
        ("5.", "5.0"),
        ("+1e400", "inf"),
        ("0x1p-1", "0.5"),
        ("1e", "nil"),
        (".", "nil"),
        ("1.5.2", "nil"),
        ("inf", "nil"),
        ("1e5x", "nil"),
    ] {
        assert_eq!(show(&format!("tonumber('{text}')")), expected, "{text}");
    }
}

#[test]
fn patterns_match_whatever_they_start_with() {
    for (expression, expected) in [
        ("('ab12'):gsub('%d*', '-')", "-a-b-"),
        ("('ab12'):gsub('(%D)', '%1%1')", "aabb12"),
        ("('xab'):gsub('a?b', '!')", "x!"),
        ("('xb'):find('a-b')", "2"),
        ("('f(a(b))'):match('%b()')", "(a(b))"),
        ("('THE (quick)'):match('%f[%l]%a+')", "quick"),
        ("('abc'):match('()b')", "2"),
        ("('a.b'):find('%.')", "2"),
        ("('\\200a'):match('%A') == '\\200'", "true"),
    ] {
        assert_eq!(show(expression), expected, "{expression}");
    }
    assert!(error_of("string.find, 'a', 'a%'").contains("malformed pattern"));
}

#[test]
fn positions_and_sizes_beyond_32_bits_do_not_wrap() {
    for (expression, expected) in [
        ("('abc'):sub((1 << 32) + 1)", ""),
        ("select('#', ('abc'):byte((1 << 32) + 1))", "0"),
        ("('abc'):find('a', (1 << 32) + 1)", "nil"),
        ("('abc'):gmatch('.', (1 << 32) + 1)()", "nil"),
        ("pcall(string.unpack, 'b', 'abc', (1 << 32) + 1)", "false"),
        (
            "pcall(string.unpack, 's8', string.pack('i8', (1 << 32) + 1) .. 'x')",
            "false",
        ),
        ("pcall(utf8.len, 'abc', -(1 << 32) - 1)", "false"),
        ("#string.pack('lLTs', 1, 2, 3, '')", "32"),
    ] {
        assert_eq!(show(expression), expected, "{expression}");
    }
}

#[test]
fn loops_and_methods_honour_metatables_and_changes() {
    let code = "
        local mixed, seen = { 10, 20, x = 30, [2.5] = 40, [true] = 50 }, 0
        for key, value in pairs(mixed) do seen = seen + value; mixed[key] = nil; collectgarbage() end
        print(seen, next(mixed))
        local lazy = setmetatable({ 1, 2 }, { __index = function(_, n) return n < 5 and n or nil end })
        for _, value in ipairs(lazy) do seen = seen + value end
        print(seen)
        for _, _, third in pairs({ 1 }) do print(third) end
        print(pcall(function() for _ in next, {}, 'absent' do end end))
        local Base = { name = function() return 'base' end }
        local Derived = setmetatable({}, { __index = Base })
        print(setmetatable({}, { __index = Derived }):name())
        local guarded = setmetatable({ nil, nil }, { __newindex = function() print('guard') end })
        guarded[1] = 1";
    let printed = Scratch::new().eval(&[], code).ok();
    assert_eq!(
        printed,
        "150\tnil\n160\nnil\nfalse\tinvalid key to 'next'\nbase\nguard\n"
    );
}

#[test]
fn memory_freed_in_one_size_serves_another() {
    let code = "for size = 41, 240, 8 do
        local kept = {}
        for i = 1, 6000000 // (size + 40) do kept[i] = ('x'):rep(size) end
        kept = nil; collectgarbage()
    end";
    Scratch::new()
        .eval(&["--memory-limit", "12MiB", "--fuel", "none"], code)
        .ok();
}

#[test]
fn bad_input_to_a_module_is_not_worded_as_a_refusal() {
    for (call, fragment) in [
        (
            "airsstack.regex.find, '(', ''",
            "not a valid regular expression",
        ),
        (
            "airsstack.regex.captures, ('(a?)'):rep(20000), 'a'",
            "more than 500 groups",
        ),
        (
            "airsstack.regex.compile, ('('):rep(100000)",
            "not a valid regular expression",
        ),
        ("airsstack.glob.match, '[', ''", "not a valid glob"),
        ("airsstack.time.parse, 'soon'", "not RFC 3339"),
        ("airsstack.time.format, 0, '%!'", "not a valid format"),
    ] {
        let message = error_of(call);
        assert!(
            message.contains(fragment) && !message.contains("denied") && message.len() < 1000,
            "{message}"
        );
    }
}

#[test]
fn time_format_drops_a_fraction_of_a_second() {
    assert_eq!(show("airsstack.time.format(1.9)"), "1970-01-01T00:00:01Z");
    assert_eq!(show("airsstack.time.format(-1.5)"), "1969-12-31T23:59:59Z");
    for beyond in ["0 / 0", "1e300", "math.maxinteger"] {
        assert!(error_of(&format!("airsstack.time.format, {beyond}")).contains("is not a time"));
    }
}

#[test]
fn a_caught_host_error_is_userdata_as_in_airsl() {
    assert_eq!(
        show("type(select(2, pcall(airsstack.fs.read, 'x')))"),
        "userdata"
    );
}

#[test]
fn local_time_follows_the_zone_through_daylight_saving() {
    let scratch = Scratch::new();
    let code = "print(os.date('%F %T %Z %z', 1719835200), os.date('%T %Z', 1704110400), os.date('!%T', 1704110400))
        print(os.time { year = 2024, month = 7, day = 1, hour = 8 }, os.date('*t', 1719835200).isdst)
        print(os.time { year = 2024, month = 13, day = 32, hour = 0 })";
    let mut command = scratch.command(&["run", "-e", code]);
    let printed = finish(command.env("TZ", "EST5EDT,M3.2.0,M11.1.0"), b"").ok();
    assert_eq!(
        printed,
        "2024-07-01 08:00:00 EDT -0400\t07:00:00 EST\t12:00:00\n1719835200\ttrue\n1738386000\n"
    );
}

#[test]
fn trusted_reports_the_systems_own_errors_and_statuses() {
    let code = "print(io.open('absent'))
        print(os.execute('kill -9 $$'))
        local pipe = io.popen('cat > piped', 'w'); pipe:write('through'); print(pipe:close())
        print(io.open('piped'):read('a'), load(string.dump(function() return 7 end))())
        io.open('unclosed', 'w'):write('kept')
        pcall(os.exit, 3)";
    let scratch = Scratch::new();
    let ran = scratch
        .eval(&["--policy", "trusted", "--fail-open"], code)
        .fails(3, &[]);
    assert_eq!(
        ran.stdout,
        "nil\tabsent: No such file or directory\t2\nnil\tsignal\t9\ntrue\texit\t0\nthrough\t7\n"
    );
    assert_eq!(scratch.read("unclosed"), "kept");
}

#[test]
fn a_stream_used_in_the_wrong_direction_is_a_bad_descriptor() {
    let scratch = Scratch::new();
    scratch.write("note", "text");
    for attempt in [
        "io.open('note'):write('x')",
        "io.open('note'):write(1)",
        "io.stdin:write('x')",
        "io.stdout:read()",
        "io.popen('true'):write('x')",
        "io.popen('true', 'w'):read('a')",
        "io.open('note', 'a'):read(1)",
    ] {
        let ran = scratch.eval(&["--policy", "trusted"], &format!("print({attempt})"));
        assert_eq!(ran.ok(), "nil\tBad file descriptor\t9\n", "{attempt}");
    }
    assert_eq!(scratch.read("note"), "text");
}

#[test]
fn rep_gives_what_joining_gives() {
    let code = "for count = 0, 70 do
          for _, text in ipairs{ '', 'a', 'abc', ('0123456789'):gsub('.', '%0%0%0%0') .. '' } do
            for _, between in ipairs{ '', '-', ', ' } do
              local all = {}
              for i = 1, count do all[i] = text end
              assert(text:rep(count, between) == table.concat(all, between))
            end
          end
        end";
    Scratch::new().eval(&[], code).ok();
}
