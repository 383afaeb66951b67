//! `airsl-wasm events`.

mod flags;
mod show;

use std::process::ExitCode;
use std::time::Duration;

use airsl_wasm::CancelToken;
use airsl_wasm::events::{self, Command, Project, Report, Retention, ServeOptions, Skip, Store};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use self::flags::{BusFlags, EventFlags, Interval, Place, ProbeFlags, RetentionFlags};
use crate::terminal::{Failure, Finished, one_line};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    place: Place,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check the project's files, and compile its scripts
    Validate {
        /// Supply $NAME to policy files and manifests; may be repeated
        #[arg(long = "var", value_name = "NAME=VALUE", value_parser = crate::flags::variable)]
        variables: Vec<(String, String)>,
    },
    /// Summarise a store and list its dead letters, without writing to it
    Inspect,
    /// Publish an event for a worker to handle
    Emit {
        #[command(flatten)]
        event: EventFlags,
        /// Hold it back for this many seconds, or for a time such as 5m
        #[arg(long, value_name = "TIME", value_parser = flags::delay)]
        delay: Option<Duration>,
    },
    /// Publish an event, run its handlers and report
    Run {
        #[command(flatten)]
        event: EventFlags,
        /// Then replay the dead letters, as a retry tick does
        #[arg(long)]
        redrive: bool,
        #[command(flatten)]
        bus: Box<BusFlags>,
    },
    /// Handle published events until stopped
    Serve {
        /// End when no work is left that is due
        #[arg(long)]
        until_idle: bool,
        /// The time between retry ticks, or `none`
        #[arg(long, value_name = "TIME", default_value = "1s")]
        retry_interval: Interval,
        #[command(flatten)]
        bus: Box<BusFlags>,
        #[command(flatten)]
        retention: RetentionFlags,
    },
    /// Remove old events from the log, except unfinished ones and open dead letters
    Prune(RetentionFlags),
    /// Show the workers, their agents and the unfinished work
    Status,
    /// Show an event's runs, observations and dead letter
    Logs { event: String },
    /// Cancel an event's running and waiting deliveries
    Cancel { event: String },
    /// Publish a dead letter's event again, or that of each one that is neither recovered nor being replayed
    Redrive {
        event: Option<String>,
        /// Replay every dead letter, even one that is recovered or being replayed
        #[arg(long, conflicts_with = "event")]
        all: bool,
    },
    /// Have an agent finish the events it has, and stop
    Drain { agent: String },
    /// Start a stopped agent again
    Start { agent: String },
    /// Switch an agent to the script now in its file, if that passes a shadow load
    Reload {
        agent: String,
        /// The new generation's id [default: made from the script's hash]
        #[arg(long, value_name = "ID")]
        generation: Option<String>,
        #[command(flatten)]
        probe: ProbeFlags,
    },
    /// Have the workers finish their running deliveries, and end
    Shutdown,
}

