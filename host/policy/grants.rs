//! What a script may reach outside the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use super::parts::Grant;
use super::{HostPattern, Provenance, SecretHeader, SecretSource, ToolPattern};
use crate::base::paths::Route;

/// Roots, variables, programs, hosts and storage that a script may use. Everything else is refused.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct GrantSet {
    unrestricted: bool,
    read: BTreeSet<PathBuf>,
    write: BTreeSet<PathBuf>,
    env: BTreeSet<String>,
    env_prefixes: BTreeSet<String>,
    exec: BTreeSet<String>,
    hosts: BTreeSet<HostPattern>,
    tools: BTreeSet<ToolPattern>,
    secrets: Vec<SecretHeader>,
    signing_keys: BTreeMap<String, SecretSource>,
    /// Secrets that the script may not use, and that must be kept from it all the same.
    withheld: Vec<SecretSource>,
    kv: Option<KvGrant>,
    /// The symlinks that the roots were reached through.
    links: Provenance<Vec<PathBuf>>,
}

impl GrantSet {
    /// Nothing at all.
    pub fn none() -> Self {
        Self::default()
    }

    /// Every file, variable, program and host.
    pub fn unrestricted() -> Self {
        Self {
            unrestricted: true,
            ..Self::default()
        }
    }

    /// Allows reading a file, or a directory and all below it.
    ///
    /// The root is resolved now, against the working directory. It need not exist yet.
    pub fn allow_read(mut self, root: impl AsRef<Path>) -> Self {
        self.read.extend(follow(root.as_ref(), &mut self.links));
        self
    }

    /// Allows writing, which does not imply reading. See [`allow_read`](Self::allow_read).
    pub fn allow_write(mut self, root: impl AsRef<Path>) -> Self {
        self.write.extend(follow(root.as_ref(), &mut self.links));
        self
    }

    /// Allows getting one variable, and setting it in the script's overlay.
    pub fn allow_env(mut self, name: impl Into<String>) -> Self {
        self.env.insert(name.into());
        self
    }

