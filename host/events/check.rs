//! Checking the parts of a project that are not YAML, without running any of them.

use super::agent::read_script;
use super::authority::Variables;
use super::error::{internal, invalid};
use super::{Project, Result, extensions, handler};
use crate::{Engine, Policy, Runtime, Script};

impl Project {
    /// Compiles the scripts of the enabled agents and of the extensions, and reads their policy
    /// files and manifests, in which `variables` are the `$NAME`s. No script runs.
    pub fn check<'a>(&self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
        let mut known = Variables::of(self);
        let given = variables.into_iter();
        known
            .0
            .extend(given.map(|(name, value)| (name.into(), value.into())));
        // A script that is too big for one policy may be meant for another.
        let policy = Policy::confined();
        let limits = policy.limits().with_memory(Some(1 << 30));
        let runtime = Runtime::builder()
            .pooling(false)
            .build()
            .map_err(internal)?;
        let builder = Engine::builder().policy(policy.with_limits(limits));
        let engine = builder.runtime(&runtime).build().map_err(internal)?;
        let compile = |script: &Script| {
            let compiled = engine.check(script).result;
            compiled.map_err(|cause| invalid(cause.to_string()).with_code("lua_syntax_error"))
        };
        for agent in self.agents.values().filter(|agent| agent.enabled) {
            let checked = read_script(agent).and_then(|script| {
                handler::entry(&script).map(drop)?;
                compile(&script)
            });
            checked.map_err(|error| agent.fault("script", error))?;
            known.own_policy(agent)?;
        }
        for spec in &self.extensions {
            let manifest = extensions::manifest_of(spec, &known)?;
            let script = Script::from_file(manifest.directory().join(manifest.entry()));
            let script = script.map_err(|cause| invalid(cause.to_string()));
            script
                .and_then(|script| compile(&script))
                .map_err(|error| spec.fault(error))?;
        }
        Ok(())
    }
}
