//! `airsl-wasm completions`.

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::terminal::{Failure, Finished};

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete for
    shell: Shell,
}

pub fn main(args: &Args) -> Finished {
    // Into memory first, because the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut crate::Cli::command(),
        "airsl-wasm",
        &mut script,
    );
    // For bash, clap_complete 4.6 spells the hyphen in our name two ways, and then matches nothing.
    let script = String::from_utf8(script)?.replace("airsl__subcmd__wasm", "airsl__wasm");
    std::io::stdout()
        .write_all(script.as_bytes())
        .map_err(|cause| Failure::new(format!("cannot write to stdout: {cause}")))?;
    Ok(ExitCode::SUCCESS)
}
