//! Where things are in a workspace.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Dir;
use walkdir::{DirEntry, WalkDir};

use super::{AgentError, Result, TYPE_STUBS};
use crate::Script;

const ENTRY: &str = "agent.lua";
/// Not under `agents/`, where each write would reload the schedule.
const DATA: &str = ".agent-data";

pub(super) struct Workspace {
    /// Absolute, UTF-8 and free of symlinks.
    pub root: PathBuf,
}

fn visible(folder: &Path, depth: usize) -> impl Iterator<Item = DirEntry> + use<> {
    let walk = WalkDir::new(folder)
        .min_depth(1)
        .max_depth(depth)
        .sort_by_file_name()
        .into_iter();
    walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .flatten()
}

impl Workspace {
    pub fn open(path: &Path) -> Result<Self> {
        let cause = match path.canonicalize() {
            Ok(root) if !root.is_dir() => "it is not a folder".into(),
            Ok(root) if root.to_str().is_none() => "its path is not UTF-8".into(),
            Ok(root) => return Ok(Self { root }),
            Err(cause) => cause.to_string(),
        };
        Err(AgentError::Invalid(format!(
            "cannot use the workspace `{}`: {cause}",
            path.display()
        )))
    }

    /// Each agent's `agent.lua`, by name.
    pub fn agents(&self) -> BTreeMap<String, PathBuf> {
        let mut found = BTreeMap::new();
        for folder in visible(&self.root.join("agents"), 1)
            .chain(visible(&self.root.join("skills"), usize::MAX))
        {
            let file = folder.path().join(ENTRY);
            if let Some(name) = folder.file_name().to_str().filter(|_| file.is_file()) {
                found.entry(name.to_owned()).or_insert(file);
            }
        }
        found
    }

    pub fn find(&self, name: &str) -> Result<PathBuf> {
        let mut agents = self.agents();
        agents.remove(name).ok_or_else(|| {
            let known = agents.into_keys().collect::<Vec<_>>().join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            AgentError::NotFound(format!(
                "there is no agent `{name}` in `{}`; it has {known}",
                self.root.display()
            ))
        })
    }

    pub fn crontab(&self) -> PathBuf {
        self.root.join("agents/crontab.lua")
    }

    pub fn relative(&self, file: &Path) -> String {
        file.strip_prefix(&self.root)
            .unwrap_or(file)
            .to_string_lossy()
            .into()
    }

    /// Reads a Lua file, which a symlink must not place outside the workspace.
    pub fn script(&self, file: &Path) -> Result<Script> {
        let name = self.relative(file);
        let open = || {
            let real = file.canonicalize()?;
            match real.strip_prefix(&self.root) {
                Ok(inside) if real.is_file() && !inside.starts_with(DATA) => {
                    self.directory()?.open(inside)
                }
                _ => Err(io::Error::other("it is not a file inside the workspace")),
            }
        };
        let opened = open()
            .map_err(|cause| AgentError::Invalid(format!("cannot read `{name}`: {cause}")))?;
        Script::from_reader(&name, opened).map_err(|cause| AgentError::script(name, cause))
    }

    fn directory(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())
    }

    pub fn data(&self) -> PathBuf {
        self.root.join(DATA)
    }

    /// Makes room for one of the host's databases. A workspace may come with symlinks planted there.
    pub fn data_file(&self, name: &str) -> io::Result<PathBuf> {
        use std::os::unix::fs::DirBuilderExt;
        let (folder, file) = (self.data(), self.data().join(name));
        let refuse = |cause: &dyn std::fmt::Display| {
            io::Error::other(format!("cannot use `{}`: {cause}", file.display()))
        };
        if folder.is_symlink() || file.is_symlink() {
            return Err(refuse(&"it is reached through a symlink"));
        }
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .map_err(|cause| refuse(&cause))?;
        Ok(file)
    }

    /// Differs after any change under `agents/`.
    pub fn fingerprint(&self) -> Vec<(PathBuf, Option<(u64, SystemTime)>)> {
        let stamp = |path: &Path| {
            path.metadata()
                .ok()
                .and_then(|file| Some((file.len(), file.modified().ok()?)))
        };
        let entries = visible(&self.root.join("agents"), usize::MAX);
        entries
            .map(|entry| (entry.path().to_owned(), stamp(entry.path())))
            .collect()
    }

    pub fn install_types(&self) -> Result<PathBuf> {
        const FILE: &str = "agents/.types/ghost.lua";
        let write = || {
            let root = self.directory()?;
            root.create_dir_all("agents/.types/ghost")?;
            for (module, class) in [("nudges", "GhostNudges"), ("template", "GhostTemplate")] {
                let text = format!(
                    "---@meta ghost.{module}\n\n---@type {class}\nlocal {module}\nreturn {module}\n"
                );
                root.write(format!("agents/.types/ghost/{module}.lua"), text)?;
            }
            root.create(FILE)?.write_all(TYPE_STUBS.as_bytes())
        };
        write()
            .map_err(|cause| AgentError::Store(format!("cannot write `{FILE}`: {cause}").into()))?;
        Ok(self.root.join(FILE))
    }
}
