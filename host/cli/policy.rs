//! `airsl-wasm policy`.

use crate::terminal::{Failure, Finished};

#[derive(clap::Args)]
pub struct Args {}

pub fn main(_: &Args) -> Finished {
    Err(Failure::usage("this command is not built yet"))
}
