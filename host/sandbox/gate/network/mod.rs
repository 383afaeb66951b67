//! Which hosts, and which of their addresses, a request may go to.

mod protected;
mod reserved;

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::{fmt, io};

use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderName};
use url::{Host, Url};

use self::protected::Protected;
use self::reserved::is_public;
use super::need::{Denial, Need, Passed};
use super::{Fault, Gate};
use crate::base::reactor;
use crate::policy::parts::HTTP_HOSTS;
use crate::policy::{GrantSet, HostPattern, may_climb};

const OPERATION: &str = "http.request";
/// The look-ups that one engine or plugin may have under way. A look-up holds a thread and cannot
/// be interrupted, so a script that kept giving up on them could otherwise take every thread.
pub(super) const MAX_LOOKUPS: usize = 16;
/// With one of these, many servers act on another method or path than the request's own.
const OVERRIDES: [&str; 5] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

fn is_granted(grants: &GrantSet, wanted: &HostPattern) -> bool {
    grants.is_unrestricted() || grants.hosts().any(|granted| granted.covers(wanted))
}

/// Whether only some methods or paths of the destination's host are granted.
fn is_narrowed(grants: &GrantSet, to: &Destination) -> bool {
    !is_granted(grants, &to.origin) && grants.hosts().any(|part| part.covers_origin(&to.origin))
}

/// The address rule: a granted name may lead to a public address, or to one that is granted itself.
fn may_connect(grants: &GrantSet, request: &HostPattern, address: IpAddr) -> bool {
    is_public(address) || is_granted(grants, &request.at_address(address))
}

/// Where one hop goes. It is shown as `HOST:PORT`.
pub(crate) struct Destination {
    url: Url,
    /// Every request to its host and port.
    origin: HostPattern,
    /// This request alone or, if there is a `doubt`, the same as `origin`.
    request: HostPattern,
    /// Why a server may take it for a request with another method or path.
    doubt: Option<String>,
    port: u16,
}

/// A URL that may be requested, with the only addresses that the connection may go to.
pub(crate) struct Reachable {
    destination: Destination,
    /// Empty for a name that only the proxy can look up.
    addresses: Vec<SocketAddr>,
    has_proxy: bool,
}

impl Destination {
    pub fn of(method: &Method, url: &Url, headers: &HeaderMap) -> Result<Self, Fault> {
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else {
            return Err(Fault::invalid("the URL names no host"));
        };
        let host = match host {
            Host::Domain(name) => Host::Domain(name.strip_suffix('.').unwrap_or(name).into()),
            address => address.to_owned(),
        };
        let origin = HostPattern::exactly(host, port);
        // Some servers read `_` in a header's name as `-`.
        let overrides = |name: &&HeaderName| OVERRIDES.contains(&&*name.as_str().replace('_', "-"));
        let doubt = match headers.keys().find(overrides) {
            Some(name) => Some(format!("the header {name}")),
            None => may_climb(url.path()).then(|| "a path that may hide a ..".into()),
        };
        let request = match doubt {
            Some(_) => origin.clone(),
            None => origin.clone().for_request(method.as_str(), url.path()),
        };
        Ok(Self {
            url: url.clone(),
            origin,
            request,
            doubt,
            port,
        })
    }

    pub fn fault(&self, text: impl Into<String>) -> Fault {
        Fault::io(self.to_string(), &io::Error::other(text.into()))
    }
}

/// The part of a request that decides it: the method and path matter only where a grant is narrowed.
struct Asked<'a>(&'a HostPattern, Option<&'a str>);

impl<'a> Asked<'a> {
    fn new(grants: &GrantSet, to: &'a Destination) -> Self {
        match is_narrowed(grants, to) {
            true => Self(&to.request, to.doubt.as_deref()),
            false => Self(&to.origin, None),
        }
    }
}

impl Need<'_> for Asked<'_> {
    type Permit = ();