    /// As [`allow_env`](Self::allow_env), for every name that starts with `prefix`.
    ///
    /// An empty prefix allows nothing.
    pub fn allow_env_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.insert(Grant::VariablePrefix(prefix.into()));
        self
    }

    /// Allows running the program spelt exactly so. The program itself is not confined.
    pub fn allow_exec(mut self, program: impl Into<String>) -> Self {
        self.exec.insert(program.into());
        self
    }

    /// Allows HTTP requests to the matching hosts.
    pub fn allow_net(mut self, hosts: HostPattern) -> Self {
        self.hosts.insert(hosts);
        self
    }

    /// Adds a header that the script never sees to its requests. It grants no host by itself.
    pub fn allow_secret_header(mut self, secret: SecretHeader) -> Self {
        self.secrets.push(secret);
        self
    }

    /// Allows `hash.sign` and `hash.verify` with a key that the script knows only by `name`.
    pub fn allow_signing_key(mut self, name: impl Into<String>, source: SecretSource) -> Self {
        self.signing_keys.insert(name.into(), source);
        self
    }

    /// Allows calling tools of the engine's [`Toolbox`](crate::Toolbox). A tool is itself not confined.
    pub fn allow_tool(mut self, tools: ToolPattern) -> Self {
        self.tools.insert(tools);
        self
    }

    /// Allows the `kv` module, replacing an earlier grant of it.
    pub fn allow_kv(self, kv: KvGrant) -> Self {
        Self {
            kv: Some(kv),
            ..self
        }
    }

    /// Whether everything is allowed, whatever the lists say.
    pub fn is_unrestricted(&self) -> bool {
        self.unrestricted
    }

    /// The resolved read roots, sorted.
    pub fn read_roots(&self) -> impl Iterator<Item = &Path> {
        self.read.iter().map(PathBuf::as_path)
    }

    /// The resolved write roots, sorted.
    pub fn write_roots(&self) -> impl Iterator<Item = &Path> {
        self.write.iter().map(PathBuf::as_path)
    }

    /// The variable names, sorted.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.env.iter().map(String::as_str)
    }

    /// The prefixes of variable names, sorted.
    pub fn variable_prefixes(&self) -> impl Iterator<Item = &str> {
        self.env_prefixes.iter().map(String::as_str)
    }

    /// The programs, sorted.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.exec.iter().map(String::as_str)
    }

    /// The host patterns, sorted.
    pub fn hosts(&self) -> impl Iterator<Item = &HostPattern> {
        self.hosts.iter()
    }

    /// The secret headers, in the order given.
    pub fn secret_headers(&self) -> impl Iterator<Item = &SecretHeader> {
        self.secrets.iter()
    }

    /// The signing keys, sorted by name.
    pub fn signing_keys(&self) -> impl Iterator<Item = (&str, &SecretSource)> {
        let keys = self.signing_keys.iter();
        keys.map(|(name, source)| (name.as_str(), source))
    }

    /// The tools, sorted.
    pub fn tools(&self) -> impl Iterator<Item = &ToolPattern> {
        self.tools.iter()
    }

    /// The grant of the `kv` module.
    pub fn kv(&self) -> Option<&KvGrant> {
        self.kv.as_ref()
    }

    /// Adds a grant as it stands: a root that has been judged must not be resolved again.
    pub(crate) fn insert(&mut self, grant: Grant) {
        match grant {
            Grant::Read(root) => self.read.extend([root]),
            Grant::Write(root) => self.write.extend([root]),
            Grant::Program(name) => self.exec.extend([name]),
            Grant::Variable(name) => self.env.extend([name]),
            Grant::VariablePrefix(prefix) if prefix.is_empty() => {}
            Grant::VariablePrefix(prefix) => self.env_prefixes.extend([prefix]),
            Grant::SigningKey(name, source) => self.signing_keys.extend([(name, source)]),
            Grant::Host(host) => self.hosts.extend([host]),
            Grant::Tool(tool) => self.tools.extend([tool]),
            Grant::Secret(secret) if self.secrets.contains(&secret) => {}
            Grant::Secret(secret) => self.secrets.push(secret),
        }
    }

    /// For a root that was inserted by its real path, and that scripts may spell as `root`.
    pub(super) fn note_links_to(&mut self, root: &Path) {
        follow(root, &mut self.links);
    }

    pub(crate) fn signing_key(&self, name: &str) -> Option<&SecretSource> {
        self.signing_keys.get(name)
    }

    pub(crate) fn withhold(&mut self, secret: SecretSource) {
        self.withheld.push(secret);
    }

    /// Where every secret is, whatever it is for.
    pub(crate) fn secret_sources(&self) -> impl Iterator<Item = SecretSource> {
        let keys = self.signing_keys.values().chain(&self.withheld).cloned();
        self.secrets.iter().map(SecretHeader::source).chain(keys)
    }

    /// The variable names, and then each prefix with `*` after it.
    pub(crate) fn variable_patterns(&self) -> impl Iterator<Item = String> {
        let prefixes = self.env_prefixes.iter().map(|prefix| format!("{prefix}*"));
        self.env.iter().cloned().chain(prefixes)
    }

    /// The symlinks that the roots and the store's file were reached through.
    pub(crate) fn links(&self) -> impl Iterator<Item = &PathBuf> {
        let to_store = self.kv.iter().flat_map(|kv| &kv.links.0);
        self.links.0.iter().chain(to_store)
    }

    pub(super) fn lift_restrictions(&mut self) {
        self.unrestricted = true;
    }

    /// Whether `path`, which must be resolved already, lies in a read root.
    pub(crate) fn can_read(&self, path: &Path) -> bool {
        self.unrestricted || lies_in(&self.read, path)
    }

    /// Whether `path`, which must be resolved already, lies in a write root.
    pub(crate) fn can_write(&self, path: &Path) -> bool {
        self.unrestricted || lies_in(&self.write, path)
    }

    /// Whether the variable is granted, by its name or by a prefix.
    pub fn can_use_variable(&self, name: &str) -> bool {
        self.unrestricted || self.env.contains(name) || self.has_prefix_of(name)
    }

    pub(crate) fn has_prefix_of(&self, name: &str) -> bool {
        self.variable_prefixes()
            .any(|prefix| name.starts_with(prefix))
    }

    /// Whether the tool is granted, by its name or by a pattern.
    pub fn can_call_tool(&self, server: &str, tool: &str) -> bool {
        let name = format!("{server}.{tool}");
        self.unrestricted || self.tools().any(|granted| granted.matches(&name))
    }

    pub(crate) fn can_call_some_tool_of(&self, server: &str) -> bool {
        self.unrestricted || self.tools().any(|granted| granted.reaches_server(server))
    }

    /// Whether it has any grant of the kind that a refusal names by its policy key.
    #[cfg(feature = "events")]
    pub(crate) fn has_kind(&self, key: &str) -> bool {
        use super::parts::{ENV_READ, KV};
        let is_of_kind = |grant: Grant| match grant {
            Grant::VariablePrefix(_) => key == ENV_READ,
            grant => key == grant.key(),
        };
        self.unrestricted || (key == KV && self.kv.is_some()) || Grant::all_of(self).any(is_of_kind)
    }

    pub(crate) fn can_run(&self, program: &str) -> bool {
        self.unrestricted || self.exec.contains(program)
    }
}

