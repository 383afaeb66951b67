//! The embedder's last word on an extension.

use super::{Manifest, Negotiation};

/// May veto an extension whose needs the ceiling meets. It cannot widen what was negotiated.
///
/// A closure with the signature of [`approve`](Self::approve) is one.
pub trait Approver: Send + Sync {
    /// `Err` gives the reason for a veto. No code of the extension has run yet.
    fn approve(&self, manifest: &Manifest, negotiation: &Negotiation) -> Result<(), String>;
}

impl<F: Fn(&Manifest, &Negotiation) -> Result<(), String> + Send + Sync> Approver for F {
    fn approve(&self, manifest: &Manifest, negotiation: &Negotiation) -> Result<(), String> {
        self(manifest, negotiation)
    }
}

/// Approves whatever the ceiling allows. This is the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct ManifestApprover;

impl Approver for ManifestApprover {
    fn approve(&self, _: &Manifest, _: &Negotiation) -> Result<(), String> {
        Ok(())
    }
}

/// Approves nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct DenyAll;

impl Approver for DenyAll {
    fn approve(&self, _: &Manifest, _: &Negotiation) -> Result<(), String> {
        Err("this host approves no extensions".into())
    }
}
