//! The one integration-test binary. It drives the real component and the real command.

mod conformance;
mod support;
