//! `airsl-wasm check`.

use std::path::PathBuf;

use airsl_wasm::{Policy, Script};

use crate::terminal::{Failure, Finished, say, say_details};
use crate::{discover, flags};

#[derive(clap::Args)]
pub struct Args {
    /// A file, or a directory to search for *.lua
    #[arg(default_value = ".")]
    path: PathBuf,
}

pub fn main(args: &Args) -> Finished {
    let files = discover::files(&args.path, |name| name.ends_with(".lua"))?;
    if files.is_empty() {
        return Err(Failure::new(format!(
            "no Lua files found under `{}`",
            args.path.display()
        )));
    }
    // A file that is too big for one policy may be meant for another.
    let policy = Policy::confined();
    let limits = policy.limits().with_memory(Some(1 << 30));
    let engine = flags::engine(policy.with_limits(limits))?.build()?;
    let mut failures = Vec::new();
    for file in &files {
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
