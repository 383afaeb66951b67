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
mod kv;
mod language;
mod limits;
mod module_functions;
mod policy;
mod portable;
mod reproducible;
mod support;
