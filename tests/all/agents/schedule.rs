//! The crontab and the scheduler, on a clock that the tests move.

use airsl_wasm::CancelToken;
use airsl_wasm::agents::{Role, Scheduler};

use super::*;
use crate::support::repository;

impl Fixture {
    fn crontab(&self, entries: &str) {
        self.scratch
            .write("agents/crontab.lua", format!("return {{ {entries} }}"));
    }

    /// Gives the agents that started. `clock` is on the fixture's Monday.
    async fn tick(&self, scheduler: &mut Scheduler, clock: &str) -> Vec<String> {
        self.shared().now = time(&format!("2030-01-07T{clock}Z"));
        scheduler.tick(&CancelToken::new()).await;
        std::mem::take(&mut self.shared().started)
    }
}

const NONE: [&str; 0] = [];

#[tokio::test]
async fn cron_expressions_are_read_as_the_contract_says() {
    let cases = [
        ("*/20 8-9 * * *", "2030-01-07T08:20:00Z"),
        ("5/10 * * * *", "2030-01-07T08:05:00Z"),
        ("0 8 * * *", "2030-01-08T08:00:00Z"),
        ("0 0 * * 0", "2030-01-13T00:00:00Z"),
        ("0 0 * * 7", "2030-01-13T00:00:00Z"),
        ("0 0 1 feb,Mar *", "2030-02-01T00:00:00Z"),
        ("0 0 20 * WED", "2030-01-09T00:00:00Z"),
        ("@daily", "2030-01-08T00:00:00Z"),
        ("@Weekly", "2030-01-13T00:00:00Z"),
        ("0 22-23,0-2 * * *", "2030-01-07T22:00:00Z"),
        ("0 0 8 * WED", "2030-01-08T00:00:00Z"),
    ];
    let fixture = Fixture::new();
    fixture.crontab(
        &cases
            .map(|(cron, _)| format!("{{ run = 'a', cron = '{cron}' }}"))
            .join(","),
    );
    let entries = fixture.host().crontab().await.unwrap();
    let next: Vec<_> = entries
        .iter()
        .map(|entry| entry.next_after(time("2030-01-07T08:00:00.5Z")).unwrap())
        .collect();
    assert_eq!(next, cases.map(|(_, next)| time(next)));
}

#[tokio::test]
async fn one_bad_entry_rejects_the_file() {
    let fixture = Fixture::new();
    for (entry, expected) in [
        ("{ cron = '* * * * *' }", "entry 2: missing field `run`"),
        ("{ run = '', idle_minutes = 1 }", "`run` is empty"),
        ("{ run = 'a' }", "exactly one"),
        (
            "{ run = 'a', cron = '* * * * *', idle_minutes = 1 }",
            "exactly one",
        ),
        ("{ run = 'a', idle_minutes = 0 }", "above 0"),
        (
            "{ run = 'a', idle_minutes = 1.5 }",
            "idle_minutes: invalid type",
        ),
        ("{ run = 'a', cron = '0 * * * * *' }", "five fields"),
        (
            "{ run = 'a', cron = '61 * * * *' }",
            "the minute `61` is not a value, range or step within 0-59",
        ),
        (
            "{ run = 'a', cron = '0 9,22-2 * * *' }",
            "the hour range `22-2` runs backwards; to wrap round, write `22-23,0-2`",
        ),
        (
            "{ run = 'a', cron = '@reboot' }",
            "a name must be @hourly, @daily",
        ),
        ("{ run = 'a', cron = '0 0 30 2 *' }", "no date matches"),
        ("run = 'a'", "a list of tables"),
    ] {
        fixture.crontab(&format!("{{ run = 'a', idle_minutes = 1 }}, {entry}"));
        assert_fails(fixture.host().crontab().await, expected);
    }
}

#[tokio::test]
async fn due_entries_run_in_order_past_failures_and_missed_times_are_not_made_up() {
    let fixture = Fixture::with("should_trigger = function() end");
    fixture.agent("skipped", "should_trigger = function() return false end");
    fixture.agent("raises", "should_trigger = function() error('no') end");
    fixture.agent("spins", "build = function() while true do end end");
    fixture.crontab(
        &["absent", "raises", "spins", "skipped", "a"]
            .map(|name| format!("{{ run = '{name}', cron = '0 * * * *' }}"))
            .join(","),
    );
    let mut scheduler = Scheduler::load(&fixture.host()).await.unwrap();
    assert_eq!(fixture.tick(&mut scheduler, "08:59:59").await, NONE);
    assert_eq!(
        fixture.tick(&mut scheduler, "12:30:00").await,
        ["spins", "a"]
    );
    assert_eq!(fixture.last_request(), ["User: This is a scheduled run."]);
    for name in ["absent", "raises", "spins"] {
        fixture.assert_warned(&format!("{name}: the scheduled run failed"));
    }
    assert_eq!(fixture.tick(&mut scheduler, "12:59:59").await, NONE);
    assert_eq!(
        fixture.tick(&mut scheduler, "13:00:00").await,
        ["spins", "a"]
    );
}

