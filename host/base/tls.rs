//! The one TLS set-up of the crate's clients. It changes nothing for the rest of the process.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;

/// The provider that the embedder has installed, or else `ring`.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    CryptoProvider::get_default().cloned().unwrap_or_else(ring)
}

/// An HTTP client, which trusts the system's authorities if it is `encrypted` and none otherwise.
///
/// Reading them takes milliseconds, and fails on a system that has none.
#[cfg(any(feature = "agents", feature = "mcp"))]
pub(crate) fn http_client(encrypted: bool) -> Result<reqwest::ClientBuilder, rustls::Error> {
    http_client_trusting(encrypted.then(Vec::new))
}

/// An HTTP client that trusts the system's authorities and these, or for `None` no one.
pub(crate) fn http_client_trusting(
    authorities: Option<Vec<CertificateDer<'static>>>,
) -> Result<reqwest::ClientBuilder, rustls::Error> {
    let versions =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let trust = match authorities {
        Some(authorities) => {
            let verifier = Verifier::new_with_extra_roots(authorities, provider())?;
            // The only way to give rustls a verifier. This one checks all that its own does.
            (versions.dangerous()).with_custom_certificate_verifier(Arc::new(verifier))
        }
        None => versions.with_root_certificates(RootCertStore::empty()),
    };
    Ok(reqwest::Client::builder().tls_backend_preconfigured(trust.with_no_client_auth()))
}
