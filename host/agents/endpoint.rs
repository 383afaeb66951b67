//! Reaching the servers that the operator names. A URL may hold a secret, so no message repeats one.

use reqwest::{Client, StatusCode};
use url::{Host, Url};

use super::{AgentError, Result};
use crate::plumbing::tls;

fn invalid(purpose: &str, cause: impl std::fmt::Display) -> AgentError {
    AgentError::Invalid(format!("cannot use the {purpose} URL: {cause}"))
}

pub(super) fn parse(purpose: &str, url: &str) -> Result<Url> {
    let url = Url::parse(url).map_err(|cause| invalid(purpose, cause))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err(invalid(purpose, "it must start with http:// or https://")),
    }
}

/// A client that follows no redirect.
pub(super) fn client(purpose: &str, url: &Url) -> Result<Client> {
    let mut client = tls::http_client(url.scheme() == "https")
        .map_err(|cause| invalid(purpose, cause))?
        .redirect(reqwest::redirect::Policy::none());
    if url.host().is_some_and(is_loopback) {
        client = client.no_proxy();
    }
    client
        .build()
        .map_err(|cause| invalid(purpose, with_causes(cause)))
}

fn is_loopback(host: Host<&str>) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

/// Whether the same request may fare better later.
pub(super) fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 429)
}

pub(super) fn with_causes(error: reqwest::Error) -> String {
    let error: &dyn std::error::Error = &error.without_url();
    let chain = std::iter::successors(Some(error), |error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}