/// The real path of `path`. The links on the way are added to `links`.
fn follow(path: &Path, links: &mut Provenance<Vec<PathBuf>>) -> Option<PathBuf> {
    let route = Route::of(path)?;
    links.0.extend(route.links);
    Some(route.real)
}

fn lies_in(roots: &BTreeSet<PathBuf>, path: &Path) -> bool {
    // A script may make the path deep, and a file may make the list long.
    const FEW: usize = 32;
    if roots.len() <= FEW {
        return roots.iter().any(|root| path.starts_with(root));
    }
    path.ancestors().any(|above| roots.contains(above))
}

/// One line, as `doctor` shows it: `read P; write P; env A,B; exec X,Y`.
impl fmt::Display for GrantSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.unrestricted {
            return f.write_str("unrestricted");
        }
        let mut parts = Vec::new();
        parts.extend(
            self.read
                .iter()
                .map(|root| format!("read {}", root.display())),
        );
        parts.extend(
            self.write
                .iter()
                .map(|root| format!("write {}", root.display())),
        );
        let lists: [(&str, Vec<String>); 5] = [
            ("env", self.variable_patterns().collect()),
            ("exec", self.exec.iter().cloned().collect()),
            (
                "net",
                self.hosts.iter().map(HostPattern::to_string).collect(),
            ),
            ("secrets", self.signing_keys.keys().cloned().collect()),
            ("tools", self.tools().map(ToolPattern::to_string).collect()),
        ];
        for (kind, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
            parts.push(format!("{kind} {}", names.join(",")));
        }
        parts.extend(self.kv.iter().map(|kv| format!("kv {}", kv.namespace)));
        f.write_str(&if parts.is_empty() {
            "none".into()
        } else {
            parts.join("; ")
        })
    }
}

/// A tenant's part of a key-value store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct KvGrant {
    /// The SQLite file; `None` where the embedder supplies the store.
    pub file: Option<PathBuf>,
    /// Keys in different namespaces never meet.
    pub namespace: String,
    /// The most bytes of keys and values that the namespace may hold.
    pub quota: Option<u64>,
    links: Provenance<Vec<PathBuf>>,
}

impl KvGrant {
    pub(super) const DEFAULT_QUOTA: Option<u64> = Some(16 << 20);

    /// A namespace with a quota of 16 MiB, and no file yet.
    pub fn new(namespace: impl Into<String>) -> Self {
        Self {
            file: None,
            namespace: namespace.into(),
            quota: Self::DEFAULT_QUOTA,
            links: Provenance::default(),
        }
    }

    /// Keeps it in this SQLite file, which is created on first use.
    pub fn in_file(mut self, file: impl AsRef<Path>) -> Self {
        self.file = follow(file.as_ref(), &mut self.links);
        self
    }

    /// Replaces the quota.
    pub fn with_quota(self, bytes: Option<u64>) -> Self {
        Self {
            quota: bytes,
            ..self
        }
    }
}
