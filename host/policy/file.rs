//! Reading a policy file, and the chain of files that it extends.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::document::{Dialect, Document, integer_at, read_text};
use super::parts::{
    self, ACCESS, CHILD_ENV, KV_FILE, KV_NAMESPACE, KV_QUOTA, LANGUAGE, UNRESTRICTED, Unit,
};
use super::reader::{Reader, Variables};
use super::service::Share;
use super::vocabulary::{PolicyFile, Service, Storage};
use super::{
    ChildEnvironment, GrantSet, KvGrant, LanguageSurface, LoadedPolicy, Origin, Policy,
    PolicyError, Provenance, ResourceLimits, ServiceLimits,
};
use crate::base::suggestion;

const VERSION: u32 = 1;
const LONGEST_CHAIN: usize = 32;

/// A built-in policy, which is parsed when it is first asked for.
pub(super) struct Preset {
    pub name: &'static str,
    text: &'static str,
    parsed: OnceLock<LoadedPolicy>,
}

pub(super) static TRUSTED: Preset =
    Preset::new("trusted", include_str!("../../policies/trusted.toml"));
pub(super) static CONFINED: Preset =
    Preset::new("confined", include_str!("../../policies/confined.toml"));
pub(super) static PURE: Preset = Preset::new("pure", include_str!("../../policies/pure.toml"));
pub(super) static STANDARD: Preset =
    Preset::new("standard", include_str!("../../policies/standard.toml"));
pub(super) static SEALED: Preset =
    Preset::new("sealed", include_str!("../../policies/sealed.toml"));
static PRESETS: [&Preset; 5] = [&TRUSTED, &STANDARD, &CONFINED, &PURE, &SEALED];

impl Preset {
    const fn new(name: &'static str, text: &'static str) -> Self {
        Self {
            name,
            text,
            parsed: OnceLock::new(),
        }
    }

    pub fn named(name: &Path) -> Option<&'static Self> {
        PRESETS
            .into_iter()
            .find(|preset| name.as_os_str() == preset.name)
    }

    pub fn get(&self) -> &LoadedPolicy {
        self.parsed
            .get_or_init(|| self.parse().expect("the built-in presets are valid"))
    }

    fn parse(&self) -> Result<LoadedPolicy, PolicyError> {
        let (document, file) = parse(Path::new(self.name), self.text)?;
        let blank = LoadedPolicy::new(Policy {
            language: LanguageSurface::Minimal,
            features: BTreeSet::new(),
            access: None,
            grants: GrantSet::none(),
            limits: ResourceLimits::none(),
            child_environment: ChildEnvironment::Granted,
            service: ServiceLimits::DEFAULT,
            sources: Provenance::default(),
        });
        let reader = Reader {
            document: &document,
            variables: &Variables::new(),
        };
        let mut preset = apply(blank, &reader, &file)?;
        preset
            .origins
            .values_mut()
            .for_each(|origin| *origin = Origin::Preset(self.name));
        Ok(preset)
    }
}

/// Says so if `path`, which was written as `name`, is not there.
pub(super) fn check_exists(name: &str, path: &Path) -> Result<(), String> {
    if !matches!(path.try_exists(), Ok(false)) {
        return Ok(());
    }
    Err(format!(
        "`{name}` is neither a preset (trusted, standard, confined, pure, sealed) nor a file{}",
        suggestion(name, PRESETS.map(|preset| preset.name))
    ))
}

/// Reads a policy file on top of all that it extends.
pub(super) fn load(path: &Path, variables: &Variables) -> Result<LoadedPolicy, PolicyError> {
    load_below(path, variables, &mut Vec::new())
}

/// `chain` holds the real paths of the files that extend this one.
fn load_below(
    path: &Path,
    variables: &Variables,
    chain: &mut Vec<PathBuf>,
) -> Result<LoadedPolicy, PolicyError> {
    let mut loaded = load_text(path, &read_text("policy", path)?, variables, chain)?;
    loaded.files.push(path.into());
    Ok(loaded)
}

