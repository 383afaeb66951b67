//! The one integration-test binary. It drives the real component and the real command.

mod additions;
mod agents;
mod cli;
mod conformance;
mod embedding;
mod events;
mod extensions;
mod fuel;
mod language;
mod limits;
mod policy;
mod portable;
mod support;