pub fn main(args: &Args) -> Finished {
    let (place, out) = (&args.place, show::Output { json: args.json });
    let command = |command: Command, done: String| {
        let replies = out.checked(
            place
                .existing_store()
                .and_then(|store| store.command(&command)),
        )?;
        out.print(&json!({ "replies": replies }), || {
            show::replies(&replies, &done)
        })?;
        Ok(exit_code(replies.iter().all(|reply| reply.error.is_none())))
    };
    match &args.action {
        Action::Validate { variables } => {
            let project = project(place, out)?;
            out.checked(project.check(variables.iter().map(|(name, value)| (&**name, &**value))))?;
            let (agents, warnings) = (Vec::from_iter(project.agent_ids()), project.warnings());
            let report = json!({ "valid": true, "agents": agents, "warnings": warnings });
            out.print(&report, || {
                vec![format!("valid; agents: {}", agents.join(", "))]
            })
        }
        Action::Inspect => inspect(place, out),
        Action::Emit { event, delay } => {
            let event = event.to_event()?.with_delay(delay.unwrap_or_default());
            let receipt = out.checked(place.store().and_then(|store| store.publish(&event)))?;
            out.print(&receipt, || vec![show::receipt(&receipt)])
        }
        Action::Prune(retention) => {
            let retention = retention.to_retention();
            if retention == Retention::default() {
                return Err(Failure::usage(
                    "say what to remove, with --max-age, --max-events or --max-size",
                ));
            }
            let pruned = place
                .existing_store()
                .and_then(|store| store.prune(retention));
            let pruned = out.checked(pruned)?;
            out.print(&pruned, || show::pruned(&pruned))
        }
        Action::Run {
            event,
            redrive,
            bus,
        } => run(place, out, event, bus, *redrive),
        Action::Serve {
            until_idle,
            retry_interval,
            bus,
            retention,
        } => {
            let options = ServeOptions::default()
                .until_idle(*until_idle)
                .retention(retention.to_retention());
            serve(place, out, bus, options.retry_interval(retry_interval.0))
        }
        Action::Status => {
            let store = out.checked(place.read_only_store())?;
            let (workers, backlog) = (out.checked(store.workers())?, out.checked(store.backlog())?);
            let running = workers.iter().any(|worker| worker.running);
            let status = json!({ "running": running, "workers": workers, "backlog": backlog });
            out.print(&status, || show::status(&workers, &backlog))?;
            Ok(exit_code(running))
        }
        Action::Logs { event } => {
            let store = out.checked(place.read_only_store())?;
            let record = out.checked(store.record(event))?;
            let letter = out.checked(store.dead_letter(event))?;
            let invoked = out.checked(store.invocation(event))?;
            let logs = json!({ "record": record, "capability": invoked, "dead_letter": letter });
            out.print(&logs, || {
                show::logs(&record, invoked.as_ref(), letter.as_ref())
            })
        }
        Action::Redrive { event, all } => {
            let store = out.checked(place.existing_store())?;
            let (receipts, in_flight) = match event {
                Some(id) => (vec![out.checked(store.redrive(id))?], Vec::new()),
                None if *all => (out.checked(store.redrive_all())?, Vec::new()),
                None => out.checked(redrive_needed(&store))?,
            };
            let done = json!({ "receipts": receipts, "replay_in_flight": in_flight });
            out.print(&done, || show::redriven(&receipts, &in_flight))
        }
        Action::Cancel { event } => {
            command(Command::Cancel(event.clone()), format!("cancelled {event}"))
        }
        Action::Drain { agent } => {
            command(Command::Drain(agent.clone()), format!("draining {agent}"))
        }
        Action::Start { agent } => {
            command(Command::Start(agent.clone()), format!("started {agent}"))
        }
        Action::Reload {
            agent,
            generation,
            probe,
        } => {
            let probe = place
                .read_only_store()
                .and_then(|store| probe.to_event(&store));
            let reload = Command::reload(agent, generation.clone()).with_probe(out.checked(probe)?);
            command(reload, format!("reloaded {agent}"))
        }
        Action::Shutdown => command(Command::Shutdown, "stopped".into()),
    }
}

fn warn(warning: &str) {
    let _ = Failure::new(format!("warning: {}", one_line(warning))).report();
}

fn project(place: &Place, out: show::Output) -> Result<Project, Failure> {
    let project = out.checked(Project::load(&place.project))?;
    project.warnings().iter().for_each(|warning| warn(warning));
    Ok(project)
}

fn inspect(place: &Place, out: show::Output) -> Finished {
    #[derive(serde::Serialize)]
    struct Inspected<'a> {
        #[serde(flatten)]
        summary: &'a events::Summary,
        letters: &'a [show::Letter],
    }

    let store = out.checked(place.read_only_store())?;
    let (summary, letters) = (
        &out.checked(store.summary())?,
        &out.checked(letters(&store))?,
    );
    out.print(&Inspected { summary, letters }, || {
        show::summary(summary, letters)
    })
}

