//! How the operator has scripts' requests travel: through which proxy, and trusting whom.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Transport {
    pub proxy: Option<String>,
    /// A PEM file of authorities to trust besides the system's.
    pub authorities: Option<PathBuf>,
}

impl Transport {
    /// Not `HTTPS_PROXY`: a proxy changes the address rule, so it has to be chosen for this purpose.
    pub fn from_environment() -> Self {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        Self {
            proxy: set("AIRSL_HTTP_PROXY").map(|url| url.to_string_lossy().into()),
            authorities: set("AIRSL_CA_FILE").map(Into::into),
        }
    }
}

/// A proxy's URL may hold a password.
impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport")
            .field("has_proxy", &self.proxy.is_some())
            .field("authorities", &self.authorities)
            .finish()
    }
}
