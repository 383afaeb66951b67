//! Outgoing HTTP. Redirects are followed here, so that each hop passes the gate.

mod body;
mod client;
mod outgoing;

use std::time::Duration;

use futures::future::try_join_all;
use reqwest::header::{
    ACCEPT_ENCODING, HeaderMap, HeaderValue, LOCATION, PROXY_AUTHORIZATION, RANGE,
};
use tokio::sync::Semaphore;

use self::body::{Body, Room};
use self::outgoing::Outgoing;
use super::files::Replacement;
use crate::sandbox::gate::network::Reachable;
use crate::sandbox::gate::secrets::Secrets;
use crate::sandbox::wit::http::{self, Exchange, Request, Response};
use crate::sandbox::wit::types::Failure;
use crate::sandbox::{BYTE, CALL, Fault, Gate, HTTP_HOP, Host, NAME_BYTE, per};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
const MAX_EXCHANGES: usize = 64;
const MAX_UNDER_WAY: usize = 8;

async fn send_all(
    gate: &Gate,
    exchanges: Vec<Exchange>,
) -> Result<Vec<Result<Response, Failure>>, Fault> {
    if exchanges.len() > MAX_EXCHANGES {
        return Err(Fault::invalid(format!(
            "at most {MAX_EXCHANGES} requests can be given at once"
        )));
    }
    let (room, turns) = (&Room::new(gate), &Semaphore::new(MAX_UNDER_WAY));
    let all = try_join_all(exchanges.into_iter().map(|exchange| async move {
        let _turn = turns.acquire().await;
        match send(gate, exchange, room).await {
            Ok(response) => Ok(Ok(response)),
            Err(Fault::Failed(failure)) => Ok(Err(failure)),
            Err(stop) => Err(stop),
        }
    }));
    gate.wait(all).await?
}

async fn send(gate: &Gate, exchange: Exchange, room: &Room) -> Result<Response, Fault> {
    let within = (exchange.request.timeout_ms).map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    let outgoing = Outgoing::new(exchange.request)?;
    let first = outgoing.destination()?;
    // Before the request, which may change something that cannot be undone.
    let file = match &exchange.save_to {
        Some(_) if !outgoing.asks_for_whole_body() => {
            return Err(Fault::invalid(
                "`save` replaces the whole file, so it cannot be used with HEAD or a Range header",
            ));
        }
        Some(path) => Some(Replacement::begin(gate, path, 0).await?),
        None => None,
    };
    let whole = async {
        let secrets = Secrets::read(gate)?;
        let (mut response, last) =
            follow(gate, outgoing, exchange.follow_redirects, &secrets).await?;
        let (status, is_gzip) = (response.status(), body::take_gzip_headers(&mut response));
        let headers = listed(gate, response.headers(), &secrets)?;
        // Neither a page that explains an error, nor nothing, nor a part may take the file's place.
        let file = file.filter(|_| matches!(status.as_u16(), 200..=203));
        let body = Body::new(gate, last.destination(), &secrets, room, file);
        let (body, saved) = body.read(response, is_gzip).await?;
        Ok(Response {
            status: status.as_u16(),
            headers,
            body,
            saved,
        })
    };
    let timed = tokio::time::timeout(within, whole).await;
    timed.unwrap_or_else(|_| {
        let within = humantime::format_duration(within);
        Err(first.fault(format!("timed out after {within}")))
    })
}

/// The first response that is not a redirect to follow, and where it came from.
async fn follow(
    gate: &Gate,
    mut outgoing: Outgoing,
    follows_redirects: bool,
    secrets: &Secrets<'_>,
) -> Result<(reqwest::Response, Reachable), Fault> {
    let mut redirects = 0;
    loop {
        let fuel = HTTP_HOP + per(BYTE, outgoing.body_length());
        let reachable = gate.permit_request(outgoing.destination()?, fuel).await?;
        let response = hop(gate, &outgoing, &reachable, secrets).await?;
        let (target, status) = (reachable.destination(), response.status().as_u16());
        let is_followed = follows_redirects && matches!(status, 301..=303 | 307 | 308);
        let Some(location) = response.headers().get(LOCATION).filter(|_| is_followed) else {
            return Ok((response, reachable));
        };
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
    }
}

async fn hop(
    gate: &Gate,
    outgoing: &Outgoing,
    reachable: &Reachable,
    secrets: &Secrets<'_>,
) -> Result<reqwest::Response, Fault> {
    let target = reachable.destination();
    let mut request = outgoing.to_request(reachable);
    secrets.attach(&mut request, reachable)?;
    let (headers, transport) = (request.headers_mut(), gate.blueprint.runtime.transport());
    if transport.proxy.is_some() {
        // It would take the place of the operator's.
        headers.remove(PROXY_AUTHORIZATION);
    }
    // A range counts the bytes of the compressed form, and a part of that cannot be undone.
    let coding = match headers.contains_key(RANGE) {
        true => "identity",
        false => "gzip",
    };
    headers
        .entry(ACCEPT_ENCODING)
        .or_insert(HeaderValue::from_static(coding));
    let client = client::for_target(reachable, transport).await;
    let sent = client
        .map_err(|cause| target.fault(cause))?
        .execute(request);
    sent.await
        .map_err(|cause| target.fault(secrets.hide_text(&client::reason(&cause))))
}

fn listed(
    gate: &Gate,
    headers: &HeaderMap,
    secrets: &Secrets,
) -> Result<Vec<(String, Vec<u8>)>, Fault> {
    let mut listed = Vec::new();
    for (name, value) in headers {
        gate.charge(per(NAME_BYTE, name.as_str().len() + value.len()))?;
        let value = secrets.hide_front(&mut value.as_bytes().into(), true);
        listed.push((secrets.hide_text(name.as_str()), value));
    }
    listed.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(listed)
}

/// What it costs to take a request in.
fn intake(request: &Request) -> u64 {
    let body = request.body.as_ref().map_or(0, Vec::len);
    per(NAME_BYTE, outgoing::head_length(request)) + per(BYTE, body)
}

// The futures are boxed, because the client's is large.
impl http::Host for Host {
    async fn send(&mut self, request: Request) -> Result<Response, Fault> {
        let gate = &self.gate;
        let call = gate.call("http.send", &(&request,)).shown_as(&request.url);
        let call = call.costing(intake(&request));
        let exchange = Exchange {
            request,
            follow_redirects: true,
            save_to: None,
        };
        let sent = async { gate.wait(send(gate, exchange, &Room::new(gate))).await? };
        call.serve(Box::pin(sent)).await
    }

    async fn send_all(
        &mut self,
        exchanges: Vec<Exchange>,
    ) -> Result<Vec<Result<Response, Failure>>, Fault> {
        let gate = &self.gate;
        let paths = Vec::from_iter(exchanges.iter().filter_map(|one| one.save_to.as_deref()));
        let fuel = exchanges.iter().map(|one| CALL + intake(&one.request));
        let call = gate.call("http.send_all", &(&exchanges,)).naming(&paths);
        let call = call.shown_as(exchanges.first().map_or("", |one| &one.request.url));
        let call = call.costing(fuel.sum());
        call.serve(Box::pin(send_all(gate, exchanges))).await
    }
}
