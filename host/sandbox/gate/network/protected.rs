//! Sockets of the host's own, which no grant reaches.

use std::borrow::Cow;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};

use crate::sandbox::gate::need::{Denial, Need, Passed};
use crate::sandbox::{Fault, Gate};

/// Connecting to an address that leads to such a socket. It is always refused.
pub(super) struct Protected(pub SocketAddr);

impl Need<'_> for Protected {
    type Permit = ();

    fn target(&self) -> Cow<'_, str> {
        self.0.to_string().into()
    }

    fn denial(&self, _: &Gate) -> Option<Denial> {
        let reason = format!("`{}` is the host's own port, which no grant covers", self.0);
        Some(Denial::outright(reason))
    }

    fn into_permit(self, _: &Gate, _: Passed) -> Result<(), Fault> {
        Ok(())
    }
}

impl Gate {
    pub(super) fn is_protected_address(&self, address: SocketAddr) -> bool {
        let mut protected = self.rules().added.protected_addresses.iter();
        protected.any(|&listener| reaches(address, listener, is_ours))
    }
}

/// Only an address of this machine can be bound. If that fails for another reason, it may be one.
fn is_ours(address: IpAddr) -> bool {
    let bound = UdpSocket::bind((address, 0));
    !bound.is_err_and(|cause| cause.kind() == io::ErrorKind::AddrNotAvailable)
}

fn reaches(target: SocketAddr, listener: SocketAddr, is_ours: impl Fn(IpAddr) -> bool) -> bool {
    let [to, at] = [target, listener].map(|address| address.ip().to_canonical());
    // A connection to the unspecified address goes to this machine.
    target.port() == listener.port()
        && (to == at || to.is_unspecified() || (at.is_unspecified() && is_ours(to)))
}

#[cfg(test)]
mod tests {
    use super::reaches;

    #[test]
    fn every_spelling_of_a_listener_is_known() {
        for (target, listener, expected) in [
            ("127.0.0.1:80", "127.0.0.1:80", true),
            ("[::ffff:127.0.0.1]:80", "127.0.0.1:80", true),
            ("0.0.0.0:80", "127.0.0.1:80", true),
            ("[::]:80", "[::1]:80", true),
            ("127.0.0.9:80", "0.0.0.0:80", true),
            ("127.0.0.1:80", "[::]:80", true),
            ("127.0.0.1:81", "0.0.0.0:80", false),
            ("127.0.0.9:80", "127.0.0.1:80", false),
            ("192.0.2.1:80", "0.0.0.0:80", false),
        ] {
            let (to, at) = (target.parse().unwrap(), listener.parse().unwrap());
            let found = reaches(to, at, |address| address.is_loopback());
            assert_eq!(found, expected, "{target} to {listener}");
        }
    }
}
