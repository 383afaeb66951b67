//! How the operator has scripts' requests travel: through which proxy, and trusting whom.

use std::fmt;
use std::path::PathBuf;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use url::Url;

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

    /// The error reaches the script, so it does not quote the URL.
    pub fn proxy_url(&self) -> Result<Option<Url>, &'static str> {
        let parse = |text| {
            let url = Url::parse(text).ok();
            url.filter(|url| matches!(url.scheme(), "http" | "https"))
                .ok_or("the host's proxy (AIRSL_HTTP_PROXY) is not an http:// or https:// URL")
        };
        self.proxy.as_deref().map(parse).transpose()
    }

    /// The error reaches the script, so it does not quote the path.
    pub fn read_authorities(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let Some(file) = &self.authorities else {
            return Ok(Vec::new());
        };
        let unusable = |cause: &dyn fmt::Display| {
            format!("cannot use the host's certificate authorities (AIRSL_CA_FILE): {cause}")
        };
        let text = std::fs::read_to_string(file).map_err(|cause| unusable(&cause))?;
        let pem = text.trim_start_matches('\u{feff}').as_bytes();
        match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
            Ok(found) if found.is_empty() => Err(unusable(&"the file holds no PEM certificate")),
            found => found.map_err(|cause| unusable(&cause)),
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
