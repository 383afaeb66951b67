//! Which hosts, and which of their addresses, a request may go to.

mod protected;
mod reserved;

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::{fmt, io};

use url::{Host, Url};

use self::protected::Protected;
use self::reserved::is_public;
use super::need::{Denial, Need, Passed};
use super::{Fault, Gate};
use crate::base::reactor;
use crate::policy::parts::HTTP_HOSTS;
use crate::policy::{GrantSet, HostPattern};

const OPERATION: &str = "http.request";
/// The look-ups that one engine or plugin may have under way. A look-up holds a thread and cannot
/// be interrupted, so a script that kept giving up on them could otherwise take every thread.
pub(super) const MAX_LOOKUPS: usize = 16;

fn exactly(host: Host, port: u16) -> HostPattern {
    HostPattern {
        host,
        wildcard: false,
        port: Some(port),
    }
}

fn is_granted(grants: &GrantSet, wanted: &HostPattern) -> bool {
    grants.is_unrestricted() || grants.hosts().any(|granted| granted.covers(wanted))
}

/// The address rule: a granted name may lead to a public address, or to one that is granted itself.
fn may_connect(grants: &GrantSet, address: SocketAddr) -> bool {
    let literal = match address.ip().to_canonical() {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    };
    is_public(address.ip()) || is_granted(grants, &exactly(literal, address.port()))
}

/// Where one hop goes. It is shown as `HOST:PORT`.
#[derive(Clone)]
pub(crate) struct Destination {
    pattern: HostPattern,
    port: u16,
}

/// A URL that may be requested, with the only addresses that the connection may go to.
pub(crate) struct Reachable {
    url: Url,
    destination: Destination,
    addresses: Vec<SocketAddr>,
}

impl Destination {
    pub fn of(url: &Url) -> Result<Self, Fault> {
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else {
            return Err(Fault::invalid("the URL names no host"));
        };
        let host = match host {
            Host::Domain(name) => Host::Domain(name.strip_suffix('.').unwrap_or(name).into()),
            address => address.to_owned(),
        };
        Ok(Self {
            pattern: exactly(host, port),
            port,
        })
    }

    pub fn fault(&self, text: impl Into<String>) -> Fault {
        Fault::io(self.to_string(), &io::Error::other(text.into()))
    }
}

impl Need<'_> for &Destination {
    type Permit = ();

    fn target(&self) -> Cow<'_, str> {
        self.to_string().into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        (!is_granted(gate.grants(), &self.pattern)).then(|| {
            let hosts: Vec<_> = gate.grants().hosts().map(HostPattern::to_string).collect();
            let hosts = hosts.iter().map(String::as_str);
            Denial::unlisted(HTTP_HOSTS, &self.to_string(), ("hosts", "hosts"), hosts)
        })
    }

    /// The name alone allows only its look-up. [`Gate::permit_request`] goes on from there.
    fn into_permit(self, _: &Gate, _: Passed) -> Result<(), Fault> {
        Ok(())
    }
}

/// Connecting to an address that a granted name leads to.
struct Address<'a>(&'a Destination, SocketAddr);

impl Need<'_> for Address<'_> {
    type Permit = SocketAddr;

    fn target(&self) -> Cow<'_, str> {
        self.1.to_string().into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        let Self(name, address) = self;
        (!may_connect(gate.grants(), *address)).then(|| {
            let reason = format!("`{name}` resolves to {address}, which is not a public address");
            Denial::lacking(HTTP_HOSTS, &reason, "the address itself")
        })
    }

    fn into_permit(self, _: &Gate, _: Passed) -> Result<SocketAddr, Fault> {
        Ok(self.1)
    }
}

impl Gate {
    /// Judges the URL's host, charges `fuel`, and then judges the addresses that it leads to.
    pub async fn permit_request(&self, url: &Url, fuel: u64) -> Result<Reachable, Fault> {
        let destination = Destination::of(url)?;
        // Before the name is looked up, since a look-up also carries data out.
        self.permit(OPERATION, &destination)?;
        self.charge(fuel)?;
        let addresses = match &destination.pattern.host {
            Host::Ipv4(address) => vec![(*address, destination.port).into()],
            Host::Ipv6(address) => vec![(*address, destination.port).into()],
            Host::Domain(name) => {
                let found = self.look_up(name.clone(), destination.port).await;
                let found = found.map_err(|cause| destination.fault(cause.to_string()))?;
                self.connectable(&destination, found)?
            }
        };
        if let Some(&own) = addresses.iter().find(|&&to| self.is_protected_address(to)) {
            self.permit(OPERATION, Protected(own))?;
        }
        Ok(Reachable {
            url: url.clone(),
            destination,
            addresses,
        })
    }

    async fn look_up(&self, name: String, port: u16) -> io::Result<Vec<SocketAddr>> {
        let turn = Arc::clone(&self.rules().lookups).acquire_owned().await;
        let found = reactor::off_executor(move || {
            let _until_done = turn;
            (name, port).to_socket_addrs().map(Iterator::collect)
        });
        found.await?
    }

    /// Those of `found` that pass the address rule. If none does, that is a refusal.
    fn connectable(
        &self,
        name: &Destination,
        found: Vec<SocketAddr>,
    ) -> Result<Vec<SocketAddr>, Fault> {
        let (passed, refused): (Vec<_>, Vec<_>) = found
            .into_iter()
            .partition(|&address| may_connect(self.grants(), address));
        if let ([], [address, ..]) = (&passed[..], &refused[..]) {
            self.permit(OPERATION, Address(name, *address))?;
        }
        Ok(passed)
    }
}

impl Reachable {
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    pub fn is_encrypted(&self) -> bool {
        self.url.scheme() == "https"
    }

    pub(super) fn is_covered_by(&self, pattern: &HostPattern) -> bool {
        pattern.covers(&self.destination.pattern)
    }

    /// Whether what is sent would cross the internet in the clear.
    pub(super) fn is_exposed(&self) -> bool {
        !self.is_encrypted() && self.addresses.iter().any(|address| is_public(address.ip()))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pattern.fmt(f)
    }
}

#[cfg(test)]
mod tests;
