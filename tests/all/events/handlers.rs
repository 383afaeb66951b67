//! What a handler sees, what it may do, and how it fails.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use airsl_wasm::events::{
    BusBuilder, ErrorKind, Event, GenerationGate, Health, Level, MemorySnapshot, Payload, Report,
    RunRecord, RunStatus, ToolReply, ToolStatus, shadow_load,
};
use airsl_wasm::{CancelToken, Policy, ResourceLimits, Script};

use super::rig::{Rig, TRIVIAL, eventually};

const SETTINGS: &str =
    "enabled: true\npermissions: {tools: [runtime.echo, config.lint, custom], emit: [/out/*]}";

fn report_with(
    script: &str,
    settings: &str,
    set_up: impl FnOnce(BusBuilder) -> BusBuilder,
) -> Report {
    let rig = Rig::sqlite();
    rig.agent_with("a", script, settings).agent("b", TRIVIAL);
    rig.routes(&[("/in", "fanout", "a"), ("/out/*", "fanout", "b")]);
    let bus = set_up(rig.builder()).build().unwrap();
    bus.run(Event::new("/in").with_id("evt").with_text("hello"))
        .unwrap()
}

fn run_script(script: &str) -> RunRecord {
    report_with(script, SETTINGS, |bus| bus).runs.remove(0)
}

fn handler(body: &str) -> String {
    format!("function on_event(event, ctx)\n{body}\nend")
}

#[track_caller]
fn note(body: &str) -> String {
    let run = run_script(&handler(body));
    assert_eq!(run.error, None);
    run.output.unwrap()
}

