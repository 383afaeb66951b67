//! A plugin whose files are held in memory, with or without a manifest.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Ceiling, ExtensionError, Manifest, Negotiation, Verdict};
use crate::base::{Error, Result};
use crate::engine::{EngineBuilder, MODULES};
use crate::policy::Policy;
use crate::policy::reader::Variables;
use crate::sandbox::Script;

const DEFAULT_ENTRY: &str = "main.lua";
const MAX_PATH_BYTES: usize = 256;
/// Each root in a manifest is looked up on disk, and no fuel pays for that.
const MAX_MANIFEST_BYTES: usize = 16 << 10;

/// Gives the builder the Lua among `files` as modules, narrows it by their manifest, and gives the entry.
pub(crate) fn unbundle(
    mut builder: EngineBuilder,
    files: &BTreeMap<String, String>,
    variables: &Variables,
) -> Result<(EngineBuilder, Script)> {
    files.keys().try_for_each(|path| check_path(path))?;
    let mut entry = DEFAULT_ENTRY.to_owned();
    if let Some(manifest) = manifest_among(files, variables)? {
        let policy = negotiate(&manifest, &builder)?;
        builder = builder.policy(policy).with_manifest_in_memory();
        entry = manifest.entry().into();
    }
    let script = |path: &str| Some(Script::from_source(files.get(path)?).with_name(path));
    // As on disk, `a.lua` comes before `a/init.lua`. So it is added last.
    for ending in ["/init.lua", ".lua"] {
        for path in files.keys() {
            if let Some(stem) = path.strip_suffix(ending).filter(|stem| !stem.contains('.'))
                && let Some(module) = script(path)
            {
                builder = builder.lua_module(stem.replace('/', "."), module);
            }
        }
    }
    let missing = || {
        Error::Config(format!(
            "the files have no {DEFAULT_ENTRY}, and no {}",
            Manifest::FILE
        ))
    };
    Ok((builder, script(&entry).ok_or_else(missing)?))
}

pub(crate) fn manifest_among(
    files: &BTreeMap<String, String>,
    variables: &Variables,
) -> Result<Option<Manifest>> {
    let Some(text) = files.get(Manifest::FILE) else {
        return Ok(None);
    };
    if text.len() > MAX_MANIFEST_BYTES {
        let file = Manifest::FILE;
        return Err(Error::Config(format!(
            "{file} is larger than {MAX_MANIFEST_BYTES} bytes"
        )));
    }
    let find_entry = |entry: &str| match files.contains_key(entry) {
        true => Ok(entry.into()),
        false => Err("is not among the files".into()),
    };
    Ok(Some(Manifest::parse(
        Path::new(""),
        text,
        variables,
        find_entry,
    )?))
}

fn check_path(path: &str) -> Result<()> {
    let is_name = |part: &str| !matches!(part, "" | "." | "..");
    if path.len() <= MAX_PATH_BYTES
        && path.split('/').all(is_name)
        && !path.contains(|c: char| c.is_control() || c == '\\')
    {
        return Ok(());
    }
    let start = &path[..path.floor_char_boundary(MAX_PATH_BYTES)];
    Err(Error::Config(format!(
        "`{start}` is not a relative path such as lib/rates.lua, of up to {MAX_PATH_BYTES} bytes"
    )))
}

fn negotiate(manifest: &Manifest, builder: &EngineBuilder) -> Result<Policy, ExtensionError> {
    let ceiling = Ceiling::new(builder.chosen_policy().clone())?;
    let has_module = |name: &str| MODULES.contains(&name) || builder.has_host_module(name);
    let mut negotiation = Negotiation::new(manifest, &ceiling, has_module);
    // A root has been resolved, and its author, who is elsewhere, may not learn where it led.
    for request in negotiation.requests_mut() {
        if request.verdict == Verdict::Denied
            && matches!(request.capability, "fs.read" | "fs.write")
        {
            request.target = "a root".into();
        }
    }
    if let Some(reason) = negotiation.denial() {
        let name = manifest.name().into();
        return Err(ExtensionError::Denied { name, reason });
    }
    let policy = negotiation.policy().clone();
    // With a namespace for each name, an author could have any number of quotas.
    let grants = match (policy.grants().kv(), ceiling.policy().grants().kv()) {
        (Some(_), Some(shared)) => policy.grants().clone().allow_kv(shared.clone()),
        _ => return Ok(policy),
    };
    Ok(policy.with_grants(grants))
}
