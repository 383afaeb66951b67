//! `airsl-wasm worker`.

use std::io;
use std::process::ExitCode;

use airsl_wasm::units;
use airsl_wasm::worker::{PROTOCOL, Worker};

use crate::protocol_streams::take_streams;
use crate::signals;
use crate::terminal::{Failure, Finished};

#[derive(clap::Args)]
pub struct Args {
    /// The version of the protocol that the client speaks
    #[arg(long, value_name = "N", default_value_t = 1)]
    protocol: u32,
    /// Refuse a frame that is larger than this
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = size)]
    max_frame: u64,
}

fn size(text: &str) -> airsl_wasm::Result<u64> {
    Ok(units::parse_size(text)?.unwrap_or(u64::MAX))
}

pub fn main(args: &Args) -> Finished {
    if args.protocol != PROTOCOL {
        return Err(Failure::usage(format!(
            "protocol {} is unknown; this program speaks protocol {PROTOCOL}",
            args.protocol
        )));
    }
    if rustix::termios::isatty(io::stdout()) {
        return Err(Failure::usage(
            "the worker speaks a binary protocol to the program that starts it, not to a terminal",
        ));
    }
    let (input, output) = take_streams()?;
    let served = Worker::new()
        .max_frame_bytes(args.max_frame)
        .stop_on(&signals::cancel_on_signal()?)
        .serve(input, output);
    // A call that would not stop in time may have left some.
    airsl_wasm::kill_children();
    served?;
    Ok(ExitCode::SUCCESS)
}
