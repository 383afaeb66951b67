//! Running files at once, and reporting them in order.

use std::num::NonZero;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::{io, thread};

use airsl_wasm::{CancelToken, Streams};

use super::Args;
use super::backlog::Backlog;
use super::file::{self, Event};
use super::report::{Format, Report};
use super::suite::Suite;
use crate::terminal::Failure;

/// Each running file reserves gigabytes of address space.
const MAX_JOBS: usize = 256;
/// As much as the main thread has, where a lone file runs.
const STACK_BYTES: usize = 8 << 20;

type Sender = mpsc::Sender<Result<Event, Failure>>;

pub fn run(suite: &Suite, args: &Args, report: &mut Report) -> Result<(), Failure> {
    let jobs = args.jobs.map_or_else(|| usual_jobs(suite), NonZero::get);
    let jobs = jobs.min(suite.files.len()).min(MAX_JOBS);
    if jobs > 1 || args.reporter != Format::Pretty {
        return on_threads(suite, jobs, report);
    }
    // Nothing can get out of order, so the tests have the process's own streams.
    suite.files.iter().try_for_each(|path| {
        report.start_file(path)?;
        let (builder, cancel) = (suite.builder.clone(), CancelToken::new());
        file::run(suite, builder, path, &cancel, &mut |event| {
            report.add(event)
        })
    })
}

/// Files take turns if they can change something that they share.
fn usual_jobs(suite: &Suite) -> usize {
    let grants = suite.policy.grants();
    let must_take_turns = grants.is_unrestricted()
        || grants.write_roots().next().is_some()
        || grants.programs().next().is_some()
        || grants.hosts().next().is_some()
        || grants.tools().next().is_some()
        || grants.kv().is_some();
    match must_take_turns {
        true => 1,
        false => thread::available_parallelism().map_or(1, NonZero::get),
    }
}

/// The first unfinished file is reported as it runs, and the others' events wait in their channels.
fn on_threads(suite: &Suite, jobs: usize, report: &mut Report) -> Result<(), Failure> {
    let (senders, receivers): (Vec<_>, Vec<_>) =
        suite.files.iter().map(|_| mpsc::channel()).unzip();
    let (queue, cancel) = (
        Mutex::new(senders.into_iter().enumerate()),
        CancelToken::new(),
    );
    let backlog = Arc::new(Backlog::new(suite.files.len()));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        while let Some((index, sender)) = next().filter(|_| !cancel.is_cancelled()) {
            if let Err(failure) = run_watched(suite, index, &backlog, &cancel, &sender) {
                let _ = sender.send(Err(failure));
            }
        }
    };
    thread::scope(|scope| {
        let start_and_report = || {
            for _ in 0..jobs {
                let worker = thread::Builder::new().stack_size(STACK_BYTES);
                worker.spawn_scoped(scope, work)?;
            }
            for (index, events) in receivers.into_iter().enumerate() {
                report.start_file(&suite.files[index])?;
                backlog.start_turn(index);
                for event in events {
                    if let Ok(Event::Output(_, bytes)) = &event {
                        backlog.remove(index, bytes.len());
                    }
                    report.add(event?)?;
                }
            }
            Ok(())
        };
        let reported = start_and_report();
        // If the report failed, nobody waits for the files that still run.
        cancel.cancel();
        backlog.close();
        reported
    })
}

fn run_watched(
    suite: &Suite,
    index: usize,
    backlog: &Arc<Backlog>,
    cancel: &CancelToken,
    sender: &Sender,
) -> Result<(), Failure> {
    let (output, room, turns) = (sender.clone(), Arc::clone(backlog), Arc::clone(backlog));
    let builder = (suite.builder.clone().streams(Streams::Watched))
        // So each file gets the input that it would get if they ran one after another.
        .before_input(move || turns.wait_for_turn(index))
        .watch_output(move |stream, bytes| {
            room.add(index, bytes.len())?;
            let sent = output.send(Ok(Event::Output(stream, bytes.into())));
            sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
        });
    file::run(suite, builder, &suite.files[index], cancel, &mut |event| {
        Ok(sender.send(Ok(event))?)
    })
}
