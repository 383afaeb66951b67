//! `airsl-wasm check`.

mod lint;

use std::path::{Path, PathBuf};

use airsl_wasm::{Policy, Script};

use crate::terminal::{Failure, Finished, say, say_details};
use crate::{discover, flags};

/// A file that is too big for one policy may be meant for another.
const COMPILER_MEMORY: u64 = 1 << 30;

#[derive(clap::Args)]
#[command(mut_args(only_for_lint))]
pub struct Args {
    /// A file, or a directory to search for *.lua; with --lint there may be several
    #[arg(default_value = ".", value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also find unknown names, missing modules, and what the policy would refuse
    #[arg(long)]
    lint: bool,
    #[command(flatten)]
    linting: Box<lint::Flags>,
}

/// Plain `check` would take no notice of the other flags.
fn only_for_lint(flag: clap::Arg) -> clap::Arg {
    match flag.get_id().as_str() {
        "paths" | "lint" => flag,
        _ => flag.requires("lint"),
    }
}

pub fn main(args: &Args) -> Finished {
    match &args.paths[..] {
        paths if args.lint => lint::main(paths, &args.linting),
        [path] => compile(&lua_files(path)?),
        _ => Err(Failure::usage("without --lint, `check` takes one path")),
    }
}

fn lua_files(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    let files = discover::files(path, |name| name.ends_with(".lua"))?;
    if files.is_empty() {
        return Err(Failure::new(format!(
            "no Lua files found under `{}`",
            path.display()
        )));
    }
    Ok(files)
}

fn compile(files: &[PathBuf]) -> Finished {
    let policy = Policy::confined();
    let limits = policy.limits().with_memory(Some(COMPILER_MEMORY));
    let engine = flags::engine(policy.with_limits(limits))?.build()?;
    let mut failures = Vec::new();
    for file in files {
        if let Err(error) = Script::from_file(file).and_then(|script| engine.check(&script).result)
        {
            failures.push((file.display().to_string(), error.to_string()));
        }
    }
    say(format!(
        "{} file(s) compiled, {} failed",
        files.len(),
        failures.len()
    ))?;
    say_details(&failures)?;
    Ok(u8::from(!failures.is_empty()).into())
}