#[test]
fn a_handler_has_only_the_listed_globals() {
    let names = note(
        "local names = {}
         for name in pairs(_G) do names[#names + 1] = name end
         table.sort(names)
         return { note = table.concat(names, ' ') .. ' ' .. tostring(load('return os')()) }",
    );
    let expected = "_G _VERSION airsstack assert collectgarbage error getmetatable ipairs load math next on_event \
        pairs pcall print rawequal rawget rawlen root select setmetatable string table tonumber \
        tostring type utf8 warn xpcall nil";
    assert_eq!(names, expected);
}

#[test]
fn the_handler_is_found_in_the_result_then_the_globals_then_root() {
    let function = |name: &str| format!("function() return {{ note = '{name}' }} end");
    let mut script = String::new();
    for (name, form) in [
        ("root", "root.on_event = F "),
        ("global", "on_event = F "),
        ("result", "return { on_event = F }"),
    ] {
        script += &form.replace('F', &function(name));
        assert_eq!(run_script(&script).output.unwrap(), name);
    }
}

#[test]
fn each_try_starts_from_a_fresh_state_and_is_billed() {
    let rig = Rig::sqlite();
    rig.agent(
        "a",
        "local n = 0 function on_event(e) n = n + 1 return { note = n .. tostring(e.payload) } end",
    );
    let mut event = Event::new("/a");
    event.payload = Some(Payload::Bytes(b"bytes".into()));
    let runs = rig.route_all_to("a, a").bus().run(event).unwrap().runs;
    for run in [&runs[0], &runs[1]] {
        assert_eq!(run.output.as_deref(), Some("1nil"));
        assert!(run.usage.fuel > 0 && run.usage.instructions > 0);
    }
}

#[test]
fn the_context_is_complete_and_read_only() {
    let body = "
        for _, view in ipairs { event, ctx, ctx.request, ctx.trace, ctx.memory, ctx.audit, ctx.host, ctx.tools } do
          assert(not pcall(function() view.topic = 1 end) and not pcall(table.insert, view, 1))
          assert(getmetatable(view) == false and not pcall(setmetatable, view, nil))
          assert(select(2, pairs(view)) == view)
        end
        local keys = {}
        for key in pairs(ctx.request) do keys[#keys + 1] = key end
        table.sort(keys)
        assert(next(ctx.trace) == nil and ctx.trace.causation_id == nil)
        return { note = table.concat({ ctx.agent_id, event.event_id, event.topic, event.payload,
          table.concat(keys, ','), ctx.knowledge_count, ctx.memory.private_memory_count, #ctx.audit, ctx.memory.audit[1] }, ' ') }";
    let memory = |agent: &str| {
        let mut memory = MemorySnapshot::default();
        (memory.knowledge_count, memory.audit) = (7, vec![format!("for-{agent}")]);
        memory
    };
    let run = report_with(&handler(body), SETTINGS, |bus| bus.memory(memory))
        .runs
        .remove(0);
    assert_eq!(run.error, None);
    assert_eq!(
        run.output.unwrap(),
        "a evt /in hello event_id,topic 7 0 1 for-a"
    );
}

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
fn logging_and_emitting_are_bounded() {
    let run = run_script(&handler(
        "for i = 1, 1000 do ctx.host.audit(i) end return {}",
    ));
    assert!(run.is_handled() && run.observations[256].message.contains("dropped"));
    assert_eq!(run.observations.len(), 257);
    let run = run_script(&handler(
        "for i = 1, 65 do ctx.emit('/out/x') end return {}",
    ));
    assert!(run.error.unwrap().message.contains("at most 64"));
}

#[test]
fn a_cancelled_event_or_a_timeout_of_zero_runs_nothing() {
    let rig = Rig::sqlite();
    let cancel = CancelToken::new();
    cancel.cancel();
    let bus = rig.agent("a", TRIVIAL).route_all_to("a").bus();
    let run = bus
        .run_with_cancel(Event::new("/a"), &cancel)
        .unwrap()
        .runs
        .remove(0);
    assert_eq!((run.status, run.attempts), (RunStatus::Cancelled, 0));
    assert_eq!(run.error.unwrap().kind, ErrorKind::Conflict);
    let settings = format!("{SETTINGS}\ntimeout: {{event_ms: 0}}");
    let run = report_with(TRIVIAL, &settings, |bus| bus).runs.remove(0);
    assert_eq!((run.status, run.usage.fuel), (RunStatus::TimedOut, 0));
}

#[test]
fn a_tool_gets_canonical_json_and_a_numbered_request() {
    let echoed = note(
        "local first = ctx.tools.call('runtime.echo')
         local reply = ctx.tools.call('runtime.echo', { b = { 1, 2.5, 'é' }, a = {}, t = ctx.trace })
         assert(reply.ok == true and reply.error == nil and reply.error_kind == nil)
         return { note = table.concat({ first.output, reply.request_id, reply.status, reply.output }, ' ') }",
    );
    let second = r#"evt:lua-tool:2:runtime.echo completed {"echo":"{\"a\":{},\"b\":[1,2.5,\"é\"],\"t\":{}}"}"#;
    assert_eq!(echoed, format!(r#"{{"echo":"null"}} {second}"#));
    let linted = note("return { note = ctx.tools.call('config.lint', 'x').output }");
    assert_eq!(linted, r#"{"valid":true,"findings":[],"input":"\"x\""}"#);
}

#[test]
fn a_tool_gets_nulls_empty_lists_and_decimals() {
    let echoed = note(
        r#"local input = airsstack.json.decode '{"a":null,"b":[],"c":{},"d":[null,1]}'
           input.e = airsstack.decimal.new '1.50'
           return { note = airsstack.json.decode(ctx.tools.call('runtime.echo', input).output).echo }"#,
    );
    assert_eq!(
        echoed,
        r#"{"a":null,"b":[],"c":{},"d":[null,1],"e":"1.50"}"#
    );
}

#[test]
fn a_read_only_table_is_encoded_with_its_fields() {
    let said = note(
        "local json, copy = airsstack.json, {}
         for key, value in pairs(event) do copy[key] = value end
         for _, encode in ipairs { json.encode, airsstack.yaml.encode, airsstack.toml.encode, airsstack.url.encode_query } do
           assert(encode(event) == encode(copy), encode(event))
         end
         assert(airsstack.csv.encode { event } == airsstack.csv.encode { copy })
         local both = json.decode(json.encode({ event, ctx.audit, 7 }, { strict = true }))
         return { note = both[1].event_id .. json.encode(both[2]) .. both[3] }",
    );
    assert_eq!(said, "evt[]7");
}

#[test]
fn a_bad_tool_call_raises_an_error_that_can_be_caught() {
    for (arguments, words) in [
        ("'runtime.echo', { 1, a = 2 }", "mixed"),
        ("'runtime.echo', { [2] = 1 }", "sparse"),
        ("'runtime.echo', { 0 / 0 }", "not finite"),
        ("'runtime.echo', -math.huge", "not finite"),
        ("'runtime.echo', print", "function"),
        (
            "'runtime.echo', select(2, pcall(airsstack.json.decode, ''))",
            "userdata",
        ),
        ("'runtime.echo', cycle", "holds itself"),
        ("'runtime.echo', ('x'):rep(3e5)", "256 KiB"),
        ("'a..b'", "invalid capability name"),
        ("'config.lint'", "unknown or disabled"),
        ("'secret'", "permissions.tools"),
    ] {
        let body = format!(
            "local cycle = {{}} cycle[1] = cycle return {{ note = select(2, pcall(ctx.tools.call, {arguments})) }}"
        );
        let report = report_with(&handler(&body), SETTINGS, |bus| {
            bus.without_capability("config.lint")
                .capability("secret", |_| Ok(ToolReply::Accepted))
        });
        assert!(
            report.runs[0]
                .output
                .as_ref()
                .is_some_and(|note| note.contains(words)),
            "{report:?}"
        );
    }
}

#[test]
fn a_tool_that_fails_or_is_slow_gives_a_status() {
    let body = "local r = ctx.tools.call('custom') return { note = ('%s %s %s'):format(r.status, r.ok, r.error_kind) }";
    let failing =
        |bus: BusBuilder| bus.capability("custom", |_| Err(ErrorKind::Unavailable.because("down")));
    assert_eq!(
        report_with(&handler(body), SETTINGS, failing).runs[0]
            .output
            .as_ref()
            .unwrap(),
        "failed false unavailable"
    );

    let slow = |timeouts: &str| {
        let (_release, released) = mpsc::channel::<()>();
        let released = Mutex::new(released);
        let block = move |_: &_| {
            Ok(released
                .lock()
                .unwrap()
                .recv()
                .map_or(ToolReply::Accepted, |()| ToolReply::Cancelled))
        };
        let settings = format!("{SETTINGS}\ntimeout: {timeouts}");
        report_with(&handler(body), &settings, |bus| {
            bus.capability("custom", block)
        })
        .runs
        .remove(0)
    };
    assert_eq!(
        slow("{tool_ms: 10}").output.unwrap(),
        "timeout false timeout"
    );
    assert_eq!(slow("{event_ms: 100}").status, RunStatus::TimedOut);
}

#[test]
fn a_result_has_defaults_and_only_emit_publishes() {
    let body = "ctx.emit('/out/x', 'child') return { status = 'failed', topic = '/out/y', capability = 'runtime.echo', other = print }";
    let report = report_with(&handler(body), SETTINGS, |bus| {
        bus.limits(Policy::pure().limits())
    });
    assert!(report.is_handled());
    let result = &report.results[0];
    assert_eq!(
        (&*result.status, &*result.agent_id, &*result.topic),
        ("failed", "a", "/out/y")
    );
    assert_eq!(
        report.capability.unwrap().output.unwrap(),
        r#"{"echo":"hello"}"#
    );
    assert_eq!(report.emitted.len(), 1);
    assert_eq!(report.emitted[0].results[0].note.as_deref(), Some("child"));
    assert_eq!(report.emitted[0].results[0].status, "handled");

    let script = handler("return { capability = 'runtime.echo' }");
    let denied = report_with(&script, "enabled: true\npermissions: {}", |bus| bus)
        .capability
        .unwrap();
    assert_eq!(
        (denied.status, denied.error_kind),
        (ToolStatus::Failed, Some(ErrorKind::PermissionDenied))
    );
}

#[test]
fn a_shadow_load_probes_each_script_and_the_gate_follows_it() {
    let good = Script::from_source(handler(
        "ctx.host.audit('x') return { note = table.concat({ event.event_id, event.topic, event.payload,
           ctx.request.request_id, ctx.request.generation_id, ctx.tools.call('any.thing').output }, ' ') }",
    ));
    // A shadow load has 250 ms, which a busy machine may not give it the first time.
    let healthy = eventually("the script passes", || {
        Some(shadow_load("g2", &[("a", good.clone())]).unwrap())
            .filter(|report| report.status == Health::Healthy)
    });
    let probe = r#"evt-shadow-health /runtime/lua/health shadow health req-shadow-health g2 {"shadow":true}"#;
    assert_eq!(
        (
            healthy.scripts[0].note.as_deref(),
            healthy.scripts[0].observation_count
        ),
        (Some(probe), 1)
    );
    let busy = Script::from_source(handler("for _ = 1, 200000 do end return {}"));
    let rejected = shadow_load("g3", &[("a", good), ("b", busy)]).unwrap();
    assert_eq!(
        (rejected.status, rejected.scripts[1].error_kind),
        (Health::Rejected, Some(ErrorKind::Timeout))
    );
    assert_eq!(
        shadow_load("g4", &[]).unwrap_err().kind,
        ErrorKind::InvalidArgument
    );

    let mut gate = GenerationGate::new("g1").unwrap();
    assert_eq!(gate.propose("g1").unwrap_err().kind, ErrorKind::Conflict);
    gate.propose("g3").unwrap();
    assert_eq!(gate.propose("g2").unwrap_err().kind, ErrorKind::Conflict);
    assert_eq!(gate.decide(&healthy).unwrap_err().kind, ErrorKind::Conflict);
    gate.decide(&rejected).unwrap();
    gate.propose("g2").unwrap();
    assert_eq!(gate.active(), "g1");
    gate.decide(&healthy).unwrap();
    assert_eq!(gate.active(), "g2");
    assert_eq!(gate.audit()[4], "generation_route:g2:shadow_healthy");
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
fn a_script_version_that_is_no_id_gives_way_to_the_scripts_hash() {
    let generation = |version: &str| {
        let settings = format!("{SETTINGS}\nscript_version: {version}");
        let mut report = report_with(TRIVIAL, &settings, |bus| bus);
        report.runs.remove(0).generation_id.unwrap()
    };
    assert_eq!(generation("v1.2"), "v1.2");
    assert_eq!(generation("1.2+build 7"), generation("null"));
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
