//! The worker and the commands that steer it, on both stores.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use airsl_wasm::CancelToken;
use airsl_wasm::events::{
    AgentState, BusBuilder, ErrorKind, Event, RecordStatus, RunStatus, ServeOptions, ToolReply,
};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::rig::{Process, Rig, SPINNER, TRIVIAL, UNLIMITED, eventually, finished};

on_both_stores!(
    a_burst_larger_than_a_mailbox_is_handled_in_order,
    a_spinning_agent_overflows_holds_up_nobody_and_can_be_cancelled,
    a_failed_event_is_replayed_once,
    emitted_events_are_handled_down_to_the_depth_limit,
    the_first_capability_that_a_result_names_is_invoked_once,
    a_broken_reload_is_rejected_and_the_old_generation_carries_on,
    a_drained_agent_refuses_events_until_it_is_started,
    stopping_finishes_the_running_delivery_and_keeps_the_rest,
    sigterm_and_shutdown_end_a_worker_cleanly,
    a_killed_worker_is_not_running,
    a_reload_can_be_given_its_probe,
    a_paused_worker_refuses_nothing,
);

const WITH_TOOLS: &str = "enabled: true\npermissions: {tools: [capability.invoke]}";

fn event(id: &str) -> Event {
    Event::new("/a").with_id(id).with_text(id)
}

fn a_burst_larger_than_a_mailbox_is_handled_in_order(rig: &Rig) {
    let script =
        "function on_event(e, ctx) ctx.tools.call('see', tonumber(e.payload)) return {} end";
    rig.agent_with("a", script, WITH_TOOLS)
        .agent_with("b", script, WITH_TOOLS)
        .route_all_to("a, b");
    let events: Vec<_> = (0..600).map(|number| event(&number.to_string())).collect();
    rig.store().publish_all(&events).unwrap();
    let (sender, seen) = mpsc::channel();
    let bus = rig.builder().capability("see", move |request| {
        sender
            .send((request.agent_id.clone(), request.input.clone()))
            .unwrap();
        Ok(ToolReply::Accepted)
    });
    bus.build()
        .unwrap()
        .serve(ServeOptions::default().until_idle(true))
        .unwrap();
    let seen: Vec<_> = seen.try_iter().collect();
    for agent in ["a", "b"] {
        let inputs = seen
            .iter()
            .filter(|(by, _)| by == agent)
            .map(|(_, input)| input);
        assert!(inputs.eq(events.iter().map(|event| &event.event_id)));
    }
    assert_eq!(rig.store().summary().unwrap().acked, 600);
}

fn a_spinning_agent_overflows_holds_up_nobody_and_can_be_cancelled(rig: &Rig) {
    rig.agent_with(
        "slow",
        SPINNER,
        "enabled: true\npermissions: {}\ninbox: {capacity: 2}",
    )
    .agent("quick", TRIVIAL)
    .route_all_to("slow, quick");
    let _worker = rig.worker(&[&UNLIMITED[..], &["--retry-interval", "none"]].concat());
    let store = rig.store();
    store
        .publish_all(&["spin", "waits", "unwanted", "spills"].map(event))
        .unwrap();

    let spilt = finished(&store, "spills");
    assert_eq!(
        spilt.runs[0].error.as_ref().unwrap().kind,
        ErrorKind::Unavailable
    );
    assert!(spilt.runs[1].is_handled());
    assert!(!store.record("spin").unwrap().is_finished());

    rig.events(&["cancel", "unwanted"]).ok();
    rig.events(&["cancel", "spin"]).ok();
    let first_run = |id| finished(&store, id).runs.remove(0);
    for (id, attempts) in [("spin", 1), ("unwanted", 0)] {
        assert_eq!(
            (first_run(id).status, first_run(id).attempts),
            (RunStatus::Cancelled, attempts)
        );
    }
    assert!(first_run("waits").is_handled());
    rig.events(&["cancel", "waits"])
        .fails(1, &["conflict", "already ended"]);
    rig.events(&["cancel", "nothing"]).fails(1, &["not_found"]);
}

fn a_failed_event_is_replayed_once(rig: &Rig) {
    let script = "function on_event(e, ctx) assert(e.payload == 'heals' and ctx.trace.causation_id) return {} end";
    rig.agent("a", script).route_all_to("a");
    let store = rig.store();
    store.publish_all(&["heals", "stays"].map(event)).unwrap();
    rig.serve_until_idle();
    let status = |id| store.record(id).unwrap().status;
    assert_eq!(status("heals:replay-1"), RecordStatus::Acked);
    assert_eq!(status("stays:replay-1"), RecordStatus::Failed);
    let summary = store.summary().unwrap();
    assert_eq!((summary.records, summary.dead_letters), (4, 2));

    assert_eq!(
        rig.json(&["redrive", "stays"])["receipts"][0]["event_id"],
        "stays:replay-2"
    );
    rig.serve_until_idle();
    assert_eq!(status("stays:replay-2"), RecordStatus::Failed);
}

