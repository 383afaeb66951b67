//! `airsl-wasm completions`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::terminal::{Failure, Finished};

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete for
    #[arg(required_unless_present = "manual")]
    shell: Option<Shell>,
    /// Write the manual pages, airsl-wasm.1 and one for each command, into DIR instead
    #[arg(long, value_name = "DIR", conflicts_with = "shell")]
    manual: Option<PathBuf>,
}

pub fn main(args: &Args) -> Finished {
    match (args.shell, &args.manual) {
        (Some(shell), _) => print_completions(shell),
        (None, Some(directory)) => write_manual(directory),
        (None, None) => unreachable!("clap requires a shell or --manual"),
    }
}

fn write_manual(directory: &Path) -> Finished {
    let mut command = crate::Cli::command().disable_help_subcommand(true);
    // This also builds the flags that `defer` has put off.
    command.build();
    fs::create_dir_all(directory)
        .and_then(|()| write_pages(&command, directory))
        .map_err(|cause| {
            Failure::new(format!(
                "cannot write in `{}`: {cause}",
                directory.display()
            ))
        })?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages(command: &clap::Command, directory: &Path) -> io::Result<()> {
    let page = Man::new(command.clone()).source(format!("airsl-wasm {}", airsl_wasm::VERSION));
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    // Not every formatter takes UTF-8.
    let spell = |character: char| match character.is_ascii() {
        true => character.to_string(),
        false => format!("\\[u{:04X}]", u32::from(character)),
    };
    let roff: String = String::from_utf8_lossy(&roff).chars().map(spell).collect();
    fs::write(directory.join(page.get_filename()), roff)?;
    let mut shown = command.get_subcommands().filter(|sub| !sub.is_hide_set());
    shown.try_for_each(|sub| write_pages(sub, directory))
}

fn print_completions(shell: Shell) -> Finished {
    // Into memory first, because the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "airsl-wasm", &mut script);
    // For bash, clap_complete 4.6 spells the hyphen in our name two ways, and then matches nothing.
    let script = String::from_utf8(script)?.replace("airsl__subcmd__wasm", "airsl__wasm");
    io::stdout()
        .write_all(script.as_bytes())
        .map_err(|cause| Failure::new(format!("cannot write to stdout: {cause}")))?;
    Ok(ExitCode::SUCCESS)
}
