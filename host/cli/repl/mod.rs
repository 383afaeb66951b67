//! `airsl-wasm repl`.

mod completion;
mod runner;

use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use airsl_wasm::{Access, Call, CancelToken, Engine, Error, Script};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config};
use signal_hook::consts::SIGINT;

use self::completion::Names;
use self::runner::{Runner, chunk};
use crate::flags::{self, PolicyFlags};
use crate::terminal::{Failure, Finished, say};
use crate::{run, signals};

const HISTORY_ENTRIES: usize = 1000;
/// Around an entry, these make it a function for the runner to call. It stays on line 1.
const OPENING: &str = "arg.entry = function(...) ";
const CLOSING: &str = "\nend";

#[derive(clap::Args)]
pub struct Args {
    /// A further directory for `require`; may be repeated
    #[arg(long, value_name = "DIR")]
    lib: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlags,
}

type Editor<'a> = rustyline::Editor<Names<'a>, DefaultHistory>;

/// What the lines typed so far amount to.
enum Entry {
    Whole(Script),
    Unfinished(Error),
    Invalid(Error),
}

pub fn main(args: &Args) -> Finished {
    let interactive = io::stdin().is_terminal();
    let history = history_file();
    let policy = args.policy.resolve()?;
    if !policy.has_access(Access::Stdout) {
        return Err(Failure::usage(
            "the REPL prints results, so a sealed policy needs --allow-access stdout",
        ));
    }
    let mut builder = flags::engine(policy)?;
    builder = args.policy.kv_server()?.attach(builder);
    builder = args.policy.tool_servers()?.attach(builder);
    builder = args
        .lib
        .iter()
        .fold(builder, |builder, directory| builder.library(directory));
    builder = history
        .iter()
        .fold(builder, |builder, file| builder.protect(file));
    let runner = Runner::new(builder.build()?);
    let engine = &runner.engine;

    let config = Config::builder().max_history_size(HISTORY_ENTRIES)?;
    let mut editor = Editor::with_config(config.completion_type(CompletionType::List).build())?;
    editor.set_helper(Some(Names(&runner)));
    let mut history = history.filter(|_| interactive);
    if let Some(file) = &history {
        // There is none on the first run.
        let _ = editor.load_history(file);
    }
    if interactive {
        say("Lua 5.4 in airsl-wasm. Tab completes a name, Ctrl-C stops a line, Ctrl-D leaves.")?;
    }
    let running = Arc::new(Mutex::new(CancelToken::new()));
    let to_cancel = Arc::clone(&running);
    signals::on_signals(&[SIGINT], move |_| {
        to_cancel
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .cancel()
    })?;

    let (mut text, mut unfinished) = (String::new(), None);
    loop {
        let prompt = if !interactive {
            ""
        } else if unfinished.is_some() {
            ">> "
        } else {
            "> "
        };
        match editor.readline(prompt) {
            Ok(line) => text += &line,
            Err(ReadlineError::Interrupted) => {
                (text, unfinished) = (String::new(), None);
                continue;
            }
            Err(ReadlineError::Eof) => return leave(engine, unfinished),
            Err(cause) => return Err(Failure::new(format!("cannot read a line: {cause}"))),
        }
        let script = match parse(engine, text.trim_start_matches('\u{feff}')) {
            Entry::Whole(script) => Ok(script),
            Entry::Invalid(error) => Err(error),
            Entry::Unfinished(error) => {
                unfinished = Some(error);
                text.push('\n');
                continue;
            }
        };
        unfinished = None;
        editor.add_history_entry(std::mem::take(&mut text))?;
        if let Some(Err(cause)) = history.as_ref().map(|file| remember(&mut editor, file)) {
            writeln!(io::stderr(), "airsl: cannot save the history: {cause}")?;
            history = None;
        }
        let token = CancelToken::new();
        running
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone_from(&token);
        match script.and_then(|script| runner.run(&script, &token)) {
            Ok(()) => {}
            Err(exit @ Error::Exit(_)) => return Ok(run::conclude(Err(exit), false)),
            Err(error) => complain(&runner, &error)?,
        }
    }
}

/// Takes `text` as an expression if it is one, and otherwise as statements.
fn parse(engine: &Engine, text: &str) -> Entry {
    let check = |source: &str| engine.check(&chunk(source)).result;
    let ends_early =
        |error: &Error| matches!(error, Error::Syntax(error) if error.message.ends_with("<eof>"));
    let expression = format!("return {text}");
    let as_expression = check(&expression);
    // The space keeps a leading `#` from being skipped as a `#!` line.
    let body = match (as_expression, check(&format!(" {text}"))) {
        (Ok(()), _) => expression.as_str(),
        (_, Ok(())) => text,
        (_, Err(error)) | (Err(error), _) if ends_early(&error) => return Entry::Unfinished(error),
        (_, Err(error)) => return Entry::Invalid(error),
    };
    Entry::Whole(chunk(&[OPENING, body, CLOSING].concat()))
}

fn complain(runner: &Runner, error: &Error) -> Result<(), Failure> {
    Failure::new(error).report();
    let why = run::why_no_require(runner.engine.policy(), true);
    if let Some(note) = run::explain_missing_require(error, why) {
        Failure::new(note).report();
    }
    if runner.was_reset() {
        writeln!(
            io::stderr(),
            "airsl: the Lua state was reset, so its globals are gone"
        )?;
    }
    Ok(())
}

fn leave(engine: &Engine, unfinished: Option<Error>) -> Finished {
    let closed = engine.run(Call::close()).result;
    Ok(run::conclude(unfinished.map_or(closed, Err), false))
}

fn history_file() -> Option<PathBuf> {
    let from = |variable| {
        std::env::var_os(variable)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let base = from("XDG_STATE_HOME").or_else(|| Some(from("HOME")?.join(".local/state")))?;
    Some(base.join("airsl-wasm/history"))
}

fn remember(editor: &mut Editor, file: &std::path::Path) -> rustyline::Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(file.parent().unwrap_or(file))?;
    editor.append_history(file)
}
