//! Validating a set of policy files, and finding what is valid but unwise.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use super::compare::store;
use super::loader::{CEILING_FILE, ceiling_in, entries};
use super::parts::{CHILD_ENV, Grant, KV_NAMESPACE, UNRESTRICTED};
use super::tenants::tenant_of;
use super::{ChildEnvironment, LoadedPolicy, Origin, PolicyError, PolicyLoader, SecretSource};
use crate::base::paths::resolve_root;

/// Programs whose purpose is to run what their arguments say, less any version number.
const INTERPRETERS: &[&str] = &[
    "sh",
    "ash",
    "bash",
    "busybox",
    "csh",
    "dash",
    "fish",
    "ksh",
    "nu",
    "pwsh",
    "tcsh",
    "zsh",
    "airsl",
    "airsl-wasm",
    "awk",
    "bun",
    "deno",
    "gawk",
    "java",
    "julia",
    "lua",
    "luajit",
    "mawk",
    "node",
    "nodejs",
    "npx",
    "osascript",
    "perl",
    "php",
    "pypy",
    "python",
    "Rscript",
    "ruby",
    "tclsh",
    "doas",
    "env",
    "find",
    "make",
    "nice",
    "nohup",
    "ssh",
    "su",
    "sudo",
    "timeout",
    "xargs",
];
const METADATA_SERVICE: IpAddr = IpAddr::V4(Ipv4Addr::new(169, 254, 169, 254));
/// Stands for `$TENANT` in a file that belongs to no one tenant.
const ANY_TENANT: &str = "TENANT";
/// Tenants that all share a root would otherwise give a warning for every pair.
const MOST_READERS_NAMED: usize = 5;

/// What [`PolicyLoader::review`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PolicyReview {
    /// The files that are valid.
    pub valid: Vec<PathBuf>,
    /// The faults, each once.
    pub errors: Vec<PolicyError>,
    /// Valid grants that deserve a second look.
    pub warnings: Vec<PolicyWarning>,
    /// What is unwise only if the files are run by `--policy`, and not as tenants.
    pub notes: Vec<String>,
}

/// Something that is valid but unwise.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PolicyWarning {
    /// Where it was set.
    pub origin: Origin,
    /// What it allows.
    pub message: String,
}

struct Subject {
    name: String,
    loaded: LoadedPolicy,
}

#[derive(Default)]
struct Reviewer {
    review: PolicyReview,
    subjects: Vec<Subject>,
    seen: BTreeSet<PathBuf>,
    /// Files and directories that no tenant should be able to change.
    guarded: BTreeSet<PathBuf>,
    directories: BTreeSet<PathBuf>,
    /// Where any of the files, a ceiling too, keeps a secret.
    secret_files: BTreeSet<PathBuf>,
    secret_variables: BTreeSet<String>,
}

impl PolicyLoader {
    /// Validates policy files, and directories of them, as the tenants of one host.
    ///
    /// Each file is loaded as the tenant that it is named for, unless this loader has a tenant, and
    /// under the `ceiling.toml` beside it. It warns where a tenant can write what another reads, can
    /// write to policy files, shares a `kv` namespace, or may run a shell or an interpreter.
    pub fn review(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> PolicyReview {
        let mut reviewer = Reviewer::default();
        let mut ceilings = BTreeMap::new();
        for path in paths {
            let path = path.as_ref();
            if !path.is_dir() {
                let loader = self.for_file(path, &mut ceilings);
                reviewer.add_file(&loader, path, self.tenant.as_deref().or(tenant_of(path)));
            } else if let Err(error) = reviewer.add_directory(self, path) {
                reviewer.review.errors.push(error);
            }
        }
        reviewer.finish()
    }

    /// `DIR/*.toml` has to get the verdict that `DIR` gets. `ceilings` has those found so far, by directory.
    fn for_file(&self, file: &Path, ceilings: &mut BTreeMap<PathBuf, Option<PathBuf>>) -> Self {
        if tenant_of(file).is_none() || self.directory.is_some() {
            return self.clone();
        }
        let parent = file.parent().filter(|parent| *parent != Path::new(""));
        let parent = parent.unwrap_or(Path::new("."));
        // A file can be read in a directory that cannot be listed.
        let search = || ceiling_in(parent).ok().flatten();
        let ceiling = ceilings.entry(parent.into()).or_insert_with(search);
        ceiling.iter().fold(self.clone(), Self::ceiling)
    }
}

impl Reviewer {
    fn add_directory(
        &mut self,
        loader: &PolicyLoader,
        directory: &Path,
    ) -> Result<(), PolicyError> {
        let mut files = entries(directory)?;
        files.retain(|file| is_toml(file) && !file.is_dir());
        if files.is_empty() {
            return Err(PolicyError::new(format!(
                "no policy files (*.toml) in `{}`",
                directory.display()
            )));
        }
        self.directories.extend(resolve_root(directory));
        let under_ceiling = loader
            .clone()
            .directory(directory)
            .with_ceiling_found(ceiling_in(directory)?);
        for file in &files {
            match tenant_of(file) {
                _ if !file.is_file() => {
                    self.review.errors.push(PolicyError::unreadable(
                        "policy",
                        file,
                        "it is not a regular file",
                    ));
                }
                Some(tenant) => self.add_file(&under_ceiling, file, Some(tenant)),
                None => {
                    // A ceiling or a shared base is not run, so it only has to be valid.
                    let loaded = loader.without_ceilings().tenant(ANY_TENANT).load(file);
                    self.record(file, loaded);
                    if !is_shared(file) {
                        let advice = "no tenant can have this file's name; rename it, or start it with `_` if it is a shared base";
                        self.review.warnings.push(PolicyWarning {
                            origin: Origin::File(file.clone(), 1),
                            message: advice.into(),
                        });
                    }
                }
            }
        }
        Ok(())
    }