fn emitted_events_are_handled_down_to_the_depth_limit(rig: &Rig) {
    let script = "function on_event(e, ctx) return { note = select(2, pcall(ctx.emit, '/a', e.payload .. '+')) } end";
    rig.agent_with("a", script, "enabled: true\npermissions: {emit: [/a]}")
        .route_all_to("a");
    rig.store().publish(&event("first")).unwrap();
    rig.serve_until_idle();
    let records = rig.store().read(1, 100).unwrap();
    assert_eq!(records.len(), 9);
    let last = &records[8];
    assert_eq!(last.event.text(), Some("first++++++++"));
    assert_eq!(last.event.metadata.correlation_id.as_deref(), Some("first"));
    assert_eq!(
        last.event.metadata.causation_id.as_ref(),
        Some(&records[7].event.event_id)
    );
    assert!(
        last.runs[0]
            .output
            .as_ref()
            .unwrap()
            .contains("at most 8 deep")
    );
}

fn the_first_capability_that_a_result_names_is_invoked_once(rig: &Rig) {
    let slow = "function on_event() for _ = 1, 3e6 do end return { capability = 'see' } end";
    let quick =
        "function on_event() return { capability = 'see', capability_input = 'second' } end";
    rig.agent("none", TRIVIAL)
        .agent_with("slow", slow, WITH_TOOLS)
        .agent_with("quick", quick, WITH_TOOLS);
    rig.route_all_to("none, slow, quick");
    let mut asked = event("one");
    asked.metadata.request_id = Some("req".into());
    rig.store().publish(&asked).unwrap();
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&calls);
    let bus = rig.builder().capability("see", move |request| {
        seen.lock()
            .unwrap()
            .push(format!("{} {}", request.request_id, request.input));
        Ok(ToolReply::Completed("done".into()))
    });
    bus.build()
        .unwrap()
        .serve(ServeOptions::default().until_idle(true))
        .unwrap();
    assert_eq!(*calls.lock().unwrap(), ["req:capability one"]);
    assert_eq!(rig.json(&["logs", "one"])["capability"]["output"], "done");
}

fn a_broken_reload_is_rejected_and_the_old_generation_carries_on(rig: &Rig) {
    let script = |name: &str| {
        format!(
            "function on_event(_, ctx) return {{ note = '{name} ' .. ctx.request.generation_id }} end"
        )
    };
    rig.agent_with(
        "a",
        &script("old"),
        "enabled: true\npermissions: {}\nscript_version: v1",
    );
    let _worker = rig.route_all_to("a").worker(&[]);
    let store = rig.store();
    let note = |id: &str| {
        store.publish(&event(id)).unwrap();
        finished(&store, id).runs.remove(0).output.unwrap()
    };
    rig.agent("a", "function on_event(");
    let rejected = rig
        .events(&["reload", "a", "--generation", "v2"])
        .fails(1, &[]);
    assert!(
        rejected.stdout.contains("`v2` was rejected"),
        "{rejected:?}"
    );
    assert_eq!(note("after-rejection"), "old v1");

    rig.agent("a", &script("new"));
    // A shadow load has 250 ms, which a busy machine may not give it the first time.
    eventually("the reload passes", || {
        let reply = rig.json(&["reload", "a", "--generation", "v3"])["replies"][0].take();
        let is_late = reply["shadow"]["scripts"][0]["provider_code"] == "lua_timeout";
        assert!(is_late || reply["shadow"]["status"] == "healthy", "{reply}");
        (!is_late).then_some(())
    });
    assert_eq!(note("after-reload"), "new v3");
    let again = rig.json(&["reload", "a", "--generation", "v3"]);
    assert_eq!(again["replies"][0]["error"]["kind"], "conflict");
    let audit = store
        .workers()
        .unwrap()
        .remove(0)
        .agents
        .remove(0)
        .generation_audit;
    assert_eq!(
        audit[..2],
        [
            "generation_route:v1:active",
            "generation_route:v2:shadowing"
        ]
    );
    assert!(audit[2].starts_with("generation_route:v2:shadow_rejected:lua_"));
    assert_eq!(audit.last().unwrap(), "generation_route:v3:active");
}

