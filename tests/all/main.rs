//! The one integration-test binary. It drives the real component and the real command.

mod agents;
mod cli;
mod conformance;
mod differential;
mod editor_tools;
mod embedding;
mod events;
mod extensions;
mod fuel;
mod guest_imports;
mod heap;
mod http;
mod kv;
mod language;
mod layers;
mod limits;
mod lint;
#[cfg(feature = "mcp")]
mod mcp;
mod module_functions;
mod modules;
mod policy;
mod portable;
mod released;
mod reproducible;
#[cfg(feature = "service")]
mod service;
mod standard;
mod starting;
mod support;
mod test_command;
mod uncaught_errors;
#[cfg(feature = "worker")]
mod worker;
