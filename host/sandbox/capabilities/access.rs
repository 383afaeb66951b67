//! The `access` interface, which words the refusals that WASI cannot.

use crate::policy::Access;
use crate::sandbox::wit::access::{self, Kind};
use crate::sandbox::{Fault, Host};

impl access::Host for Host {
    async fn check(&mut self, kind: Kind) -> Result<(), Fault> {
        let access = match kind {
            Kind::Stdin => Access::Stdin,
            Kind::Stdout => Access::Stdout,
            Kind::Stderr => Access::Stderr,
            Kind::Clock => Access::Clock,
        };
        let gate = &self.gate;
        let call = gate.call("access.check", &(access.name(),));
        call.serve(async { gate.check_access(access) }).await
    }
}