    fn add_file(&mut self, loader: &PolicyLoader, file: &Path, tenant: Option<&str>) {
        // Two tenants may be links to one file, so only the directory is resolved.
        let parent = Path::new(".").join(file.parent().unwrap_or(file));
        let parent = resolve_root(&parent).unwrap_or(parent);
        let place = parent.join(file.file_name().unwrap_or_default());
        self.directories.extend(tenant_of(file).map(|_| parent));
        if !self.seen.insert(place) {
            return;
        }
        let loaded = loader
            .clone()
            .tenant(tenant.unwrap_or(ANY_TENANT))
            .load(file);
        if let Some(loaded) = self.record(file, loaded).filter(|_| !is_shared(file)) {
            let name = tenant.map_or_else(|| file.display().to_string(), str::to_owned);
            self.subjects.push(Subject { name, loaded });
        }
    }

    fn record(
        &mut self,
        file: &Path,
        loaded: Result<LoadedPolicy, PolicyError>,
    ) -> Option<LoadedPolicy> {
        let loaded = loaded
            .map_err(|error| self.review.errors.push(error))
            .ok()?;
        self.review.valid.push(file.into());
        self.guarded.extend(loaded.files().filter_map(resolve_root));
        for source in loaded.policy.grants().secret_sources() {
            match source {
                SecretSource::File(file) => self.secret_files.extend(resolve_root(&file)),
                SecretSource::Variable(name) => self.secret_variables.extend([name]),
            }
        }
        Some(loaded)
    }

    fn finish(mut self) -> PolicyReview {
        // A broken ceiling or base fails every tenant in the same words.
        let mut reported = BTreeSet::new();
        self.review
            .errors
            .retain(|error| reported.insert(error.to_string()));
        self.guarded.extend(self.directories.iter().cloned());
        let mut readers: BTreeMap<&Path, Vec<usize>> = BTreeMap::new();
        let mut namespaces = BTreeMap::new();
        for (index, subject) in self.subjects.iter().enumerate() {
            let grants = subject.loaded.policy.grants();
            let everything = grants.is_unrestricted().then_some(Path::new("/"));
            for root in grants.read_roots().chain(everything) {
                readers.entry(root).or_default().push(index);
            }
        }
        let stores: BTreeSet<_> = self
            .subjects
            .iter()
            .filter_map(|subject| subject.loaded.policy.grants().kv()?.file.clone())
            .collect();
        let mut warnings = Vec::new();
        for (index, Subject { name, loaded }) in self.subjects.iter().enumerate() {
            let grants = loaded.policy.grants();
            let mut warn = |key, value: &str, text: String| {
                warnings.push(PolicyWarning {
                    origin: loaded.origin(key, value),
                    message: format!("`{name}` {text}"),
                });
            };
            if grants.is_unrestricted() {
                warn(
                    UNRESTRICTED,
                    "",
                    "is unrestricted: it can write to policy files and to every tenant's data"
                        .into(),
                );
                continue;
            }
            for grant in Grant::all_of(grants) {
                for text in self.concerns(index, &grant, &readers, &stores) {
                    warn(grant.key(), &grant.to_string(), text);
                }
            }
            if loaded.policy.child_environment == ChildEnvironment::Inherit
                && grants.programs().next().is_some()
            {
                warn(
                    CHILD_ENV,
                    "",
                    "gives its child processes every variable of the host, other tenants' secrets included".into(),
                );
            }
            if let Some(kv) = grants.kv()
                && let Some(other) = namespaces.insert((&kv.file, &kv.namespace), name)
            {
                warn(
                    KV_NAMESPACE,
                    "",
                    format!(
                        "can write the kv namespace `{}`, which `{other}` reads",
                        kv.namespace
                    ),
                );
            } else if grants.kv().is_some_and(|kv| kv.namespace == "default") {
                let text =
                    "has the kv namespace `default`, which every run without a tenant shares";
                warn(KV_NAMESPACE, "", text.into());
            }
        }
        self.review.warnings.extend(warnings);
        self.review.notes = self.default_namespace_notes();
        self.review
    }

