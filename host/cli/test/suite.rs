//! Which files a run takes, and what each of them is given.

use std::path::{Path, PathBuf};

use airsl_wasm::{Ceiling, EngineBuilder, ExtensionHost, HostModule, HostResult, Policy, Script};

use super::Args;
use super::coverage::Coverage;
use crate::terminal::Failure;
use crate::{discover, flags};

pub struct Suite {
    pub files: Vec<PathBuf>,
    pub filter: String,
    /// With an extension, this is its ceiling.
    pub policy: Policy,
    /// On the process's own streams.
    pub builder: EngineBuilder,
    pub has_libraries: bool,
    pub extension: Option<Extension>,
    pub coverage: Option<Coverage>,
}

pub struct Extension {
    pub directory: PathBuf,
    pub entry: Script,
}

fn is_test_file(name: &str) -> bool {
    name.ends_with("_test.lua") || (name.starts_with("test_") && name.ends_with(".lua"))
}

impl Suite {
    pub fn new(args: &Args, policy: Policy) -> Result<Self, Failure> {
        let files = discover::files(args.path(), is_test_file)?;
        if files.is_empty() {
            let place = args.path().display();
            return Err(Failure::new(format!(
                "no test files found under `{place}`: name them *_test.lua or test_*.lua"
            )));
        }
        let tests = files.iter().map(PathBuf::as_path);
        let inputs: Vec<_> = args.policy.inputs(Some(&policy)).chain(tests).collect();
        let coverage = args.coverage.as_deref();
        let coverage = coverage.map(|path| Coverage::open(path, &inputs));
        let coverage = coverage.transpose()?;

        let mut builder = flags::engine(policy.clone())?;
        let mut extension = None;
        if let Some(directory) = &args.extension {
            let (narrowed, found) = negotiate(args, directory, builder, &policy)?;
            (builder, extension) = (narrowed, Some(found));
        }
        builder = args.lib.iter().fold(builder, EngineBuilder::library);
        builder = args.coverage.iter().fold(builder, EngineBuilder::protect);
        builder = args.policy.kv_server()?.attach(builder);
        Ok(Self {
            files,
            filter: args.filter.clone().unwrap_or_default(),
            policy,
            builder: args.policy.tool_servers()?.attach(builder),
            has_libraries: !args.lib.is_empty(),
            extension,
            coverage,
        })
    }
}

/// Narrows `builder` as a host would, with `ceiling` as the most that the manifest can get.
fn negotiate(
    args: &Args,
    directory: &Path,
    builder: EngineBuilder,
    ceiling: &Policy,
) -> Result<(EngineBuilder, Extension), Failure> {
    let modules: Vec<_> = args.host_module.iter().map(|name| empty(name)).collect();
    let builder = modules.iter().cloned().fold(builder, EngineBuilder::module);
    let mut host = ExtensionHost::new(Ceiling::new(ceiling.clone()).map_err(Failure::usage)?)
        .modules(move |_| modules.clone())
        .configure(move |_, _| builder.clone().any_event());
    let tenancy = args.policy.tenancy();
    for (name, value) in &tenancy.variables {
        host = host.var(name, value);
    }
    if let Some(tenant) = &tenancy.tenant {
        host = host.var("TENANT", tenant);
    }
    let (manifest, _) = host.inspect(directory)?;
    let (builder, entry) = host.prepare(directory)?;
    let extension = Extension {
        directory: directory.into(),
        // By its path, which an editor and a coverage report can follow.
        entry: entry.with_name(directory.join(manifest.entry()).to_string_lossy()),
    };
    Ok((builder, extension))
}

/// A module for the tests to fill. One with no function at all would not exist.
fn empty(name: &str) -> HostModule {
    HostModule::new(name).function("_", |_, (): ()| HostResult::Ok(()))
}
