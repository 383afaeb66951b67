//! Clients that can connect only to addresses that have been checked, or to the operator's proxy.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::SocketAddr;
use std::sync::Mutex;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Proxy, redirect};

use crate::base::{lock, reactor, tls};
use crate::sandbox::gate::network::Reachable;
use crate::sandbox::transport::Transport;

const MAX_CLIENTS: usize = 64;
const MAX_IDLE_CONNECTIONS: usize = 4;

/// Answers for every name, so that no second lookup can give another address.
struct Pinned(Vec<SocketAddr>);

impl Resolve for Pinned {
    fn resolve(&self, _: Name) -> Resolving {
        let addresses: Addrs = Box::new(self.0.clone().into_iter());
        Box::pin(async { Ok(addresses) })
    }
}

/// All that sets one client apart from another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Recipe {
    transport: Transport,
    encrypted: bool,
    /// Empty behind a proxy.
    addresses: Vec<SocketAddr>,
}

/// Kept by address, so a connection is reused only by a request that could have opened it.
pub(super) async fn for_target(
    target: &Reachable,
    transport: &Transport,
) -> Result<Client, String> {
    static CLIENTS: Mutex<BTreeMap<Recipe, Client>> = Mutex::new(BTreeMap::new());
    let recipe = Recipe {
        transport: transport.clone(),
        encrypted: target.is_encrypted(),
        addresses: match transport.proxy {
            Some(_) => Vec::new(),
            None => target.addresses().into(),
        },
    };
    let mut key = recipe.clone();
    key.addresses.sort();
    if let Some(client) = lock(&CLIENTS).get(&key) {
        return Ok(client.clone());
    }
    // Reading the system's certificates takes milliseconds.
    let client = reactor::off_executor(move || build(recipe))
        .await
        .map_err(|cause| cause.to_string())??;
    let mut clients = lock(&CLIENTS);
    if clients.len() >= MAX_CLIENTS {
        clients.clear();
    }
    // Requests that began together then share one pool of connections.
    Ok(clients.entry(key).or_insert(client).clone())
}

fn build(recipe: Recipe) -> Result<Client, String> {
    let proxy = recipe.transport.proxy_url()?;
    let uses_tls = recipe.encrypted || proxy.as_ref().is_some_and(|url| url.scheme() == "https");
    let authorities = uses_tls.then(|| recipe.transport.read_authorities());
    let builder = tls::http_client_trusting(authorities.transpose()?)
        .map_err(|cause| cause.to_string())?
        .user_agent(concat!("airsl-wasm/", env!("CARGO_PKG_VERSION")))
        .no_gzip()
        .no_proxy()
        .redirect(redirect::Policy::none())
        .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS);
    let built = match proxy {
        Some(url) => Proxy::all(url).and_then(|proxy| builder.proxy(proxy).build()),
        None => builder.dns_resolver(Pinned(recipe.addresses)).build(),
    };
    built.map_err(|cause| reason(&cause))
}

/// The innermost cause. The outer ones say only that a request failed, and quote its URL.
pub(super) fn reason(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes
        .last()
        .map_or("the request failed".into(), ToString::to_string)
}
