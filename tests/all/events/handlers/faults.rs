//! How a handler fails, and what it is told.

use super::*;

#[test]
fn each_fault_has_its_code_and_kind() {
    use ErrorKind::{Internal, InvalidArgument};
    for (script, code, kind, words) in [
        (
            "\nfunction (".into(),
            "lua_syntax_error",
            InvalidArgument,
            "main.lua:2:",
        ),
        (
            "error('early')".into(),
            "lua_load_error",
            InvalidArgument,
            "main.lua:1: early",
        ),
        (
            "on_event = 1".into(),
            "lua_missing_on_event",
            InvalidArgument,
            "on_event",
        ),
        (
            handler(""),
            "lua_result_type_error",
            InvalidArgument,
            "returned nil",
        ),
        (
            handler("return { note = 1 }"),
            "lua_result_error",
            InvalidArgument,
            "`note` is a number",
        ),
        (
            handler("return { topic = 'x' }"),
            "lua_result_error",
            InvalidArgument,
            "invalid topic",
        ),
        (
            handler("return { agent_id = 'a b' }"),
            "lua_result_error",
            InvalidArgument,
            "invalid agent id",
        ),
        (
            handler("return { capability = '.' }"),
            "lua_result_error",
            InvalidArgument,
            "invalid capability",
        ),
        (
            handler("return { note = '\\xff' }"),
            "lua_result_error",
            InvalidArgument,
            "result",
        ),
        (
            handler("return { note = ('x'):rep(16385) }"),
            "lua_result_error",
            InvalidArgument,
            "longer than",
        ),
        (
            handler("error('late')"),
            "lua_runtime_error",
            Internal,
            "main.lua:2: late",
        ),
        (
            handler("error('not enough memory', 0)"),
            "lua_runtime_error",
            Internal,
            "not enough memory",
        ),
        (
            handler("ctx.emit('/no')"),
            "lua_runtime_error",
            Internal,
            "main.lua:2: ",
        ),
    ] {
        let error = run_script(&script).error.expect(&script);
        assert_eq!(
            (error.provider_code.as_deref(), error.kind),
            (Some(code), kind),
            "{error}"
        );
        assert!(error.message.contains(words), "{error}");
    }
}

#[test]
fn forbidden_names_are_refused_only_where_they_are_used() {
    for (code, token) in [
        ("os . execute('x')", "os.execute"),
        ("local f = io --[[ ]] .popen", "io.popen"),
        ("local s = 'a\\'' .. require 'x'", "require"),
        ("local s = [=[ ]] ]=] dofile()", "dofile"),
        ("-- a comment\rloadfile()", "loadfile"),
        ("local t = { require = require }", "require"),
        ("local t = { require == nil }", "require"),
        ("local t = { [dofile] = 1 }", "dofile"),
        ("::top:: require 'x'", "require"),
        (
            "local function f(...) local a = ... require 'x' end",
            "require",
        ),
    ] {
        let error = run_script(&handler(code)).error.unwrap();
        assert_eq!(
            (error.kind, error.context["token"].as_str()),
            (ErrorKind::PermissionDenied, token)
        );
    }
    let harmless =
        "-- require\n--[==[\nos.execute ]] dofile ]==] local required, t = 'io.popen é', {}
        t.require = [[loadfile]] return { note = required .. t.require }";
    assert_eq!(note(harmless), "io.popen éloadfile");
    let keys = "local t = {require='a', dofile --[[ ]] = 'b'; loadfile = 'c', os = { execute = 'd' }}
        goto require ::require:: return { note = t.require .. (t).dofile .. t.loadfile .. t.os.execute }";
    assert_eq!(note(keys), "abcd");
}

#[test]
fn a_script_saved_on_windows_keeps_its_line_numbers() {
    let error = run_script(
        "\u{feff}#!/usr/bin/lua require\r\n-- é\r\nfunction on_event() error('x') end\r\n",
    )
    .error;
    assert!(error.unwrap().message.ends_with("main.lua:3: x"));
}

