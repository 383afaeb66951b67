//! An extension that is running.

use std::fmt;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::host::Terms;
use super::{ExtensionError, Manifest, Negotiation};
use crate::base::{Outcome, ResourceLimits, Usage, lock, reactor};
use crate::engine::{Call, Plugin};
use crate::policy::Policy;
use crate::sandbox::Run;

/// The result of loading an extension, with what its entry script used and printed.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the result may be an error"]
pub struct Load<T> {
    /// The value, or why there is none.
    pub result: Result<T, ExtensionError>,
    /// What the entry script used, whatever the result.
    pub usage: Usage,
    /// Empty unless the streams are [captured](crate::Streams::Captured).
    pub stdout: Vec<u8>,
    /// Empty unless the streams are [captured](crate::Streams::Captured).
    pub stderr: Vec<u8>,
}

impl<T> Load<T> {
    pub(super) fn refused(error: ExtensionError, limits: ResourceLimits) -> Self {
        Self {
            result: Err(error),
            usage: Usage::none(Outcome::Error, limits),
            stdout: Vec::new(),
            stderr: Vec::new(),
        }
    }

    pub(super) fn and_then<U>(self, next: impl FnOnce(T) -> Result<U, ExtensionError>) -> Load<U> {
        let Self {
            result,
            usage,
            stdout,
            stderr,
        } = self;
        Load {
            result: result.and_then(next),
            usage,
            stdout,
            stderr,
        }
    }
}

pub(super) struct Version {
    pub manifest: Manifest,
    pub negotiation: Negotiation,
    pub plugin: Plugin,
}

/// A [`Plugin`] under the policy that its manifest negotiated. See [`ExtensionHost`](crate::ExtensionHost).
pub struct Extension {
    name: String,
    terms: Terms,
    /// Each call holds the version it began with, so a reload drops none.
    current: Mutex<Arc<Version>>,
    /// A slow reload must not overwrite a later one.
    reloading: tokio::sync::Mutex<()>,
}

impl Extension {
    pub(super) fn new(terms: Terms, version: Version) -> Self {
        Self {
            name: version.manifest.name().into(),
            terms,
            current: Mutex::new(version.into()),
            reloading: tokio::sync::Mutex::default(),
        }
    }

    fn version(&self) -> Arc<Version> {
        Arc::clone(&lock(&self.current))
    }

    /// Its name, which no reload changes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The manifest of the version that is running.
    pub fn manifest(&self) -> Manifest {
        self.version().manifest.clone()
    }

    /// The policy that it runs under.
    pub fn granted(&self) -> Policy {
        self.version().negotiation.policy().clone()
    }

    /// What it asked for, and what it got.
    pub fn report(&self) -> Negotiation {
        self.version().negotiation.clone()
    }

    /// Calls an event's handler, with a full budget. With no handler the result is null.
    pub fn call(&self, event: &str, payload: &impl Serialize) -> Run<serde_json::Value> {
        self.run(Call::event(event, payload))
    }

    /// Makes any call, as [`Plugin::run`] does.
    pub fn run<T: DeserializeOwned>(&self, call: Call<T>) -> Run<T> {
        self.version().plugin.run(call)
    }

    /// Makes any call, as [`Plugin::run_async`] does.
    pub async fn run_async<T: DeserializeOwned>(&self, call: Call<T>) -> Run<T> {
        self.version().plugin.run_async(call).await
    }

    /// Loads its directory again, manifest and approval included, and switches to the new version.
    ///
    /// If that fails, the old one keeps serving. Calls under way finish on the version they began with.
    pub fn reload(&self) -> Load<()> {
        reactor::block_on(self.reload_async())
    }

    /// [`reload`](Self::reload), as a future.
    pub async fn reload_async(&self) -> Load<()> {
        let _turn = self.reloading.lock().await;
        let keeps_name = |name: &str| match name == self.name {
            true => Ok(()),
            false => Err(ExtensionError::Denied {
                name: name.into(),
                reason: format!("a reload cannot rename `{}`", self.name),
            }),
        };
        let old = self.version();
        self.terms
            .load(old.manifest.directory(), keeps_name)
            .await
            .and_then(|version| {
                *lock(&self.current) = version.into();
                Ok(())
            })
    }
}

impl fmt::Debug for Extension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extension")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
