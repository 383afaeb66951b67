//! What the commands print, and how they fail.

pub mod excerpt;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Once;

use airsl_wasm::printable;

/// How a command ends.
pub type Finished = Result<ExitCode, Failure>;

/// A diagnostic, and the exit code that goes with it.
pub struct Failure {
    speaker: &'static str,
    message: String,
    code: u8,
}

impl Failure {
    /// The work was tried and failed: exit code 1.
    pub fn new(message: impl Display) -> Self {
        Self {
            speaker: "airsl",
            message: message.to_string(),
            code: 1,
        }
    }

    /// The command line or a policy is wrong: exit code 2.
    pub fn usage(message: impl Display) -> Self {
        Self {
            code: 2,
            ..Self::new(message)
        }
    }

    /// Replaces the `airsl` in front of the message.
    pub fn spoken_by(self, speaker: &'static str) -> Self {
        Self { speaker, ..self }
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn report(self) -> ExitCode {
        // With stderr gone there is nobody left to tell.
        let _ = writeln!(
            io::stderr(),
            "{}: {}",
            self.speaker,
            printable(&self.message)
        );
        self.code.into()
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

/// Prints a line that may hold a script's text.
pub fn say(line: impl Display) -> Result<(), Failure> {
    write_line(&printable(&line.to_string()))
}

/// Prints a line unescaped. Unlike with `println!`, a closed stdout is an error.
pub fn write_line(line: &str) -> Result<(), Failure> {
    writeln!(io::stdout(), "{line}")
        .map_err(|cause| Failure::new(format!("cannot write to stdout: {cause}")))
}

/// A name that must not be able to start a line of its own.
pub fn one_line(name: &str) -> String {
    name.replace('\n', "\\n")
}

/// Prints each heading with its text indented below it.
pub fn say_details(details: &[(String, String)]) -> Result<(), Failure> {
    details.iter().try_for_each(|(heading, text)| {
        say(format!(
            "\n{}\n    {}",
            one_line(heading),
            text.replace('\n', "\n    ")
        ))
    })
}

/// Explains a pause of some seconds to the person who is waiting. A program that reads stderr gets nothing.
pub fn announce_compilation(fate_of_code: &str) {
    static SAID: Once = Once::new();
    if io::stderr().is_terminal() {
        let words = "compiling the interpreter, which takes a few seconds. Its code is";
        SAID.call_once(|| {
            Failure::new(format!("{words} {fate_of_code}")).report();
        });
    }
}
