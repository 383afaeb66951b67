//! `airsl-wasm types`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::terminal::{Failure, Finished, say};

/// Each annotation file's name and text.
pub const FILES: [(&str, &str); 2] = [
    ("airsstack.lua", airsl_wasm::LUA_ANNOTATIONS),
    ("airsstack.test.lua", crate::test::ANNOTATIONS),
];

#[derive(clap::Args)]
pub struct Args {
    /// The directory to write airsstack.lua and airsstack.test.lua in; add it to LuaLS's workspace.library
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn main(args: &Args) -> Finished {
    let failed = |name: &str, cause: &dyn std::fmt::Display| {
        let path = args.output.join(name);
        Failure::new(format!("cannot write `{}`: {cause}", path.display()))
    };
    for (name, _) in FILES {
        if fs::read(args.output.join(name)).is_ok_and(|old| {
            !old.trim_ascii().is_empty() && !String::from_utf8_lossy(&old).contains("---@meta")
        }) {
            return Err(failed(
                name,
                &"a file of that name is there, and it is not an annotation file",
            ));
        }
    }
    for (name, text) in FILES {
        let path = args.output.join(name);
        fs::create_dir_all(&args.output)
            .and_then(|()| fs::write(&path, text))
            .map_err(|cause| failed(name, &cause))?;
        say(format!("wrote {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}