#[test]
fn no_limit_can_be_swallowed_in_a_handler_or_at_load() {
    let none = ResourceLimits::none();
    let (spin, hoard) = (
        "while true do end",
        "local t = {} while true do t[#t + 1] = ('x'):rep(1e5) end",
    );
    for (limits, work, code) in [
        (
            none.with_timeout(Some(Duration::from_millis(50))),
            spin,
            "lua_timeout",
        ),
        (
            none.with_instructions(Some(50_000)),
            spin,
            "lua_instruction_budget_exceeded",
        ),
        (
            none.with_fuel(Some(20_000_000)),
            spin,
            "lua_instruction_budget_exceeded",
        ),
        (
            none.with_memory(Some(2 << 20)),
            hoard,
            "lua_memory_limit_exceeded",
        ),
    ] {
        let caught = format!("pcall(xpcall, function() {work} end, print)");
        for script in [
            handler(&format!("{caught} return {{}}")),
            format!("{caught} {TRIVIAL}"),
        ] {
            let run = report_with(&script, SETTINGS, |bus| {
                bus.limits(limits).retry_attempts(3)
            })
            .runs
            .remove(0);
            assert_eq!(
                (run.status, run.attempts),
                (RunStatus::TimedOut, 3),
                "{run:?}"
            );
            assert_eq!(run.error.unwrap().provider_code.unwrap(), code);
        }
    }
}

#[test]
fn an_error_that_is_not_retryable_gets_one_try_and_keeps_its_observations() {
    let body = "ctx.host.log('warning', 'w') ctx.host.log('error', 2) ctx.host.log('loud', 'i')
        ctx.host.audit('a') ctx.emit('/out/x') error('no')";
    let report = report_with(&handler(body), SETTINGS, |bus| bus.retry_attempts(3));
    assert_eq!((report.runs[0].attempts, report.emitted.len()), (1, 0));
    let seen: Vec<_> = report
        .observations
        .iter()
        .map(|o| (o.level, o.message.as_str()))
        .collect();
    assert_eq!(
        seen,
        [
            (Level::Warn, "w"),
            (Level::Error, "2"),
            (Level::Info, "i"),
            (Level::Audit, "a")
        ]
    );
    assert_eq!(
        (
            &*report.observations[0].agent_id,
            &*report.observations[0].event_id
        ),
        ("a", "evt")
    );
}

#[test]
fn a_refusal_names_the_scripts_line_and_nothing_of_the_driver() {
    let denied = "ctx.emit: the agent `a` may not emit `/no`: add a pattern to permissions.emit";
    let not_text = "ctx.emit: the payload must be a string or nil, not a table";
    for (body, line, message) in [
        ("ctx.emit('/no')", true, denied),
        ("return ctx.emit('/no')", false, denied),
        ("ctx.emit('/out/x', { 104, 105 })", true, not_text),
        (
            "ctx.tools.call('custom', print)",
            true,
            "the input has a function",
        ),
        ("error('up', 2)", false, "up"),
    ] {
        let error = run_script(&handler(body)).error.unwrap();
        let shown = match line {
            true => error.message.split_once("main.lua:2: ").unwrap().1,
            false => &error.message,
        };
        assert_eq!(shown, message);
    }
    assert_eq!(
        note("return { note = select(2, pcall(ctx.emit, '/no')) }"),
        denied
    );
}

#[test]
fn a_breach_names_the_setting_that_binds() {
    let spin = handler("while true do end");
    for (policy_ms, event_ms, advice) in [
        (None, 50, "50ms (raise timeout.event_ms in its agent.yaml)"),
        (
            Some(60_000),
            50,
            "50ms (raise timeout.event_ms in its agent.yaml)",
        ),
        (
            Some(50),
            60_000,
            "50ms (raise it with limits.timeout in a policy)",
        ),
    ] {
        let limits = ResourceLimits::none().with_timeout(policy_ms.map(Duration::from_millis));
        let settings = format!("{SETTINGS}\ntimeout: {{event_ms: {event_ms}}}");
        let mut report = report_with(&spin, &settings, |bus| bus.limits(limits));
        let error = report.runs.remove(0).error.unwrap();
        assert!(error.message.ends_with(advice), "{error}");
    }
    let mut shadow = shadow_load("g", &[("a", Script::from_source(spin))]).unwrap();
    let message = shadow.scripts.remove(0).message.unwrap();
    assert!(
        message.ends_with("(a shadow load's limits are fixed)"),
        "{message}"
    );
}

#[test]
fn a_closing_variable_sees_the_error_that_ends_a_handler() {
    let run = run_script(&handler(
        "local tx <close> = setmetatable({}, { __close = function(_, cause)
           error('rolled back after ' .. tostring(cause), 0)
         end })
         error('a refusal', 0)",
    ));
    let message = run.error.unwrap().message;
    assert!(message.contains("rolled back after a refusal"), "{message}");
}
