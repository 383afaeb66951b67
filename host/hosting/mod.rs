//! What the worker and the service share: a tenant's plugins, whatever they are made from.

use std::path::PathBuf;

use crate::base::{CancelToken, Result};
use crate::engine::{Call, EngineBuilder, Lifetime, Plugin};
use crate::extension;
use crate::policy::reader::Variables;
use crate::sandbox::{Run, Script};

type LoadCall = Call<Option<Vec<String>>>;

/// What a plugin is made from.
pub(crate) enum Code {
    /// It runs under the tenant's policy.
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
