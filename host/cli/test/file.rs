//! Running the tests of one file.

use std::path::Path;
use std::time::Duration;

use airsl_wasm::{
    Call, CancelToken, Engine, EngineBuilder, Error, ErrorReport, OutputStream, Profile, Script,
};

use super::library::Library;
use super::suite::Suite;
use crate::run::{explain_missing_require, why_no_require};
use crate::terminal::Failure;

const NO_LINE: &str =
    "note: Lua keeps no line for a call that follows `return`; take the `return` away to see it";

/// What happens while a file runs, in order.
pub enum Event {
    /// The output that follows is that of the next case, and not the file's own.
    TestStarted,
    Output(OutputStream, Vec<u8>),
    Ended(Box<Case>),
}

/// A test, or a fault of the file as a whole.
#[derive(Default)]
pub struct Case {
    /// `None` for the file as a whole.
    pub name: Option<String>,
    pub fault: Option<Fault>,
    pub fuel: u64,
    pub wall: Duration,
}

pub struct Fault {
    /// The message and the traceback, safe for a terminal.
    pub text: String,
    pub report: ErrorReport,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self {
            text: error.to_string(),
            report: error.report(),
        }
    }
}

type Listener<'a> = dyn FnMut(Event) -> Result<(), Failure> + 'a;

pub fn run(
    suite: &Suite,
    mut builder: EngineBuilder,
    path: &Path,
    cancel: &CancelToken,
    tell: &mut Listener,
) -> Result<(), Failure> {
    let mut script = match Script::from_file(path) {
        Ok(script) => script,
        Err(error) => return tell(fault_of_file(error)),
    };
    if let Some(extension) = &suite.extension {
        script = script.with_root(Path::new(".").join(&extension.directory));
    }
    // One for each file, so that files which run at once do not wait for each other.
    let profile = Profile::of_lines();
    if suite.coverage.is_some() {
        builder = builder.profile(profile.clone());
    }
    let library = Library::default();
    let file = File {
        engine: library.engine(suite, builder, &script)?,
        suite,
        library,
        cancel,
    };
    file.run(&script, tell)?;
    if let Some(coverage) = &suite.coverage {
        coverage.add(&profile);
    }
    Ok(())
}

fn fault_of_file(error: impl Into<Fault>) -> Event {
    Event::Ended(Box::new(Case {
        fault: Some(error.into()),
        ..Case::default()
    }))
}

struct File<'a> {
    suite: &'a Suite,
    engine: Engine,
    library: Library,
    cancel: &'a CancelToken,
}

impl File<'_> {
    /// Loading, the tests and the finalizers share one budget. But each of an extension's events gets
    /// a full one from its host, and so does each of its tests.
    fn run(&self, script: &Script, tell: &mut Listener) -> Result<(), Failure> {
        let Self { suite, engine, .. } = self;
        let loaded = engine.run(self.watched(Call::load(script)));
        let names = match loaded.result {
            Ok(Some(names)) => names,
            Ok(None) => {
                let reason = "a test file must return a table of named functions";
                return tell(fault_of_file(Error::Config(reason.into())));
            }
            Err(error) => return tell(fault_of_file(self.explain(error, script))),
        };
        self.library.keep_stand_ins(engine);
        let (mut before, mut is_stopped) = ((loaded.usage.fuel, loaded.usage.wall), false);
        let is_chosen = |text: &str| text.contains(&suite.filter);
        for name in names {
            if !is_chosen(&name) && !is_chosen(script.name()) {
                continue;
            }
            tell(Event::TestStarted)?;
            let mut call = self.watched(Call::procedure(&name, ()));
            // After a stop the state is gone, and asking for its budget gets an error that says so.
            match suite.extension.is_none() || is_stopped {
                true => call = call.with_same_budget(),
                false => before = (0, Duration::ZERO),
            }
            let ran = engine.run(call);
            self.library.undo_stand_ins(engine);
            is_stopped = ran.result.as_ref().is_err_and(|error| {
                error.script_error().is_none() && !matches!(error, Error::MemoryLimit(_))
            });
            tell(Event::Ended(Box::new(Case {
                name: Some(name),
                fault: ran.result.err().map(|error| self.explain(error, script)),
                fuel: ran.usage.fuel.saturating_sub(before.0),
                wall: ran.usage.wall.saturating_sub(before.1),
            })))?;
            before = (ran.usage.fuel, ran.usage.wall);
        }
        let close = self.watched(Call::close().with_same_budget());
        match engine.run(close).result {
            // A test was stopped, which has been counted.
            Ok(()) | Err(Error::Config(_)) => Ok(()),
            Err(error) => tell(fault_of_file(error)),
        }
    }

    fn explain(&self, error: Error, script: &Script) -> Fault {
        let error = self.library.hide_in(error);
        let why = why_no_require(self.engine.policy(), true);
        let mut note = explain_missing_require(&error, why);
        let was_raised = matches!(error, Error::Runtime(_) | Error::Denied(_));
        let mut fault = Fault::from(error);
        // A tail call into the library leaves none of the file's own functions on the stack.
        if was_raised && fault.report.file.is_none() {
            fault.report.file = Some(script.name().into());
            note = Some(NO_LINE.into());
        }
        fault.text.extend(note.map(|note| format!("\n{note}")));
        fault
    }

    fn watched<T>(&self, call: Call<T>) -> Call<T> {
        call.with_cancel(self.cancel)
            .with_gauge(&self.library.gauge)
    }
}
