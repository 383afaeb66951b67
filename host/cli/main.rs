//! The `airsl-wasm` command. It uses only the library's public API.

mod accounting;
mod check;
mod discover;
mod doctor;
mod flags;
mod profile;
mod run;
mod run_arguments;
mod terminal;
mod test;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::terminal::Failure;

/// Run untrusted Lua in WebAssembly.
#[derive(Parser)]
#[command(name = "airsl-wasm", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a script
    Run(Box<run::Args>),
    /// Run the tests in *_test.lua and test_*.lua files
    Test(Box<test::Args>),
    /// Compile Lua files without running them
    Check(check::Args),
    /// Show what a script would be given
    Doctor(Box<doctor::Args>),
}

fn main() -> ExitCode {
    let cli = Cli::parse_from(run_arguments::regroup(std::env::args_os().collect()));
    let finished = match cli.command {
        Command::Run(args) => run::main(&args),
        Command::Test(args) => test::main(&args),
        Command::Check(args) => check::main(&args),
        Command::Doctor(args) => doctor::main(&args),
    };
    finished.unwrap_or_else(Failure::report)
}
