//! `wasi:cli/run` for a packed script. It ends as `airsl-wasm run` would.

pub mod bundle;

use wasip2::cli::{environment, exit, stderr};

use self::bundle::Bundle;
use crate::Component;
use crate::options::Options;
use crate::platform::sandbox::{Chunk, Ending, Guest, Request};
use crate::state;
use crate::streams::{self, Output};

#[allow(unsafe_code)]
mod export {
    use crate::Component;
    wasip2::cli::command::export!(Component);
}

impl wasip2::exports::cli::run::Guest for Component {
    fn run() -> Result<(), ()> {
        let ended = bundle::take().ok_or_else(|| "this component holds no script".into());
        let code = ended.and_then(execute).unwrap_or_else(|message| {
            // With stderr gone there is nobody left to tell.
            let _ = streams::write(Output::Stderr, format!("airsl: {message}\n").as_bytes());
            1
        });
        // Some hosts answer a returned error with a stack trace of their own.
        if code != 0 {
            exit::exit_with_code(code);
        }
        Ok(())
    }
}

/// Runs the script and then its pending finalizers, on one budget. Gives the exit code.
fn execute(bundle: Bundle) -> Result<u8, String> {
    let Bundle {
        settings,
        options,
        name,
        source,
        can_require,
    } = bundle;
    let (memory, instructions) = (settings.memory_limit, settings.instruction_limit);
    state::configure(settings, Options::from_names(&options)?)
        .map_err(|error| error.to_string())?;
    let chunk = Chunk {
        name: name.into(),
        source: source.into(),
        args: environment::get_arguments().into_iter().skip(1).collect(),
        can_require,
    };
    let main = Component::run(Request::Execute(chunk), instructions);
    let mut ending = main.ending;
    if matches!(
        ending,
        Ending::Returned(_) | Ending::RuntimeError(_) | Ending::Denied(_)
    ) {
        let left = instructions.map(|limit| limit.saturating_sub(main.instructions));
        match Component::run(Request::Finish, left).ending {
            Ending::Returned(_) => {}
            failed => ending = failed,
        }
    }
    let exceeded = |limit: String, traceback: &str| {
        Err(describe(
            &format!("script `{name}` exceeded its {limit}"),
            traceback,
        ))
    };
    match ending {
        Ending::Returned(_) => Ok(0),
        Ending::Exited(code) => Ok(code as u8),
        Ending::SyntaxError(error) | Ending::RuntimeError(error) | Ending::Denied(error) => {
            Err(describe(&error.message, &error.traceback))
        }
        Ending::OutOfInstructions(traceback) => exceeded(
            format!("instruction limit of {}", instructions.unwrap_or(u64::MAX)),
            &traceback,
        ),
        Ending::OutOfMemory(traceback) => exceeded(
            format!("memory limit of {} bytes", memory.unwrap_or(4 << 30)),
            &traceback,
        ),
    }
}

/// Later lines are indented, so that none can pass for a diagnostic of its own.
fn describe(message: &str, traceback: &str) -> String {
    let mut text = printable(message).replace('\n', "\n  ");
    if !traceback.trim().is_empty() {
        text.push_str("\nstack traceback:");
    }
    for frame in traceback
        .lines()
        .map(str::trim)
        .filter(|frame| !frame.is_empty())
    {
        text.extend(["\n\t", &printable(frame)]);
    }
    text
}

/// Spells out what a terminal would act on.
fn printable(text: &str) -> String {
    let shown = |character: char| match character {
        '\n' | '\t' => character.to_string(),
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => character.escape_unicode().to_string(),
        _ if character.is_control() => character.escape_unicode().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(shown).collect()
}

/// Allocates nothing.
pub fn report_memory_bound() {
    let message = b"airsl: the script exceeded its memory limit outside the Lua heap\n";
    std::mem::forget(stderr::get_stderr().blocking_write_and_flush(message));
}
