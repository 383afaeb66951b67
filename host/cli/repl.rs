//! `airsl-wasm repl`.

use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use airsl_wasm::{Access, Call, CancelToken, Engine, Error, Script};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use signal_hook::consts::SIGINT;

use crate::flags::{self, PolicyFlags};
use crate::terminal::{Failure, Finished, say};
use crate::{run, signals};

const HISTORY_ENTRIES: usize = 1000;
/// Around an entry, these make it a function for the runner to call. It stays on line 1.
const OPENING: &str = "arg.entry = function(...) ";
const CLOSING: &str = "\nend";
const RUNNER_NAME: &str = "(runner)";
/// Loaded before any entry, so that it keeps Lua's own functions whatever an entry reassigns.
const RUNNER: &str = "
    local print, select = print, select
    local function echo(...) if select('#', ...) > 0 then print(...) end end
    return { run = function()
      local entry = arg.entry
      arg.entry = nil
      echo(entry())
    end }";

#[derive(clap::Args)]
pub struct Args {
    /// A further directory for `require`; may be repeated
    #[arg(long, value_name = "DIR")]
    lib: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlags,
}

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
    let engine = builder.build()?;
    let mut has_runner = false;

    let config = Config::builder().max_history_size(HISTORY_ENTRIES)?.build();
    let mut editor = DefaultEditor::with_config(config)?;
    let mut history = history.filter(|_| interactive);
    if let Some(file) = &history {
        // There is none on the first run.
        let _ = editor.load_history(file);
    }
    if interactive {
        say("Lua 5.4 in airsl-wasm. Ctrl-C stops a line, Ctrl-D leaves.")?;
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
            Err(ReadlineError::Eof) => return leave(&engine, unfinished),
            Err(cause) => return Err(Failure::new(format!("cannot read a line: {cause}"))),
        }
        let script = match parse(&engine, text.trim_start_matches('\u{feff}')) {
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
        if !has_runner {
            let runner = chunk(RUNNER).with_name(RUNNER_NAME);
            has_runner = engine.run(Call::load(&runner)).result.is_ok();
        }
        match script.and_then(|script| run_entry(&engine, &script, &token)) {
            Ok(()) => {}
            Err(exit @ Error::Exit(_)) => return Ok(run::conclude(Err(exit), false)),
            Err(error) => has_runner &= complain(&engine, error)?,
        }
    }
}

fn run_entry(engine: &Engine, entry: &Script, token: &CancelToken) -> airsl_wasm::Result<()> {
    engine.eval(entry).result?;
    let run = engine.run(Call::procedure("run", ()).with_cancel(token));
    run.result
        .map_err(|error| error.without_script(RUNNER_NAME))
}

fn chunk(source: &str) -> Script {
    Script::from_source(source).with_name("repl").with_root(".")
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

/// Reports an error, and says whether the Lua state has outlived it.
fn complain(engine: &Engine, error: Error) -> Result<bool, Failure> {
    Failure::new(error).report();
    // A call on the same budget is refused exactly when the state was thrown away.
    let probe = engine.run(Call::check(&chunk("")).with_same_budget());
    let was_reset = matches!(probe.result, Err(Error::Config(_)));
    if was_reset {
        writeln!(
            io::stderr(),
            "airsl: the Lua state was reset, so its globals are gone"
        )?;
    }
    Ok(!was_reset)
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

fn remember(editor: &mut DefaultEditor, file: &std::path::Path) -> rustyline::Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(file.parent().unwrap_or(file))?;
    editor.append_history(file)
}
