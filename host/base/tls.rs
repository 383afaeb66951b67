//! The one TLS set-up of the crate's clients. It changes nothing for the rest of the process.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

/// The provider that the embedder has installed, or else `ring`.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    CryptoProvider::get_default().cloned().unwrap_or_else(ring)
}

/// An HTTP client, which trusts the system's authorities if it is `encrypted` and none otherwise.
///
/// Reading them takes milliseconds, and fails on a system that has none.
pub(crate) fn http_client(encrypted: bool) -> Result<reqwest::ClientBuilder, rustls::Error> {
    let versions =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let trust = match encrypted {
        true => versions.with_platform_verifier()?,
        false => versions.with_root_certificates(RootCertStore::empty()),
    };
    Ok(reqwest::Client::builder().tls_backend_preconfigured(trust.with_no_client_auth()))
}