fn a_drained_agent_refuses_events_until_it_is_started(rig: &Rig) {
    let _worker = rig
        .agent("a", TRIVIAL)
        .route_all_to("a")
        .worker(&["--retry-interval", "none"]);
    let store = rig.store();
    let refusal = |args: &[&str]| rig.json(args)["replies"][0]["error"]["kind"].clone();
    assert_eq!(refusal(&["start", "a"]), "conflict");
    assert_eq!(refusal(&["drain", "b"]), "not_found");
    rig.events(&["drain", "a"]).ok();
    store.publish(&event("refused")).unwrap();
    assert_eq!(
        finished(&store, "refused").runs[0]
            .error
            .as_ref()
            .unwrap()
            .kind,
        ErrorKind::Conflict
    );
    eventually("the agent stops", || {
        (store.workers().unwrap()[0].agents[0].state == AgentState::Stopped).then_some(())
    });
    assert_eq!(refusal(&["drain", "a"]), "conflict");
    rig.events(&["start", "a"]).ok();
    store.publish(&event("taken")).unwrap();
    assert_eq!(finished(&store, "taken").status, RecordStatus::Acked);
}

fn stopping_finishes_the_running_delivery_and_keeps_the_rest(rig: &Rig) {
    let script = "function on_event(e, ctx) ctx.tools.call('stop') return {} end";
    rig.agent_with("a", script, WITH_TOOLS).route_all_to("a");
    let (store, stop) = (rig.store(), CancelToken::new());
    store
        .publish_all(&["running", "waiting"].map(event))
        .unwrap();
    let (token, watched) = (stop.clone(), store.clone());
    let bus = rig.builder().capability("stop", move |_| {
        eventually("both are routed", || {
            (watched.backlog().unwrap().get("a") == Some(&2)).then_some(())
        });
        token.cancel();
        Ok(ToolReply::Accepted)
    });
    bus.build()
        .unwrap()
        .serve(ServeOptions::default().stop_with(&stop))
        .unwrap();
    assert_eq!(store.record("running").unwrap().status, RecordStatus::Acked);
    assert_eq!(
        store.record("waiting").unwrap().status,
        RecordStatus::Appended
    );

    // What waits for an agent that has since been disabled is not left there for ever.
    rig.agent_with("a", TRIVIAL, "enabled: false\npermissions: {}")
        .serve_until_idle();
    assert_eq!(
        store.dead_letter("waiting").unwrap().unwrap().reason.kind,
        ErrorKind::NotFound
    );
}

fn sigterm_and_shutdown_end_a_worker_cleanly(rig: &Rig) {
    let mut worker = rig.agent("a", TRIVIAL).route_all_to("a").worker(&[]);
    assert!(rig.events(&["status"]).ok().contains("a: running"));
    if !rig.is_nats() {
        rig.events(&["serve"])
            .fails(1, &["another worker is serving"]);
    }
    kill_process(Pid::from_child(&worker.0), Signal::TERM).unwrap();
    assert_eq!(worker.exit_code(), Some(0));

    let mut worker = rig.worker(&[]);
    rig.events(&["shutdown"]).ok();
    assert!(
        rig.events(&["status"])
            .fails(1, &[])
            .stdout
            .contains("no worker is running")
    );
    assert_eq!(worker.exit_code(), Some(0));
    rig.events(&["shutdown"])
        .fails(1, &["unavailable", "no worker"]);
}

fn a_killed_worker_is_not_running(rig: &Rig) {
    let mut worker = rig.agent("a", TRIVIAL).route_all_to("a").worker(&[]);
    worker.0.kill().unwrap();
    worker.exit_code();
    let shown = rig.events(&["status"]).fails(1, &[]).stdout;
    assert!(shown.contains("): ended\n  a: failed,"), "{shown}");
    rig.events(&["drain", "a"]).fails(1, &["no worker"]);
}

