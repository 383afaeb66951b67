//! From an `open` message to an engine or a plugin.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::protocol::{self, Open, PluginCode, PluginLifetime};
use super::running;
use crate::hosting::{Code, Tenancy};
use crate::replay::Recorder;
use crate::{
    Call, CancelToken, Engine, EngineBuilder, Error, FuelAccount, HostModule, Lifetime, Plugin,
    Policy, PolicyLoader, Result, Run, Runtime, Value, Variadic,
};

/// Stands for the file's name in messages about a policy that came as a map.
const MAP_NAME: &str = "<policy>";

/// An open engine or plugin.
pub(super) struct Hosted {
    pub lua: Lua,
    pub recorder: Option<Recorder>,
}

pub(super) enum Lua {
    Engine(Box<Engine>),
    Plugin(Plugin, Lifetime),
}

impl Lua {
    pub fn is_isolated(&self) -> bool {
        matches!(self, Self::Plugin(_, Lifetime::Isolated))
    }

    pub async fn run<T: DeserializeOwned>(&self, call: Call<T>) -> Run<T> {
        match self {
            Self::Engine(engine) => engine.run_async(call).await,
            Self::Plugin(plugin, _) => plugin.run_async(call).await,
        }
    }
}

impl PluginCode {
    pub fn lifetime(&self) -> Lifetime {
        match self.lifetime {
            PluginLifetime::Stateful => Lifetime::Stateful,
            PluginLifetime::Isolated => Lifetime::Isolated,
        }
    }
}

impl Open {
    pub fn builder(
        &self,
        runtime: &Runtime,
        account: Option<FuelAccount>,
        recorder: Option<&Recorder>,
    ) -> Result<EngineBuilder> {
        let mut builder = Engine::builder()
            .policy(self.policy()?)
            .runtime(runtime)
            .events(&self.events)
            .keep_nulls(self.keep_nulls);
        if !self.events.is_empty() {
            builder = builder.exact_events();
        }
        for name in &self.functions {
            builder = builder.module(host_function(name)?);
        }
        for library in &self.libraries {
            builder = builder.library(self.path(library));
        }
        if self.output {
            builder = builder.watch_output(running::send_output);
        }
        if self.audit {
            builder = builder.audit(running::send_audit);
        }
        builder = account.into_iter().fold(builder, EngineBuilder::account);
        Ok(recorder.into_iter().fold(builder, EngineBuilder::record))
    }

    pub async fn load(
        &self,
        plugin: &PluginCode,
        builder: EngineBuilder,
        cancel: &CancelToken,
    ) -> Result<Run<Plugin>> {
        let code = match (&plugin.source, &plugin.extension) {
            (Some(source), None) => Code::Script(protocol::script(source, plugin.name.as_deref())),
            (None, Some(directory)) => Code::Extension(self.path(directory)),
            _ => return Err(invalid("a plugin needs either a source or an extension")),
        };
        let mut tenancy = Tenancy::new(builder);
        for (name, value) in &self.variables {
            tenancy = tenancy.var(name, value);
        }
        if let Some(tenant) = &self.tenant {
            tenancy = tenancy.var("TENANT", tenant);
        }
        Ok(tenancy.load(&code, plugin.lifetime(), cancel).await)
    }

    fn policy(&self) -> Result<Policy> {
        let loader = self.loader();
        let loaded = match (&self.policy, &self.tenant, &self.policy_dir) {
            (None, Some(_), Some(_)) => loader.load_tenant(),
            (Some(_), Some(_), Some(_)) => {
                return Err(invalid(
                    "a policy cannot be given with a tenant and a policy directory, which name one",
                ));
            }
            (Some(map @ Value::Map(_)), ..) => {
                loader.load_text(self.path(MAP_NAME), &policy_text(map)?)
            }
            (Some(Value::Text(file)), ..) if !PolicyLoader::is_preset(file) => {
                loader.load(self.path(file))
            }
            (Some(Value::Text(preset)), None, _) => loader.load(preset),
            (None | Some(Value::Text(_)), Some(_), None) => {
                return Err(invalid(
                    "a tenant needs a policy directory, or a policy that is not a preset",
                ));
            }
            (None, None, Some(_)) => {
                return Err(invalid("a policy directory needs a tenant, or a policy"));
            }
            (None, None, None) => loader.load("confined"),
            (Some(_), ..) => return Err(invalid("a policy is a preset, a path or a mapping")),
        };
        Ok(loaded?.into_policy())
    }

    fn loader(&self) -> PolicyLoader {
        let mut loader = PolicyLoader::new();
        for (name, value) in &self.variables {
            loader = loader.var(name, value);
        }
        let directory = self.policy_dir.as_ref().map(|path| self.path(path));
        let ceiling = (self.ceiling.as_ref()).map(|source| match PolicyLoader::is_preset(source) {
            true => source.clone(),
            false => self.path(source),
        });
        loader = self.tenant.iter().fold(loader, PolicyLoader::tenant);
        loader = directory.into_iter().fold(loader, PolicyLoader::directory);
        ceiling.into_iter().fold(loader, PolicyLoader::ceiling)
    }

    /// It stays as it was written if it can, because messages show it.
    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        match std::env::current_dir() {
            Ok(own) if own == self.cwd => path.as_ref().into(),
            _ => self.cwd.join(path),
        }
    }
}

fn invalid(reason: impl Into<String>) -> Error {
    Error::Config(reason.into())
}

fn host_function(name: &str) -> Result<HostModule> {
    let (module, function) = name.split_once('.').ok_or_else(|| {
        invalid(format!(
            "the host function `{name}` is not named `module.function`"
        ))
    })?;
    let name = Arc::<str>::from(name);
    let call = move |context, Variadic(args)| running::call_host(Arc::clone(&name), context, args);
    Ok(HostModule::new(module).async_function(function, call))
}

/// The policy file that a map stands for. The protocol has a version, so the map need not.
fn policy_text(map: &Value) -> Result<String> {
    let mut file = to_toml(map, "")?;
    if let Some(table) = file.as_table_mut() {
        table.entry("version").or_insert(1.into());
    }
    toml::to_string(&file).map_err(|cause| invalid(format!("invalid policy: {cause}")))
}

fn to_toml(value: &Value, key: &str) -> Result<toml::Value> {
    let refuse = |reason| Err(invalid(format!("invalid policy field `{key}`: {reason}")));
    Ok(match value {
        Value::Boolean(value) => (*value).into(),
        Value::Integer(value) => (*value).into(),
        Value::Float(value) => (*value).into(),
        Value::Text(value) => value.as_str().into(),
        Value::Array(items) => {
            let items = items.iter().map(|item| to_toml(item, key));
            toml::Value::Array(items.collect::<Result<_>>()?)
        }
        Value::Map(entries) => {
            let mut table = toml::Table::new();
            for (name, item) in entries {
                let Value::Text(name) = name else {
                    return refuse("its keys must be text");
                };
                let inner = format!("{key}.{name}");
                table.insert(name.clone(), to_toml(item, inner.trim_start_matches('.'))?);
            }
            table.into()
        }
        // A value that is missing by mistake must not lift a limit.
        Value::Nil => return refuse(r#"it is null; leave it out, or write "none" for no limit"#),
        _ => return refuse("it holds bytes, not text"),
    })
}
