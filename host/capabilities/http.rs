//! Outgoing HTTP.

use crate::sandbox::wit::http::{self, Request, Response};
use crate::sandbox::{Fault, Host};

impl http::Host for Host {
    async fn send(&mut self, _: Request) -> Result<Response, Fault> {
        Err(Fault::invalid("this host has no HTTP client"))
    }
}