/// Reads `text` as if it were the file at `path`.
pub(super) fn load_text(
    path: &Path,
    text: &str,
    variables: &Variables,
    chain: &mut Vec<PathBuf>,
) -> Result<LoadedPolicy, PolicyError> {
    let (document, file) = parse(path, text)?;
    let reader = Reader {
        document: &document,
        variables,
    };
    chain.push(real(path));
    let extends = file.extends.as_deref().unwrap_or(CONFINED.name);
    let base = if let Some(preset) = Preset::named(Path::new(extends)) {
        let mut base = preset.get().clone();
        base.policy.child_environment = ChildEnvironment::Granted;
        base.origins.remove(CHILD_ENV);
        base
    } else {
        let parent = reader.path("extends", extends)?;
        check_exists(extends, &parent)
            .and_then(|()| check_chain(chain, &real(&parent)))
            .map_err(|reason| document.invalid("extends", reason))?;
        load_below(&parent, variables, chain)?
    };
    apply(base, &reader, &file)
}

/// The file and each that it extends, as far as that can be told. The last need not exist.
pub(super) fn chain_of(path: PathBuf, variables: &Variables) -> Vec<PathBuf> {
    let parent = |path: &PathBuf| {
        let text = read_text("policy", Some(path).filter(|path| path.is_file())?).ok()?;
        // Only this key is read, so that a fault in another does not hide it.
        let (document, tree) = Document::parse(Dialect::Policy, path, &text).ok()?;
        let extends = tree.get_ref().get("extends")?.get_ref().as_str()?;
        let reader = Reader {
            document: &document,
            variables,
        };
        let is_preset = Preset::named(Path::new(extends)).is_some();
        reader.path("extends", extends).ok().filter(|_| !is_preset)
    };
    let chain = std::iter::successors(Some(path), parent);
    chain.take(LONGEST_CHAIN).collect()
}

fn real(path: &Path) -> PathBuf {
    // A pipe has no real path, but can be read.
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn check_chain(chain: &[PathBuf], next: &Path) -> Result<(), String> {
    if let Some(start) = chain.iter().position(|file| file == next) {
        let files = chain[start..].iter().map(PathBuf::as_path).chain([next]);
        let names: Vec<_> = files.map(Path::to_string_lossy).collect();
        return Err(format!("the files form a cycle: {}", names.join(" -> ")));
    }
    if chain.len() >= LONGEST_CHAIN {
        return Err(format!(
            "more than {LONGEST_CHAIN} files extend one another"
        ));
    }
    if !next.is_file() {
        return Err(format!("`{}` is not a regular file", next.display()));
    }
    Ok(())
}

fn parse<'a>(path: &'a Path, text: &'a str) -> Result<(Document<'a>, PolicyFile), PolicyError> {
    let (document, tree) = Document::parse(Dialect::Policy, path, text)?;
    // A newer file is told that it is newer, not that its keys are unknown.
    if let Some(version) =
        integer_at(&tree, &["version"]).filter(|version| *version != VERSION.into())
    {
        let reason = format!("version {version} is unknown; this program reads version {VERSION}");
        return Err(document.invalid("version", reason));
    }
    let file: PolicyFile = document.decode(tree)?;
    if file.version.is_none() {
        return Err(document.invalid(
            "version",
            format!("it is missing; start the file with `version = {VERSION}`"),
        ));
    }
    Ok((document, file))
}

