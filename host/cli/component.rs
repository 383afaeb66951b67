//! `airsl-wasm component`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use airsl_wasm::portable;

use crate::outputs::refuse_inputs;
use crate::terminal::{Failure, Finished};

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Args {
    /// Where to write the component
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A directory to write its WIT package into
    #[arg(long, value_name = "DIR")]
    wit: Option<PathBuf>,
}

pub fn main(args: &Args) -> Finished {
    if let Some(directory) = &args.wit {
        fs::create_dir_all(directory).map_err(|cause| unwritable(directory, &cause))?;
        for (name, text) in portable::WIT {
            write(&directory.join(name), text.as_bytes())?;
        }
    }
    if let Some(path) = &args.output {
        refuse_inputs(path, &[])?;
        write(path, portable::COMPONENT)?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    fs::write(path, bytes).map_err(|cause| unwritable(path, &cause))
}

fn unwritable(path: &Path, cause: &std::io::Error) -> Failure {
    Failure::new(format!("cannot write `{}`: {cause}", path.display()))
}