#[tokio::test]
async fn the_examples_idle_entry_runs_once_for_each_silence() {
    let fixture = Fixture::with("");
    fixture.scratch.copy_from(&repository("examples/agents"));
    let _ = std::fs::remove_dir_all(fixture.scratch.path(".agent-data"));
    let (id, host) = (
        fixture.run([ping()]).await.unwrap().session_id,
        fixture.host(),
    );
    fixture.shared().started.clear();
    let mut scheduler = Scheduler::load(&host).await.unwrap();
    assert_eq!(fixture.tick(&mut scheduler, "08:29:59").await, NONE);
    assert_eq!(fixture.tick(&mut scheduler, "08:30:00").await, ["digest"]);
    assert!(fixture.last_request()[0].contains("user: go"));
    let store = host.conversations().unwrap();
    assert_eq!(
        line(&store.messages(&id).await.unwrap()[4].message),
        "System: done"
    );

    let mut restarted = Scheduler::load(&fixture.host()).await.unwrap();
    assert_eq!(fixture.tick(&mut restarted, "10:00:00").await, ["triage"]);
    store
        .append(
            &id,
            &[Message::new(Role::User, "back")],
            time("2030-01-07T10:00:00Z"),
        )
        .await
        .unwrap();
    assert_eq!(fixture.tick(&mut restarted, "10:29:00").await, NONE);
    assert_eq!(fixture.tick(&mut restarted, "10:30:00").await, ["digest"]);
}

#[tokio::test]
async fn a_change_reloads_after_half_a_second_and_a_broken_file_keeps_the_old_schedule() {
    let fixture = Fixture::with("");
    fixture.crontab("");
    let mut scheduler = Scheduler::load(&fixture.host()).await.unwrap();
    fixture.crontab("{ run = 'a', cron = '* * * * *' }");
    for clock in ["08:00:59.6", "08:00:59.999", "08:01:00.1"] {
        assert_eq!(fixture.tick(&mut scheduler, clock).await, NONE);
    }
    fixture.crontab("{ run = ");
    assert_eq!(fixture.tick(&mut scheduler, "08:02:00").await, ["a"]);
    assert_eq!(fixture.tick(&mut scheduler, "08:03:00").await, ["a"]);
    fixture.assert_warned("keeping the old schedule");

    fixture.crontab("{ run = 'a', cron = '* * * * *' }");
    assert_eq!(fixture.tick(&mut scheduler, "08:03:59").await, NONE);
    assert_eq!(fixture.tick(&mut scheduler, "08:04:00").await, ["a"]);
    fixture.crontab("");
    assert_eq!(fixture.tick(&mut scheduler, "08:04:01").await, NONE);
    assert_eq!(fixture.tick(&mut scheduler, "08:05:00").await, NONE);
}

#[tokio::test]
async fn idle_entries_that_report_neither_rearm_nor_delay_each_other() {
    let fixture = Fixture::with("");
    for name in ["b", "c"] {
        fixture.agent(
            name,
            "post_completion = function(ctx) ctx:notify_active_sessions('news') end",
        );
    }
    fixture.crontab("{ run = 'b', idle_minutes = 10 }, { run = 'c', idle_minutes = 15 }");
    fixture.run([]).await.unwrap();
    fixture.shared().started.clear();
    let mut scheduler = Scheduler::load(&fixture.host()).await.unwrap();
    assert_eq!(fixture.tick(&mut scheduler, "08:10:00").await, ["b"]);
    assert_eq!(fixture.tick(&mut scheduler, "08:15:00").await, ["c"]);
    for clock in ["08:30:00", "09:00:00", "12:00:00"] {
        assert_eq!(fixture.tick(&mut scheduler, clock).await, NONE);
    }
}

#[tokio::test]
async fn two_schedulers_fire_each_entry_once_between_them() {
    let fixture = Fixture::with("");
    fixture.agent("idle", "");
    fixture.crontab("{ run = 'a', cron = '@hourly' }, { run = 'idle', idle_minutes = 30 }");
    fixture.run([]).await.unwrap();
    fixture.shared().started.clear();
    let mut one = Scheduler::load(&fixture.host()).await.unwrap();
    let mut two = Scheduler::load(&fixture.host()).await.unwrap();
    let (mut first, second) = tokio::join!(
        fixture.tick(&mut one, "09:00:00"),
        fixture.tick(&mut two, "09:00:00")
    );
    first.extend(second);
    first.sort();
    assert_eq!(first, ["a", "idle"]);
    assert_eq!(fixture.tick(&mut two, "10:00:00").await, ["a"]);
    assert_eq!(fixture.tick(&mut one, "10:20:00").await, NONE);
    assert_eq!(fixture.tick(&mut one, "11:00:00").await, ["a"]);
    assert_eq!(fixture.shared().warnings, NONE);
}
