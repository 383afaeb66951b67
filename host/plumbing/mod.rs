//! Layer 4: what the features share with the core besides the public API. None of it is authority.
#![allow(
    unused_imports,
    reason = "which of these are used depends on the features"
)]

pub(crate) use crate::base::paths::resolve_root;
pub(crate) use crate::base::{linux, lock, reactor, tls};
pub(crate) use crate::store::database;
#[cfg(feature = "mcp")]
pub(crate) use crate::{
    base::error_report::JsonForm, engine::check_identifier, policy::parts::Unit, sandbox::echo,
};
