//! `extension.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use crate::base::PolicyError;
use crate::base::suggestion;
use crate::policy::document::{Dialect, Document, Tree, integer_at, read_text};
use crate::policy::parts::{Grant, Limit, Unit};
use crate::policy::reader::{Reader, Variables};
use crate::policy::vocabulary::{Capabilities, Features, Language, Limits};
use crate::policy::{ChildEnvironment, LanguageSurface, LuaFeature};
use crate::sandbox::check_event_name;

const API: u32 = 1;
const REQUIRED: &str = "capabilities";
const OPTIONAL: &str = "capabilities.optional";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ManifestFile {
    language: Option<Language>,
    #[serde(default)]
    lua: Features,
    extension: Identity,
    #[serde(default)]
    capabilities: Capabilities,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    events: BTreeMap<String, DeclaredEvent>,
}

/// An event that the extension handles, described for a model.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
pub(crate) struct DeclaredEvent {
    pub description: Option<String>,
    /// A JSON Schema of the payload.
    pub input: Option<Map<String, Value>>,
    /// A JSON Schema of the result.
    pub output: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct Identity {
    name: String,
    version: String,
    entry: String,
    api: u32,
}

/// The same file, seen for its `capabilities.optional` alone.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct OptionalFile {
    capabilities: OptionalTable,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "a table")]
struct OptionalTable {
    optional: Capabilities,
}

/// One thing that a manifest asks for.
#[derive(Clone, Debug)]
pub(super) enum Want {
    Grant(Grant),
    /// With the quota, if it states one.
    Storage(Option<u64>),
    Children(ChildEnvironment),
    Module(String),
    /// One of the ceiling's, by its name.
    SigningKey(String),
    Language(LanguageSurface),
    Feature(LuaFeature),
}

impl Want {
    pub fn capability(&self) -> &'static str {
        match self {
            Self::Grant(grant) => grant.key().trim_start_matches("capabilities."),
            Self::Storage(_) => "kv",
            Self::Children(_) => "proc.child_env",
            Self::Module(_) => "module",
            Self::SigningKey(_) => "secrets",
            Self::Language(_) => "language",
            Self::Feature(_) => "lua",
        }
    }

    pub fn target(&self) -> String {
        match self {
            Self::Grant(grant) => grant.to_string(),
            Self::Storage(_) => "namespace".into(),
            Self::Children(which) => which.to_string(),
            Self::Module(name) | Self::SigningKey(name) => name.clone(),
            Self::Language(language) => language.to_string(),
            Self::Feature(feature) => feature.to_string(),
        }
    }
}

/// What an extension's `extension.toml` says, checked and with its variables filled in.
#[derive(Clone, Debug)]
pub struct Manifest {
    identity: Identity,
    directory: PathBuf,
    /// The real path of the entry script.
    pub(super) entry_file: PathBuf,
    /// Each with whether it is required; those that are come first.
    pub(super) wants: Vec<(Want, bool)>,
    pub(super) limits: Vec<(Limit, Option<u64>)>,
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    pub(crate) events: BTreeMap<String, DeclaredEvent>,
}

impl Manifest {
    pub(super) const FILE: &str = "extension.toml";

    pub(crate) fn read(directory: &Path, variables: &Variables) -> Result<Self, PolicyError> {
        let path = directory.join(Self::FILE);
        // Opening a pipe would wait for ever.
        if path.exists() && !path.is_file() {
            return Err(PolicyError::unreadable(
                "manifest",
                &path,
                "it is not a regular file",
            ));
        }
        let text = read_text("manifest", &path)?;
        Self::parse(directory, &text, variables, |entry| {
            find_entry(directory, entry)
        })
    }