fn a_reload_can_be_given_its_probe(rig: &Rig) {
    let script =
        "function on_event(e) return { note = e.topic .. airsstack.json.decode(e.payload).id } end";
    let _worker = rig.agent("a", script).route_all_to("a").worker(&[]);
    let logged = Event::new("/logged").with_id("e").with_text(r#"{"id":7}"#);
    rig.store().publish(&logged).unwrap();
    assert_eq!(rig.reload("a", &[])["status"], "rejected");
    for (flags, note) in [
        (
            &["--probe-payload", r#"{"id":1}"#][..],
            "/runtime/lua/health1",
        ),
        (&["--probe-event", "e"], "/logged7"),
        (
            &["--probe-event", "e", "--probe-topic", "/other"],
            "/other7",
        ),
    ] {
        assert_eq!(rig.reload("a", flags)["note"], note);
    }
    rig.events(&["reload", "a", "--probe-event", "none"])
        .fails(1, &["not_found"]);
    rig.events(&["reload", "a", "--probe-topic", "x"])
        .fails(1, &["invalid topic"]);
}

fn a_paused_worker_refuses_nothing(rig: &Rig) {
    // The first delivery lasts until the test lets it end, so the pause is sure to fall in it.
    let script = "function on_event(e)
        if e.payload == '0' then
          airsstack.fs.write('signs/began', '')
          while not airsstack.fs.exists('signs/go') do end
        end
        return {} end";
    rig.agent_with(
        "a",
        script,
        "enabled: true\npermissions: {}\ninbox: {capacity: 8}",
    );
    rig.route_all_to("a").files.write("signs/.keep", "");
    let store = rig.store();
    let events: Vec<_> = (0..100).map(|number| event(&number.to_string())).collect();
    store.publish_all(&events).unwrap();
    let grants = [
        "--allow-read",
        "signs",
        "--allow-write",
        "signs",
        "--fuel",
        "none",
    ];
    let args = [
        &["events", "serve", "--until-idle", "--store", &rig.location],
        &grants[..],
        &UNLIMITED,
    ]
    .concat();
    let mut worker = Process(rig.files.command(&args).spawn().unwrap());
    eventually("the handler runs", || {
        rig.files.path("signs/began").exists().then_some(())
    });
    kill_process(Pid::from_child(&worker.0), Signal::STOP).unwrap();
    std::thread::sleep(Duration::from_secs(3));
    kill_process(Pid::from_child(&worker.0), Signal::CONT).unwrap();
    std::thread::sleep(Duration::from_millis(300));
    rig.files.write("signs/go", "");
    assert_eq!(worker.exit_code(), Some(0));
    let summary = store.summary().unwrap();
    assert_eq!((summary.acked, summary.dead_letters), (100, 0));
}

#[test]
fn a_command_that_a_silent_worker_never_answered_is_withdrawn() {
    let rig = Rig::sqlite();
    let worker = rig.agent("a", TRIVIAL).route_all_to("a").worker(&[]);
    let (pid, database) = (
        Pid::from_child(&worker.0),
        rusqlite::Connection::open(&rig.location).unwrap(),
    );
    // Holding the file makes sure that the worker is not stopped in the middle of a write.
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
    database.execute_batch("ROLLBACK").unwrap();
    rig.events(&["drain", "a"]).fails(1, &[]);
    kill_process(pid, Signal::CONT).unwrap();
    let reply = eventually("the worker answers", || {
        Some(rig.json(&["start", "a"]).get("replies")?[0].clone())
    });
    assert!(
        reply["error"]["message"]
            .as_str()
            .unwrap()
            .contains("is running"),
        "{reply}"
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_busy_nats_worker_leaves_the_backlog_to_another() {
    let rig = Rig::nats();
    let script = "function on_event(_, ctx) ctx.tools.call('work') return {} end";
    let settings = format!("{WITH_TOOLS}\ntimeout: {{event_ms: 600000}}");
    let store = rig
        .agent_with("a", script, &settings)
        .route_all_to("a")
        .store();
    let events: Vec<_> = (0..20).map(|number| event(&number.to_string())).collect();
    store.publish_all(&events).unwrap();

    // The busy worker stays on its first delivery until the other has handled all the rest.
    let (watched, (began, has_begun)) = (store.clone(), mpsc::channel());
    let busy = rig.builder().capability("work", move |_| {
        began.send(()).unwrap();
        eventually("the rest are handled", || {
            (watched.summary().unwrap().acked >= 19).then_some(())
        });
        Ok(ToolReply::Accepted)
    });
    let free = rig
        .builder()
        .capability("work", |_| Ok(ToolReply::Accepted));
    let serve = |bus: BusBuilder| {
        let options = ServeOptions::default().until_idle(true);
        bus.build().unwrap().serve(options).unwrap();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| serve(busy));
        has_begun.recv().unwrap();
        serve(free);
    });
    let workers = store.workers().unwrap();
    let handled: Vec<_> = workers
        .iter()
        .map(|worker| worker.agents[0].handled)
        .collect();
    assert_eq!(handled, [1, 19]);
}
