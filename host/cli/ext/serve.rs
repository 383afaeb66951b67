//! `airsl-wasm ext serve`: one JSON line in, one JSON line out.

use std::fmt::Write as _;
use std::io::{self, BufRead, Read, Write};
use std::process::ExitCode;

use airsl_wasm::{Extension, FuelAccount, Outcome, Streams, Usage, printable, units};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{HostFlags, MAX_PAYLOAD_BYTES, no_payload, parse};
use crate::terminal::{Finished, write_line};

#[derive(clap::Args)]
pub(super) struct Serve {
    /// Start every call from the state just after loading
    #[arg(long)]
    isolated: bool,
    /// Take the fuel of the load and of every call out of an account that starts with N
    #[arg(long, value_name = "N", value_parser = balance)]
    fuel_account: Option<u64>,
    #[command(flatten)]
    host: HostFlags,
}

fn balance(text: &str) -> Result<u64, &'static str> {
    units::parse_count(text)
        .ok()
        .flatten()
        .ok_or("expected a whole number such as 1_000_000_000")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    event: String,
    #[serde(default = "no_payload")]
    payload: Value,
    refill: Option<u64>,
}

#[derive(Serialize)]
struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Value>,
    #[serde(flatten)]
    reply: Reply,
    usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    balance: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    Result(Value),
    Error(String),
}

pub(super) fn main(args: &Serve) -> Finished {
    // Captured, so that a script can neither read the requests nor forge an answer.
    let host = args.host.running_host(args.isolated, Streams::Captured)?;
    let account = args.fuel_account.map(FuelAccount::new);
    let host = account
        .iter()
        .cloned()
        .fold(host, |host, account| host.account(account));
    let load = host.load(&args.host.directory);
    log(&load.stdout, &load.stderr);
    let extension = load.result?;
    let mut stdin = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if (&mut stdin)
            .take(MAX_PAYLOAD_BYTES + 1)
            .read_until(b'\n', &mut line)?
            == 0
        {
            return Ok(ExitCode::SUCCESS);
        }
        if line.len() as u64 > MAX_PAYLOAD_BYTES && !line.ends_with(b"\n") {
            stdin.skip_until(b'\n')?;
        }
        let Some(mut request) = parse(&line).transpose() else {
            continue;
        };
        let id = request
            .as_mut()
            .ok()
            .and_then(|request| request.as_object_mut()?.remove("id"));
        let (reply, usage) = request
            .and_then(|request| call(&extension, account.as_ref(), request))
            .unwrap_or_else(|reason| {
                let usage = Usage::none(Outcome::Error, extension.granted().limits());
                (Reply::Error(format!("the request {reason}")), usage)
            });
        let balance = account.as_ref().map(FuelAccount::balance);
        write_line(&on_one_line(&serde_json::to_string(&Answer {
            id,
            reply,
            usage,
            balance,
        })?))?;
    }
}

fn call(
    extension: &Extension,
    account: Option<&FuelAccount>,
    request: Value,
) -> Result<(Reply, Usage), String> {
    if !request.is_object() {
        return Err(r#"is not an object such as {"event":"name","payload":{}}"#.into());
    }
    let request: Request =
        serde_json::from_value(request).map_err(|cause| format!("is not valid: {cause}"))?;
    if let Some(fuel) = request.refill {
        account
            .ok_or("has a `refill`, which needs --fuel-account")?
            .refill(fuel);
    }
    let run = extension.call(&request.event, &request.payload);
    log(&run.stdout, &run.stderr);
    Ok((
        run.result
            .map_or_else(|error| Reply::Error(error.to_string()), Reply::Result),
        run.usage,
    ))
}

/// A script's own output goes to stderr.
fn log(stdout: &[u8], stderr: &[u8]) {
    for output in [stdout, stderr] {
        // A closed log is no reason to stop answering.
        let _ = io::stderr().write_all(printable(&String::from_utf8_lossy(output)).as_bytes());
    }
}

/// Escapes the characters that JSON allows in a string but some languages take for a line break.
fn on_one_line(json: &str) -> String {
    let mut line = String::with_capacity(json.len());
    for character in json.chars() {
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            let _ = write!(line, "\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    line
}