    /// `find_entry` gives the entry script's file, or the reason that there is none.
    pub(super) fn parse(
        directory: &Path,
        text: &str,
        variables: &Variables,
        find_entry: impl FnOnce(&str) -> Result<PathBuf, String>,
    ) -> Result<Self, PolicyError> {
        let path = directory.join(Self::FILE);
        let (document, mut tree) = Document::parse(Dialect::Manifest, &path, text)?;
        if let Some(api) = integer_at(&tree, &["extension", "api"]).filter(|api| *api != API.into())
        {
            let message = format!("manifest declares api {api}; this runtime supports api {API}");
            return Err(document.fault("extension.api", message));
        }
        let required_modules = take_modules(&document, &mut tree, REQUIRED)?;
        let optional_modules = take_modules(&document, &mut tree, OPTIONAL)?;
        let optional: OptionalFile = document.decode(tree.clone())?;
        table_at(&mut tree, REQUIRED).map(|table| table.remove("optional"));
        let file: ManifestFile = document.decode(tree)?;
        check_name(&document, &file.extension.name)?;
        check_events(&document, &file.events)?;
        let entry_file = find_entry(&file.extension.entry).map_err(|reason| {
            document.invalid(
                "extension.entry",
                format!("`{}` {reason}", file.extension.entry),
            )
        })?;

        let reader = Reader {
            document: &document,
            variables,
        };
        let mut required = wants(&reader, REQUIRED, &file.capabilities, required_modules)?;
        required.extend(
            file.language
                .map(|language| Want::Language(language.into())),
        );
        required.extend(
            file.lua
                .stated()
                .filter_map(|(feature, on)| on.then_some(Want::Feature(feature))),
        );
        let optional = wants(
            &reader,
            OPTIONAL,
            &optional.capabilities.optional,
            optional_modules,
        )?;
        let tagged =
            |wants: Vec<Want>, required| wants.into_iter().map(move |want| (want, required));
        let mut seen = BTreeSet::new();
        let wants = tagged(required, true).chain(tagged(optional, false));
        Ok(Self {
            wants: wants
                .filter(|(want, _)| seen.insert((want.capability(), want.target())))
                .collect(),
            limits: reader.limits(&file.limits)?,
            identity: file.extension,
            events: file.events,
            directory: directory.into(),
            entry_file,
        })
    }

    /// `extension.name`.
    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// `extension.version`.
    pub fn version(&self) -> &str {
        &self.identity.version
    }

    /// `extension.entry`, which is relative to the [`directory`](Self::directory).
    pub fn entry(&self) -> &str {
        &self.identity.entry
    }

    /// `extension.api`.
    pub fn api(&self) -> u32 {
        self.identity.api
    }

    /// The extension's directory, as it was given.
    pub fn directory(&self) -> &Path {
        &self.directory
    }
}

fn table_at<'t, 'i>(tree: &'t mut Tree<'i>, key: &str) -> Option<&'t mut DeTable<'i>> {
    key.split('.').try_fold(tree.get_mut(), |table, name| {
        match table.get_mut(name)?.get_mut() {
            DeValue::Table(inner) => Some(inner),
            _ => None,
        }
    })
}

/// Takes out the `MODULE = true` keys, which leaves the vocabulary of policy files.
fn take_modules(
    document: &Document,
    tree: &mut Tree,
    key: &str,
) -> Result<Vec<String>, PolicyError> {
    const TABLES: [&str; 8] = [
        "fs", "proc", "env", "http", "kv", "secrets", "tools", "optional",
    ];
    let Some(table) = table_at(tree, key) else {
        return Ok(Vec::new());
    };
    let mut modules = Vec::new();
    for (name, value) in table.iter_mut() {
        let name: &str = name.get_ref();
        let invalid = |reason: String| Err(document.invalid(&format!("{key}.{name}"), reason));
        match (name, value.get_ref()) {
            ("fs" | "proc" | "env", _)
            | ("http" | "kv" | "secrets" | "tools", DeValue::Table(_)) => {}
            ("optional", _) if key == REQUIRED => {}
            // The module is no use without a store, so this asks for one.
            ("kv", DeValue::Boolean(true)) => *value.get_mut() = DeValue::Table(DeTable::new()),
            (_, DeValue::Boolean(true)) if is_module_name(name) => modules.push(name.to_owned()),
            (_, DeValue::Boolean(true)) => {
                return invalid(format!("`{name}` is not a valid module name"));
            }
            _ => {
                let others = TABLES.into_iter().filter(|table| *table != name);
                return invalid(format!(
                    "`{name}` must be `true` (a module presence assertion) or one of the fs, proc, env, http, kv, secrets and tools tables{}",
                    suggestion(name, others)
                ));
            }
        }
    }
    for module in &modules {
        table.remove(module.as_str());
    }
    modules.sort();
    Ok(modules)
}

