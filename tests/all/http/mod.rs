//! `airsstack.http`, against servers on loopback.

mod bodies;
mod narrowed;
mod options;
mod proxy;
mod requests;
mod tls;
