//! Which hosts, and which of their addresses, a request may go to.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use url::{Host, Url};

use super::{OPERATION, failed};
use crate::sandbox::{Fault, Gate, Need, allowed};
use crate::{GrantSet, HostPattern};

/// Networks that are not on the public internet, as an address and a prefix length.
const RESERVED_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !RESERVED_V4.iter().any(|&(network, prefix)| {
            (address.to_bits() ^ u32::from_be_bytes(network)) >> (32 - prefix) == 0
        }),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| {
        is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
    };
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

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
pub(super) struct Destination {
    pub pattern: HostPattern,
    pub encrypted: bool,
    port: u16,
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
            encrypted: url.scheme() == "https",
            port,
        })
    }

    /// Comes before the name is looked up, since a lookup also carries data out.
    pub fn permit(&self, gate: &Gate) -> Result<(), Fault> {
        let grants = gate.blueprint.policy.grants();
        let refusal = (!is_granted(grants, &self.pattern)).then(|| {
            let hosts: Vec<_> = grants.hosts().map(HostPattern::to_string).collect();
            let granted = allowed("hosts", "hosts", hosts.iter().map(String::as_str));
            format!("`{self}` is not granted — {granted} (allow it with --allow-net, or http.hosts in a policy)")
        });
        gate.permit(
            OPERATION,
            Need::Judged(&self.to_string(), refusal.as_deref()),
        )
    }

    /// The addresses that pass the address rule. The connection must go to one of them.
    pub async fn addresses(&self, gate: &Gate) -> Result<Vec<SocketAddr>, Fault> {
        let name = match &self.pattern.host {
            Host::Ipv4(address) => return Ok(vec![(*address, self.port).into()]),
            Host::Ipv6(address) => return Ok(vec![(*address, self.port).into()]),
            Host::Domain(name) => name.as_str(),
        };
        let found = tokio::net::lookup_host((name, self.port)).await;
        let (passed, refused): (Vec<_>, Vec<_>) = found
            .map_err(|cause| failed(self, cause.to_string()))?
            .partition(|&address| may_connect(gate.blueprint.policy.grants(), address));
        if let ([], [address, ..]) = (&passed[..], &refused[..]) {
            let refusal = format!(
                "`{self}` resolves to {address}, which is not a public address (allow the address itself with --allow-net, or http.hosts in a policy)"
            );
            gate.permit(
                OPERATION,
                Need::Judged(&address.to_string(), Some(&refusal)),
            )?;
        }
        Ok(passed)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pattern.fmt(f)
    }
}

#[cfg(test)]
mod tests;
