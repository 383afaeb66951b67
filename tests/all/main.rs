//! The one integration-test binary. It drives the real component and the real command.

mod agents;
mod cli;
mod conformance;
mod editor_tools;
mod embedding;
mod events;
mod extensions;
mod fuel;
mod http;
mod https;
mod kv;
mod language;
mod layers;
mod limits;
mod module_functions;
mod modules;
mod policy;
mod portable;
mod reproducible;
#[cfg(feature = "service")]
mod service;
mod standard;
mod support;
#[cfg(feature = "worker")]
mod worker;