fn letters(store: &Store) -> events::Result<Vec<show::Letter>> {
    let listed = |letter| Ok(show::Letter::new(store.is_recovered(&letter)?, letter));
    store.dead_letters()?.into_iter().map(listed).collect()
}

/// The new replays, and the ids of the letters whose last replay has not ended.
fn redrive_needed(store: &Store) -> events::Result<(Vec<events::Receipt>, Vec<String>)> {
    let (mut receipts, mut in_flight) = (Vec::new(), Vec::new());
    for (event_id, answer) in store.redrive_needed()? {
        match answer {
            Ok(receipt) => receipts.push(receipt),
            Err(Skip::ReplayInFlight) => in_flight.push(event_id),
            Err(_) => {}
        }
    }
    Ok((receipts, in_flight))
}

fn exit_code(succeeded: bool) -> ExitCode {
    match succeeded {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}

fn run(
    place: &Place,
    out: show::Output,
    event: &EventFlags,
    bus: &BusFlags,
    redrive: bool,
) -> Finished {
    #[derive(serde::Serialize)]
    struct Ran<'a> {
        #[serde(flatten)]
        report: &'a Report,
        retries: &'a [events::Retry],
    }

    let (event, builder) = (event.to_event()?, bus.resolve(place)?);
    let project = project(place, out)?;
    let store = out.checked(
        place
            .store
            .as_ref()
            .map_or_else(Store::in_memory, Store::open),
    )?;
    let runtime = airsl_wasm::Runtime::builder().pooling(false).build()?;
    let bus = out.checked(builder(project, store).runtime(&runtime).build())?;
    let cancel = on_signal()?;
    let report = &out.checked(bus.run_with_cancel(event, &cancel))?;
    let retries = &match redrive {
        true => out.checked(bus.retry_tick(&cancel))?,
        false => Vec::new(),
    };
    let is_stored = place.store.is_some();
    out.print(&Ran { report, retries }, || {
        show::ran(report, retries, is_stored)
    })?;
    if out.json && !is_stored {
        let replays = retries.iter().filter_map(|retry| retry.replay.as_ref());
        for child in replays.chain([report]).flat_map(|ran| &ran.delayed) {
            warn(&format!(
                "discarded {}: {}",
                child.event_id,
                show::DISCARDED
            ));
        }
    }

    let mut failed = [report].into_iter().chain(&report.emitted);
    Ok(exit_code(failed.all(|report| {
        let id = &report.receipt.event_id;
        let recovered = |retry: &events::Retry| {
            retry.event_id == *id && retry.replay.as_ref().is_some_and(Report::is_handled)
        };
        report.dead_letters.is_empty() || retries.iter().any(recovered)
    })))
}

fn serve(place: &Place, out: show::Output, bus: &BusFlags, options: ServeOptions) -> Finished {
    let (builder, stop) = (bus.resolve(place)?, on_signal()?);
    let project = project(place, out)?;
    let store = out.checked(place.store())?;
    let bus = out.checked(builder(project, store).build())?;
    let options = options
        .stop_with(&stop)
        .on_warning(warn)
        .observe(move |run| {
            if out.json || !run.is_handled() {
                // The run is in the store, so a closed stdout is no reason to stop serving.
                let _ = out.print(run, || vec![format!("{} {}", run.event_id, show::run(run))]);
            }
        });
    out.checked(bus.serve(options))?;
    Ok(ExitCode::SUCCESS)
}

/// A token that SIGTERM or SIGINT cancels. A second signal ends the process at once.
fn on_signal() -> Result<CancelToken, Failure> {
    let token = CancelToken::new();
    let stop = token.clone();
    crate::signals::on_signals(&[SIGINT, SIGTERM], move |_| {
        if stop.is_cancelled() {
            std::process::exit(1);
        }
        stop.cancel();
    })?;
    Ok(token)
}
