//! The `airsl-wasm` command. It uses only the library's public API.

mod accounting;
#[cfg(feature = "agents")]
mod agent;
mod check;
mod completions;
mod component;
mod discover;
mod doctor;
#[cfg(feature = "events")]
mod events;
mod ext;
mod flags;
mod init;
mod kv_server;
#[cfg(feature = "mcp")]
mod mcp;
mod output_file;
mod outputs;
mod pack;
mod policy;
mod profile;
#[cfg(any(feature = "worker", feature = "mcp"))]
mod protocol_streams;
mod repl;
mod replay;
mod run;
mod run_arguments;
#[cfg(feature = "service")]
mod serve;
mod signals;
mod terminal;
mod test;
mod tool_servers;
mod types;
#[cfg(feature = "worker")]
mod worker;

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

// Only the chosen command's flags are built, which shortens start-up.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Start a script, an extension or a tenant, with its policy and a test
    Init(init::Args),
    /// Run a script
    Run(Box<run::Args>),
    /// Run the tests in *_test.lua and test_*.lua files
    Test(Box<test::Args>),
    /// Compile and lint Lua files without running them
    Check(check::Args),
    /// Show what a script would be given
    Doctor(Box<doctor::Args>),
    /// Try Lua interactively
    Repl(Box<repl::Args>),
    /// Run a recording again
    Replay(Box<replay::Args>),
    /// Write and review policy files
    Policy(Box<policy::Args>),
    /// Inspect and call extensions
    Ext(Box<ext::Args>),
    /// Serve tenants' scripts and plugins over HTTP
    #[cfg(feature = "service")]
    Serve(Box<serve::Args>),
    /// Let a model run Lua, as an MCP server on stdin and stdout
    #[cfg(feature = "mcp")]
    Mcp(Box<mcp::Args>),
    /// Publish events and run their handlers
    #[cfg(feature = "events")]
    Events(Box<events::Args>),
    /// Inspect and run Lua-configured agents
    #[cfg(feature = "agents")]
    Agent(Box<agent::Args>),
    /// Run engines for a program in another language, over stdin and stdout
    #[cfg(feature = "worker")]
    Worker(worker::Args),
    /// Turn a script into a WASI command component
    Pack(Box<pack::Args>),
    /// Write the portable component, for other wasm hosts
    Component(Box<component::Args>),
    /// Write LuaLS annotations for the Lua API
    Types(Box<types::Args>),
    /// Print shell completions, or write the manual pages
    Completions(Box<completions::Args>),
}

fn main() -> ExitCode {
    let cli = Cli::parse_from(run_arguments::regroup(std::env::args_os().collect()));
    match cli.command {
        // Its users have no flags to be advised of.
        #[cfg(feature = "worker")]
        Command::Worker(_) => {}
        #[cfg(feature = "service")]
        Command::Serve(_) => {}
        _ => airsl_wasm::name_flags(flags::BY_SETTING),
    }
    airsl_wasm::Runtime::on_compile(terminal::announce_compilation);
    let finished = match cli.command {
        Command::Init(args) => init::main(&args),
        Command::Run(args) => run::main(&args),
        Command::Test(args) => test::main(&args),
        Command::Check(args) => check::main(&args),
        Command::Doctor(args) => doctor::main(&args),
        Command::Repl(args) => repl::main(&args),
        Command::Replay(args) => replay::main(&args),
        Command::Policy(args) => policy::main(&args),
        Command::Ext(args) => ext::main(&args),
        #[cfg(feature = "service")]
        Command::Serve(args) => serve::main(*args),
        #[cfg(feature = "mcp")]
        Command::Mcp(args) => mcp::main(&args),
        #[cfg(feature = "events")]
        Command::Events(args) => events::main(&args),
        #[cfg(feature = "agents")]
        Command::Agent(args) => agent::main(&args),
        #[cfg(feature = "worker")]
        Command::Worker(args) => worker::main(&args),
        Command::Pack(args) => pack::main(&args),
        Command::Component(args) => component::main(&args),
        Command::Types(args) => types::main(&args),
        Command::Completions(args) => completions::main(&args),
    };
    signals::yield_to_an_ending_signal();
    tool_servers::ToolServers::close();
    finished.unwrap_or_else(Failure::report)
}