    fn target(&self) -> Cow<'_, str> {
        let doubt = self.1.map(|doubt| format!(" with {doubt}"));
        format!("{}{}", self.0, doubt.unwrap_or_default()).into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        (!is_granted(gate.grants(), self.0)).then(|| {
            let hosts: Vec<_> = gate.grants().hosts().map(HostPattern::to_string).collect();
            let hosts = hosts.iter().map(String::as_str);
            Denial::unlisted(HTTP_HOSTS, &self.target(), ("hosts", "hosts"), hosts)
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
        (!may_connect(gate.grants(), &name.request, address.ip())).then(|| {
            let reason = format!("`{name}` resolves to {address}, which is not a public address");
            Denial::lacking(HTTP_HOSTS, &reason, "the address itself")
        })
    }

    fn into_permit(self, _: &Gate, _: Passed) -> Result<SocketAddr, Fault> {
        Ok(self.1)
    }
}

impl Gate {
    /// Judges the request, charges `fuel`, and then judges the addresses that it leads to.
    pub async fn permit_request(
        &self,
        destination: Destination,
        fuel: u64,
    ) -> Result<Reachable, Fault> {
        // Before the name is looked up, since a look-up also carries data out.
        self.permit(OPERATION, Asked::new(self.grants(), &destination))?;
        self.charge(fuel)?;
        let addresses = match &destination.origin.host {
            Host::Ipv4(address) => vec![(*address, destination.port).into()],
            Host::Ipv6(address) => vec![(*address, destination.port).into()],
            Host::Domain(name) => match self.look_up(name.clone(), destination.port).await {
                Ok(found) => self.connectable(&destination, found)?,
                // Where all traffic has to use a proxy, often only the proxy can look names up.
                Err(_) if self.has_proxy() => Vec::new(),
                Err(cause) => return Err(destination.fault(cause.to_string())),
            },
        };
        if let Some(&own) = addresses.iter().find(|&&to| self.is_protected_address(to)) {
            self.permit(OPERATION, Protected(own))?;
        }
        Ok(Reachable {
            destination,
            addresses,
            has_proxy: self.has_proxy(),
        })
    }

    /// The first judgement of [`permit_request`](Self::permit_request), which needs no look-up.
    ///
    /// With no `method`, the URL stands for any request to its host and port.
    pub(super) fn request_denial(&self, method: Option<&Method>, url: &Url) -> Option<Denial> {
        let to = Destination::of(method.unwrap_or(&Method::GET), url, &HeaderMap::new()).ok()?;
        let asked = Asked::new(self.grants(), &to);
        let depends_on_the_rest = method.is_none() && is_narrowed(self.grants(), &to);
        asked.denial(self).filter(|_| !depends_on_the_rest)
    }

    fn has_proxy(&self) -> bool {
        self.blueprint.runtime.transport().proxy.is_some()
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
            .partition(|&address| may_connect(self.grants(), &name.request, address.ip()));
        // A proxy chooses among the addresses for itself.
        if let Some(address) = refused
            .first()
            .filter(|_| passed.is_empty() || self.has_proxy())
        {
            self.permit(OPERATION, Address(name, *address))?;
        }
        Ok(passed)
    }
}

impl Reachable {
    pub fn url(&self) -> &Url {
        &self.destination.url
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    pub fn is_encrypted(&self) -> bool {
        self.url().scheme() == "https"
    }

    pub(super) fn is_covered_by(&self, pattern: &HostPattern) -> bool {
        pattern.covers(&self.destination.request)
    }

    /// Whether what is sent would cross the internet, or reach a proxy, in the clear.
    pub(super) fn is_exposed(&self) -> bool {
        let mut addresses = self.addresses.iter().map(SocketAddr::ip);
        !self.is_encrypted() && (self.has_proxy || addresses.any(is_public))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.fmt(f)
    }
}

#[cfg(test)]
mod tests;