fn wants(
    reader: &Reader,
    key: &str,
    capabilities: &Capabilities,
    modules: Vec<String>,
) -> Result<Vec<Want>, PolicyError> {
    let mut grants: Vec<_> = reader
        .grants(key, capabilities)?
        .into_iter()
        .map(|(grant, _)| grant)
        .collect();
    // As airsl lists them: paths as written, names sorted.
    for run in grants.chunk_by_mut(|a, b| a.key() == b.key()) {
        if !matches!(run[0], Grant::Read(_) | Grant::Write(_)) {
            run.sort_by_cached_key(Grant::to_string);
        }
    }
    let mut wants: Vec<_> = grants.into_iter().map(Want::Grant).collect();
    wants.extend(capabilities.secrets.keys().cloned().map(Want::SigningKey));
    if let Some(storage) = &capabilities.kv {
        for (field, value) in [("file", &storage.file), ("namespace", &storage.namespace)] {
            if value.is_some() {
                return Err(reader
                    .document
                    .invalid(&format!("{key}.kv.{field}"), "the host chooses it"));
            }
        }
        let quota = storage
            .quota
            .as_ref()
            .map(|quota| reader.amount(&format!("{key}.kv.quota"), Unit::Bytes, quota));
        wants.push(Want::Storage(quota.transpose()?.flatten()));
    }
    wants.extend(
        capabilities
            .proc
            .child_env
            .map(|which| Want::Children(which.into())),
    );
    wants.extend(modules.into_iter().map(Want::Module));
    Ok(wants)
}

fn is_module_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn check_name(document: &Document, name: &str) -> Result<(), PolicyError> {
    let is_word = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    if name.len() <= 64 && name.split('-').all(is_word) {
        return Ok(());
    }
    let rule = "use 1 to 64 of a-z, 0-9 and hyphens, with no hyphen first, last or doubled";
    Err(document.fault(
        "extension.name",
        format!("invalid extension name `{name}`: {rule}"),
    ))
}

fn check_events(
    document: &Document,
    events: &BTreeMap<String, DeclaredEvent>,
) -> Result<(), PolicyError> {
    for (name, event) in events {
        let key = format!("events.{name}");
        check_event_name(name).map_err(|cause| document.fault(&key, cause.to_string()))?;
        for (field, schema) in [("input", &event.input), ("output", &event.output)] {
            let kind = schema.as_ref().and_then(|schema| schema.get("type"));
            if kind.is_some_and(|kind| kind != "object") {
                let reason = r#"its `type` must be "object""#;
                return Err(document.invalid(&format!("{key}.{field}"), reason));
            }
        }
    }
    Ok(())
}

fn find_entry(directory: &Path, entry: &str) -> Result<PathBuf, String> {
    if !Path::new(entry)
        .components()
        .all(|part| matches!(part, Component::Normal(_)))
    {
        return Err("must be relative, with no `..` and no leading `./`".into());
    }
    let real = |path: &Path| {
        path.canonicalize()
            .map_err(|cause| format!("cannot be resolved: {cause}"))
    };
    let file = real(&directory.join(entry))?;
    if !file.starts_with(real(&Path::new(".").join(directory))?) {
        return Err("resolves outside the extension's directory".into());
    }
    if !file.is_file() {
        return Err("is not a file".into());
    }
    Ok(file)
}
