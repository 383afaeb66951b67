//! Outgoing HTTP. Redirects are followed here, so that each hop passes the gate.

mod client;
mod outgoing;

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{HeaderMap, LOCATION};

use self::outgoing::Outgoing;
use crate::sandbox::gate::network::Destination;
use crate::sandbox::gate::secrets::Secrets;
use crate::sandbox::wit::http::{self, Request, Response};
use crate::sandbox::{BYTE, Fault, Gate, Host, NAME_BYTE, SPAWN, per};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
/// Looking up a name, connecting and shaking hands.
const HOP: u64 = SPAWN;

async fn send(gate: &Gate, request: Request) -> Result<Response, Fault> {
    let within = request
        .timeout_ms
        .map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    let outgoing = Outgoing::new(request)?;
    let target = Destination::of(&outgoing.url)?;
    let exchange = follow(gate, outgoing);
    gate.wait(async { tokio::time::timeout(within, exchange).await })
        .await?
        .unwrap_or_else(|_| {
            let within = humantime::format_duration(within);
            Err(target.fault(format!("timed out after {within}")))
        })
}

async fn follow(gate: &Gate, mut outgoing: Outgoing) -> Result<Response, Fault> {
    let secrets = Secrets::read(gate);
    let mut redirects = 0;
    loop {
        let fuel = HOP + per(BYTE, outgoing.body_length());
        let reachable = gate.permit_request(&outgoing.url, fuel).await?;
        let target = reachable.destination();
        let mut request = outgoing.to_request(&reachable);
        secrets.attach(&mut request, &reachable)?;
        let broken =
            |cause: reqwest::Error| target.fault(secrets.hide_text(&client::reason(&cause)));
        let client = client::pinned_to(&reachable)
            .await
            .map_err(|cause| target.fault(cause))?;
        let mut response = client.execute(request).await.map_err(broken)?;

        let status = response.status().as_u16();
        let location = response.headers().get(LOCATION);
        if let Some(location) = location.filter(|_| matches!(status, 301..=303 | 307 | 308)) {
            redirects += 1;
            if redirects > MAX_REDIRECTS {
                return Err(target.fault(format!("more than {MAX_REDIRECTS} redirects")));
            }
            let location = String::from_utf8_lossy(location.as_bytes());
            // The next host's name would reach the audit, and the name servers.
            if secrets.hide_text(&location) != location {
                return Err(target.fault("the redirect's address holds a secret"));
            }
            outgoing
                .redirect(status, &location)
                .map_err(|cause| target.fault(cause))?;
            continue;
        }

        let headers = joined(gate, response.headers(), &secrets)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            gate.charge(per(BYTE, chunk.len()).saturating_mul(1 + secrets.passes()))?;
            if body.len() + chunk.len() > gate.buffer_limit() {
                let limit = gate.buffer_limit();
                return Err(target.fault(format!(
                    "the response is larger than the memory limit of {limit} bytes"
                )));
            }
            body.extend_from_slice(&chunk);
            // A small compressed body can keep this loop busy without ever waiting.
            gate.take_turns().await;
        }
        return Ok(Response {
            status,
            headers,
            body: secrets.hide(body),
        });
    }
}

/// Each name once, in order, with its values joined by commas.
fn joined(
    gate: &Gate,
    headers: &HeaderMap,
    secrets: &Secrets,
) -> Result<Vec<(String, Vec<u8>)>, Fault> {
    let mut joined = BTreeMap::<String, Vec<&[u8]>>::new();
    for (name, value) in headers {
        gate.charge(per(NAME_BYTE, name.as_str().len() + value.len()))?;
        joined
            .entry(secrets.hide_text(name.as_str()))
            .or_default()
            .push(value.as_bytes());
    }
    let join = |(name, values): (String, Vec<&[u8]>)| (name, secrets.hide(values.join(&b", "[..])));
    Ok(joined.into_iter().map(join).collect())
}

impl http::Host for Host {
    async fn send(&mut self, request: Request) -> Result<Response, Fault> {
        let gate = &self.gate;
        let body = request.body.as_ref().map_or(0, Vec::len);
        let call = gate.call("http.send", &(&request,)).shown_as(&request.url);
        let call = call.costing(per(NAME_BYTE, outgoing::head_length(&request)) + per(BYTE, body));
        // Boxed, because the client's future is large.
        call.serve(Box::pin(send(gate, request))).await
    }
}
