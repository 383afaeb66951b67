//! A handler's calls to capabilities.

use super::*;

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
