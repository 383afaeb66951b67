//! What the worker, the service and the MCP server share: a tenant's plugins, whatever they are made from.

use std::path::PathBuf;

use crate::base::{CancelToken, Result};
use crate::engine::{Call, EngineBuilder, Lifetime, Plugin};
use crate::extension;
#[cfg(feature = "mcp")]
pub(crate) use crate::extension::extensions_in;
use crate::policy::reader::Variables;
use crate::sandbox::{Run, Script};

type LoadCall = Call<Option<Vec<String>>>;

/// Adds a timeout and an output limit where there is none, for a host that others wait on.
#[cfg(any(feature = "service", feature = "mcp"))]
pub(crate) fn with_default_limits(policy: &crate::policy::Policy) -> crate::policy::Policy {
    const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);
    const OUTPUT_BYTES: u64 = 1 << 20;
    let limits = policy.limits();
    let limits = limits
        .with_timeout(limits.timeout().or(Some(TIMEOUT)))
        .with_output(limits.output().or(Some(OUTPUT_BYTES)));
    policy.clone().with_limits(limits)
}

/// What a plugin is made from.
pub(crate) enum Code {
    /// It runs under the tenant's policy.
    #[cfg_attr(not(feature = "worker"), allow(dead_code))]
    Script(Script),
    /// A directory with a manifest, which is negotiated with the tenant's policy as its ceiling.
    Extension(PathBuf),
    /// Text by relative path: `main.lua` and its modules, or an extension.
    #[cfg(feature = "service")]
    Files(std::collections::BTreeMap<String, String>),
}

/// All that a tenant's plugins have in common.
#[derive(Clone)]
pub(crate) struct Tenancy {
    builder: EngineBuilder,
    variables: Variables,
}

impl Tenancy {
    pub fn new(builder: EngineBuilder) -> Self {
        Self {
            builder,
            variables: Variables::new(),
        }
    }

    /// Supplies `$name` to manifests.
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Loads a plugin. To reload one, load it again: calls under way keep the old one.
    pub async fn load(&self, code: &Code, lifetime: Lifetime, cancel: &CancelToken) -> Run<Plugin> {
        self.load_with(code, lifetime, |call| call.with_cancel(cancel))
            .await
    }

    /// As [`load`](Self::load), with the loading call as `setup` makes it.
    pub async fn load_with(
        &self,
        code: &Code,
        lifetime: Lifetime,
        setup: impl FnOnce(LoadCall) -> LoadCall,
    ) -> Run<Plugin> {
        match self.prepare(code) {
            Ok((builder, script)) => {
                let entry = setup(Call::load(&script));
                Plugin::load_async(builder, entry, lifetime).await
            }
            Err(error) => Run::refused(error, self.builder.limits()),
        }
    }

    /// Reads the manifest of `code`, if it has one. Nothing is negotiated, and no Lua runs.
    #[cfg(feature = "mcp")]
    pub fn manifest(&self, code: &Code) -> Result<Option<extension::Manifest>> {
        match code {
            Code::Script(_) => Ok(None),
            Code::Extension(directory) => {
                Ok(Some(extension::Manifest::read(directory, &self.variables)?))
            }
            #[cfg(feature = "service")]
            Code::Files(files) => extension::manifest_among(files, &self.variables),
        }
    }

    fn prepare(&self, code: &Code) -> Result<(EngineBuilder, Script)> {
        let builder = self.builder.clone();
        Ok(match code {
            Code::Script(script) => (builder, script.clone()),
            Code::Extension(directory) => extension::narrow(builder, directory, &self.variables)?,
            #[cfg(feature = "service")]
            Code::Files(files) => extension::unbundle(builder, files, &self.variables)?,
        })
    }
}
