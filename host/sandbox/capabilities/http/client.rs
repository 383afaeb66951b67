//! Clients that can connect only to addresses that have been checked.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::SocketAddr;
use std::sync::Mutex;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, redirect};

use crate::base::{lock, reactor, tls};
use crate::sandbox::gate::network::Reachable;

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

/// Kept by address, so a connection is reused only by a request that could have opened it.
pub(super) async fn pinned_to(target: &Reachable) -> Result<Client, String> {
    static CLIENTS: Mutex<BTreeMap<(bool, Vec<SocketAddr>), Client>> = Mutex::new(BTreeMap::new());
    let (encrypted, addresses) = (target.is_encrypted(), target.addresses().to_vec());
    let mut key = (encrypted, addresses.clone());
    key.1.sort();
    if let Some(client) = lock(&CLIENTS).get(&key) {
        return Ok(client.clone());
    }
    // Reading the system's certificates takes milliseconds.
    let client = reactor::off_executor(move || build(encrypted, addresses))
        .await
        .map_err(|cause| cause.to_string())??;
    let mut clients = lock(&CLIENTS);
    if clients.len() >= MAX_CLIENTS {
        clients.clear();
    }
    clients.insert(key, client.clone());
    Ok(client)
}

fn build(encrypted: bool, addresses: Vec<SocketAddr>) -> Result<Client, String> {
    tls::http_client(encrypted)
        .map_err(|cause| cause.to_string())?
        .user_agent(concat!("airsl-wasm/", env!("CARGO_PKG_VERSION")))
        .no_proxy()
        .redirect(redirect::Policy::none())
        .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
        .dns_resolver(Pinned(addresses))
        .build()
        .map_err(|cause| reason(&cause))
}

/// The innermost cause. The outer ones say only that a request failed, and quote its URL.
pub(super) fn reason(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes
        .last()
        .map_or("the request failed".into(), ToString::to_string)
}
