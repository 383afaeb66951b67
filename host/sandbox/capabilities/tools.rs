//! Calls to the embedder's toolbox.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures::FutureExt;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::base::value;
use crate::sandbox::gate::tools::{Listing, Tool};
use crate::sandbox::wit::tools;
use crate::sandbox::wit::types::{Failure, IoFailure};
use crate::sandbox::{BYTE, Fault, Gate, Host, HostResult, NAME_BYTE, VALUE_BYTE, per};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// A message to another process, and its answer.
const ROUND_TRIP: u64 = 1_000_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of options")]
struct Options {
    /// In seconds.
    timeout: Option<f64>,
    raw: bool,
}

type Arguments = (Option<Map<String, Value>>, Option<Options>);

impl tools::Host for Host {
    async fn call(
        &mut self,
        server: String,
        tool: String,
        args: Vec<u8>,
    ) -> Result<Vec<u8>, Fault> {
        let gate = &self.gate;
        let name = format!("{server}.{tool}");
        let call = gate.call("tools.call", &(&server, &tool, &args));
        let call = call.naming(&[&name]).costing(per(VALUE_BYTE, args.len()));
        call.serve(async {
            let (server, tool) = (&*server, &*tool);
            let granted = gate.permit("tools.call", Tool { server, tool })?;
            let memory_limit = gate.blueprint.policy.limits().memory();
            let (arguments, options): Arguments =
                value::decode_arguments(&args, memory_limit).map_err(Fault::invalid)?;
            let Options { timeout, raw } = options.unwrap_or_default();
            let answer = granted.call(arguments.unwrap_or_default(), raw);
            let answer = exchange(gate, &name, seconds(timeout)?, answer).await?;
            let answer =
                value::encode(&answer).map_err(|cause| Fault::invalid(cause.to_string()))?;
            gate.charge(per(VALUE_BYTE, answer.len()))?;
            if answer.len() > gate.buffer_limit() {
                return Err(failed(
                    &name,
                    "the answer is larger than the memory limit".into(),
                ));
            }
            Ok(answer)
        })
        .await
    }

    async fn names(&mut self, server: Option<String>) -> Result<Vec<String>, Fault> {
        let (gate, name) = (&self.gate, server.as_deref().unwrap_or_default());
        let call = gate.call("tools.names", &(&server,)).naming(&[name]);
        call.serve(async {
            let granted = gate.permit("tools.list", Listing(server.as_deref()))?;
            let names = exchange(gate, name, DEFAULT_TIMEOUT, granted.names()).await?;
            gate.charge(per(NAME_BYTE, names.iter().map(String::len).sum()))?;
            Ok(names)
        })
        .await
    }
}

fn seconds(timeout: Option<f64>) -> Result<Duration, Fault> {
    match timeout {
        None => Ok(DEFAULT_TIMEOUT),
        Some(seconds) if seconds > 0.0 => {
            Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        Some(_) => Err(Fault::invalid("`timeout` must be more than 0 seconds")),
    }
}

/// It gives up a little before the run's own deadline, so that the script can catch a slow server.
async fn exchange<T>(
    gate: &Gate,
    name: &str,
    timeout: Duration,
    answer: impl Future<Output = HostResult<T>>,
) -> Result<T, Fault> {
    gate.charge(ROUND_TRIP)?;
    let deadline = gate.meter().deadline;
    let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let within = left.map_or(timeout, |left| timeout.min(left - left / 10));
    let answer = AssertUnwindSafe(answer).catch_unwind();
    let reason = match gate
        .wait(async { tokio::time::timeout(within, answer).await })
        .await?
    {
        Ok(Ok(Ok(answer))) => return Ok(answer),
        Ok(Ok(Err(cause))) => cause.to_string(),
        Ok(Err(_)) => "the toolbox panicked".into(),
        Err(_) => format!("timed out after {:.1}s", within.as_secs_f64()),
    };
    gate.charge(per(BYTE, reason.len()))?;
    match reason.len() > gate.buffer_limit() {
        true => Err(Fault::TOO_LARGE),
        false => Err(failed(name, reason)),
    }
}

fn failed(name: &str, text: String) -> Fault {
    Fault::Failed(Failure::Io(IoFailure {
        target: name.into(),
        code: 0,
        text,
    }))
}
