//! Plugins that say in a manifest what they need, and get no more than a ceiling allows.

mod approver;
#[cfg(feature = "service")]
mod bundle;
mod error;
mod host;
mod loaded;
mod manifest;
#[cfg(any(feature = "worker", feature = "service", feature = "mcp"))]
mod narrow;
mod negotiation;

pub use self::approver::{Approver, DenyAll, ManifestApprover};
#[cfg(feature = "service")]
pub(crate) use self::bundle::{manifest_among, unbundle};
pub use self::error::ExtensionError;
#[cfg(feature = "mcp")]
pub(crate) use self::host::extensions_in;
pub use self::host::{ExtensionHost, LoadReport};
pub use self::loaded::{Extension, Load};
pub use self::manifest::Manifest;
#[cfg(any(feature = "worker", feature = "service", feature = "mcp"))]
pub(crate) use self::narrow::narrow;
pub use self::negotiation::{Ceiling, Negotiation, Requested, Verdict};
