//! What a handler sees, and what it may do.

mod faults;
mod tools;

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
fn a_script_version_that_is_no_id_gives_way_to_the_scripts_hash() {
    let generation = |version: &str| {
        let settings = format!("{SETTINGS}\nscript_version: {version}");
        let mut report = report_with(TRIVIAL, &settings, |bus| bus);
        report.runs.remove(0).generation_id.unwrap()
    };
    assert_eq!(generation("v1.2"), "v1.2");
    assert_eq!(generation("1.2+build 7"), generation("null"));
}
