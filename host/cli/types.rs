//! `airsl-wasm types`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::terminal::{Failure, Finished, say};

#[derive(clap::Args)]
pub struct Args {
    /// The directory to write airsstack.lua in; add it to LuaLS's workspace.library
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn main(args: &Args) -> Finished {
    let path = args.output.join("airsstack.lua");
    let failed = |cause: &dyn std::fmt::Display| {
        Failure::new(format!("cannot write `{}`: {cause}", path.display()))
    };
    if fs::read(&path).is_ok_and(|old| {
        !old.trim_ascii().is_empty() && !String::from_utf8_lossy(&old).contains("---@meta")
    }) {
        return Err(failed(
            &"a file of that name is there, and it is not an annotation file",
        ));
    }
    fs::create_dir_all(&args.output)
        .and_then(|()| fs::write(&path, airsl_wasm::LUA_ANNOTATIONS))
        .map_err(|cause| failed(&cause))?;
    say(format!("wrote {}", path.display()))?;
    Ok(ExitCode::SUCCESS)
}