/// Adds the file's grants to `base`, and overrides the rest.
fn apply(
    mut base: LoadedPolicy,
    reader: &Reader,
    file: &PolicyFile,
) -> Result<LoadedPolicy, PolicyError> {
    let (document, capabilities) = (reader.document, &file.capabilities);
    let policy = &mut base.policy;
    let mut stated = Vec::new();
    if let Some(language) = file.language {
        policy.language = language.into();
        stated.push(LANGUAGE);
    }
    for (feature, on) in file.lua.stated() {
        *policy = policy.clone().with_feature(feature, on);
        stated.push(feature.key());
    }
    match file.sealed {
        Some(true) => {
            policy.access.get_or_insert_default();
            stated.push(parts::SEALED);
        }
        Some(false) => {
            let reason =
                "only `true` is valid; give access back with `access`, or extend another preset";
            return Err(document.invalid(parts::SEALED, reason));
        }
        None => {}
    }
    for &name in &file.access {
        let access = name.into();
        *policy = policy.clone().with_access(access);
        let origin = Origin::File(document.path.into(), document.line(ACCESS));
        base.grant_origins
            .entry((ACCESS, access.to_string()))
            .or_insert(origin);
    }
    match capabilities.unrestricted {
        Some(true) => {
            policy.grants.lift_restrictions();
            stated.push(UNRESTRICTED);
        }
        Some(false) => {
            return Err(document.invalid(
                UNRESTRICTED,
                "only `true` is valid, since a file cannot take grants away",
            ));
        }
        None => {}
    }
    for (grant, line) in reader.grants("capabilities", capabilities)? {
        let origin = Origin::File(document.path.into(), line);
        base.grant_origins
            .entry((grant.key(), grant.to_string()))
            .or_insert(origin);
        policy.grants.insert(grant);
    }
    for root in capabilities.fs.read.iter().chain(&capabilities.fs.write) {
        policy
            .grants
            .note_links_to(&reader.path("capabilities.fs", root)?);
    }
    if let Some(which) = capabilities.proc.child_env {
        policy.child_environment = which.into();
        stated.push(CHILD_ENV);
    }
    if let Some(storage) = &capabilities.kv {
        let kv = apply_storage(policy.grants.kv().cloned(), reader, storage, &mut stated)?;
        policy.grants = std::mem::take(&mut policy.grants).allow_kv(kv);
    }
    for (limit, value) in reader.limits(&file.limits)? {
        policy.limits = limit.set(policy.limits, value);
        stated.push(limit.key());
    }
    apply_service(&mut policy.service, reader, &file.service, &mut stated)?;
    let origin = |key| (key, Origin::File(document.path.into(), document.line(key)));
    base.origins.extend(stated.into_iter().map(origin));
    Ok(base)
}

fn apply_service(
    limits: &mut ServiceLimits,
    reader: &Reader,
    service: &Service,
    stated: &mut Vec<&'static str>,
) -> Result<(), PolicyError> {
    let written = [
        (Share::Concurrency, &service.concurrency),
        (Share::Queue, &service.queue),
        (Share::Plugins, &service.plugins),
        (Share::PluginSize, &service.plugin_size),
        (Share::Versions, &service.versions),
    ];
    for (share, amount) in written {
        let Some(amount) = amount else { continue };
        let value = reader.amount(share.key(), share.unit(), amount)?;
        if value == Some(0) && !share.may_be_zero() {
            return Err(reader.document.invalid(share.key(), "it must not be zero"));
        }
        limits.set(share, value);
        stated.push(share.key());
    }
    Ok(())
}

fn apply_storage(
    base: Option<KvGrant>,
    reader: &Reader,
    storage: &Storage,
    stated: &mut Vec<&'static str>,
) -> Result<KvGrant, PolicyError> {
    let tenant = reader.variables.get("TENANT");
    let mut kv = base.unwrap_or_else(|| KvGrant::new(tenant.map_or("default", String::as_str)));
    if let Some(file) = &storage.file {
        kv.file = Some(reader.root(KV_FILE, file)?);
        stated.push(KV_FILE);
    }
    if let Some(namespace) = &storage.namespace {
        kv.namespace = reader.name(KV_NAMESPACE, namespace)?;
        stated.push(KV_NAMESPACE);
    }
    if let Some(quota) = &storage.quota {
        kv.quota = reader.amount(KV_QUOTA, Unit::Bytes, quota)?;
        stated.push(KV_QUOTA);
    }
    Ok(kv)
}