    /// A namespace that no file sets is the tenant's name, but `default` in a run with no tenant.
    fn default_namespace_notes(&self) -> Vec<String> {
        let mut by_store: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for Subject { name, loaded } in &self.subjects {
            if let Some(kv) = loaded.policy.grants().kv()
                && kv.file.is_some()
                && loaded.origin(KV_NAMESPACE, "") == Origin::Default
            {
                by_store.entry(store(kv)).or_default().push(name);
            }
        }
        let shared = by_store.into_iter().filter(|(_, names)| names.len() > 1);
        let note = |(store, names): (String, Vec<&String>)| {
            format!(
                "{} policies, `{}` and `{}` among them, set no kv.namespace in `{store}`: run without a tenant, they share the namespace `default` (set it to \"$TENANT\" to rule that out)",
                names.len(),
                names[0],
                names[1]
            )
        };
        shared.map(note).collect()
    }

    fn concerns(
        &self,
        subject: usize,
        grant: &Grant,
        readers: &BTreeMap<&Path, Vec<usize>>,
        stores: &BTreeSet<PathBuf>,
    ) -> Vec<String> {
        let mut concerns = Vec::new();
        if let Grant::Write(root) = grant {
            let names = self.other_readers(subject, root, readers);
            if !names.is_empty() {
                concerns.push(format!(
                    "can write `{grant}`, which overlaps what {} can read",
                    names.join(", ")
                ));
            }
            let is_new_tenant = is_toml(root)
                && root
                    .parent()
                    .is_some_and(|parent| self.directories.contains(parent));
            if let Some(file) = first_under(&self.guarded, root).or(is_new_tenant.then_some(root)) {
                concerns.push(format!("can write to policy files: `{}`", file.display()));
            }
        }
        if let Grant::Read(root) | Grant::Write(root) = grant
            && let Some(store) = first_under(stores, root)
        {
            concerns.push(format!(
                "has a root that holds the kv store `{}`",
                store.display()
            ));
        }
        concerns
            .extend(self.secret_within(grant).map(|secret| {
                format!("can reach `{secret}`, where another policy keeps a secret")
            }));
        if let Grant::Variable(name) = grant
            && name.ends_with('*')
        {
            concerns.push(format!(
                "is granted only a variable named `{name}`; for a prefix, use env.prefixes"
            ));
        }
        if let Grant::Host(host) = grant
            && host.covers_address(METADATA_SERVICE)
        {
            concerns.push(format!(
                "may reach {METADATA_SERVICE}, where cloud machines hand out their credentials"
            ));
        }
        if matches!(grant, Grant::Tool(tools) if tools.to_string() == "*") {
            concerns
                .push("may call every tool of every server, including those added later".into());
        }
        if let Grant::Program(program) = grant {
            if is_interpreter(program) {
                concerns.push(format!(
                    "may run `{program}`, a shell or interpreter, and so anything at all"
                ));
            }
            let grants = self.subjects[subject].loaded.policy.grants();
            if program.contains('/')
                && resolve_root(Path::new(program)).is_some_and(|file| grants.can_write(&file))
            {
                concerns.push(format!(
                    "can both write and run `{program}`, and so run anything at all"
                ));
            }
        }
        concerns
    }

    fn secret_within(&self, grant: &Grant) -> Option<String> {
        match grant {
            Grant::Read(root) | Grant::Write(root) => {
                first_under(&self.secret_files, root).map(|file| file.display().to_string())
            }
            Grant::Variable(name) => self.secret_variables.get(name).cloned(),
            Grant::VariablePrefix(prefix) => {
                let first = self.secret_variables.range(prefix.clone()..).next();
                first.filter(|name| name.starts_with(prefix)).cloned()
            }
            _ => None,
        }
    }

    /// The other tenants with a read root above, at or below `root`.
    fn other_readers(
        &self,
        subject: usize,
        root: &Path,
        readers: &BTreeMap<&Path, Vec<usize>>,
    ) -> Vec<String> {
        let above = root.ancestors().filter_map(|above| readers.get(above));
        let below = readers
            .range(root..)
            .take_while(|(read, _)| read.starts_with(root));
        let mut others = BTreeSet::new();
        for reader in above
            .chain(below.map(|(_, who)| who))
            .flatten()
            .filter(|reader| **reader != subject)
        {
            others.insert(*reader);
            if others.len() > MOST_READERS_NAMED {
                break;
            }
        }
        let name = |(position, reader): (usize, usize)| match position {
            MOST_READERS_NAMED => "and more".into(),
            _ => format!("`{}`", self.subjects[reader].name),
        };
        others.into_iter().enumerate().map(name).collect()
    }
}

fn first_under<'a>(paths: &'a BTreeSet<PathBuf>, root: &Path) -> Option<&'a PathBuf> {
    paths
        .range(root.to_owned()..)
        .next()
        .filter(|path| path.starts_with(root))
}

/// Whether `file` is named as a ceiling or a base, and so is no tenant's own.
fn is_shared(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b"_") || name.eq_ignore_ascii_case(CEILING_FILE)
}

fn is_toml(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

fn is_interpreter(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}
