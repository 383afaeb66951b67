//! A script and its modules as one WASI command.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::data;
use crate::base::{Error, ResourceLimits, Result};
use crate::engine::Engine;
use crate::policy::{LanguageSurface, Policy};
use crate::sandbox::{ROCKS, Runtime, Script, policy_options};

static COMMAND: &[u8] = include_bytes!("../component/command.wasm");

const MAX_SOURCE_BYTES: usize = 16 << 20;
/// For compiling only: whether a script fits its own limit shows when it runs.
const COMPILER_MEMORY: u64 = 1 << 30;

/// Source text by relative path.
type Directory = BTreeMap<String, String>;

/// Makes a `wasi:cli/command` component from a script and the modules that it can `require`.
///
/// ```
/// use airsl_wasm::{Policy, Script, portable::Pack};
///
/// let component = Pack::new(Script::from_source("print(arg[1])")).build(&Policy::confined())?;
/// assert!(component.starts_with(b"\0asm"));
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Pack {
    script: Script,
    libraries: Vec<PathBuf>,
}

impl Pack {
    /// Packs `script` and, except on the minimal surface, every module under its root.
    pub fn new(script: Script) -> Self {
        Self {
            script,
            libraries: Vec::new(),
        }
    }

    /// Also packs every module under `directory`, to be searched after those given before.
    pub fn library(mut self, directory: impl Into<PathBuf>) -> Self {
        self.libraries.push(directory.into());
        self
    }

    /// Compiles every file, and gives the component. The same files give the same bytes.
    ///
    /// It takes the policy's language surface, features, instruction limit and memory limit. The sources may
    /// hold 16 MiB in all.
    pub fn build(&self, policy: &Policy) -> Result<Vec<u8>> {
        if policy.is_sealed() {
            let reason = "a sealed policy cannot be packed: only this program's own host can withhold access";
            return Err(Error::Config(reason.into()));
        }
        let mut sources = Sources::new()?;
        let source = sources.admit(&self.script)?;
        let root = self
            .script
            .root
            .iter()
            .filter(|_| policy.language() != LanguageSurface::Minimal);
        let with_rocks = |library: &PathBuf| {
            let rocks = Some(library.join(ROCKS))
                .filter(|rocks| policy.has_search_path() && rocks.is_dir());
            [library.clone()].into_iter().chain(rocks)
        };
        let directories = root
            .cloned()
            .chain(self.libraries.iter().flat_map(with_rocks))
            .map(|root| sources.under(&root))
            .collect::<Result<Vec<_>>>()?;
        let name = self.script.name();
        // Read by `guest/src/command/bundle.rs`, which is always in the same component.
        let bundle = (
            match policy.language() {
                LanguageSurface::Minimal => "minimal",
                LanguageSurface::Restricted => "restricted",
                LanguageSurface::Full => "full",
            },
            policy_options(policy).collect::<Vec<_>>(),
            policy.limits().memory(),
            policy.limits().instructions(),
            policy.grants().is_unrestricted(),
            // Where the script lay on this machine is no part of it.
            name.rsplit('/').next().unwrap_or(name),
            source,
            directories,
        );
        let bundle = rmp_serde::to_vec(&bundle).expect("strings and numbers always encode");
        Ok(data::append(COMMAND, &bundle).expect("the embedded component is well formed"))
    }
}

/// Checks and counts what goes in.
struct Sources {
    compiler: Engine,
    bytes: usize,
}

impl Sources {
    fn new() -> Result<Self> {
        let limits = ResourceLimits::none().with_memory(Some(COMPILER_MEMORY));
        let runtime = Runtime::builder().pooling(false).build()?;
        let builder = Engine::builder().policy(Policy::confined().with_limits(limits));
        Ok(Self {
            compiler: builder.runtime(&runtime).build()?,
            bytes: 0,
        })
    }

    fn admit(&mut self, script: &Script) -> Result<String> {
        self.bytes += script.source().len();
        if self.bytes > MAX_SOURCE_BYTES {
            return Err(Error::Config(format!(
                "with `{}` the Lua files to pack exceed 16 MiB; give the script a directory of its own",
                script.name()
            )));
        }
        self.compiler.check(script).result?;
        // What compiled is UTF-8, so nothing is replaced.
        Ok(String::from_utf8_lossy(script.source()).into())
    }

    /// The files that `require` could name. As there, no link may lead out of `root`.
    fn under(&mut self, root: &Path) -> Result<Directory> {
        let unreadable = |path: &Path, cause| Error::Unreadable {
            path: path.into(),
            cause,
        };
        let real_root = root
            .canonicalize()
            .map_err(|cause| unreadable(root, cause))?;
        if !real_root.is_dir() {
            return Err(unreadable(root, io::ErrorKind::NotADirectory.into()));
        }
        let stays_inside = |entry: &DirEntry| {
            !entry.path_is_symlink()
                || entry
                    .path()
                    .canonicalize()
                    .is_ok_and(|real| real.starts_with(&real_root))
        };
        let mut directory = Directory::new();
        let walk = WalkDir::new(root)
            .min_depth(1)
            .follow_links(true)
            .sort_by_file_name();
        for entry in walk
            .into_iter()
            .filter_entry(|entry| can_be_named(entry) && stays_inside(entry))
        {
            let entry = match entry {
                Ok(entry) => entry,
                // A link that leads nowhere, or round in a circle, holds no further module.
                Err(cause) if cause.path().is_some_and(Path::is_symlink) => continue,
                Err(cause) => return Err(unreadable(root, cause.into())),
            };
            if let (true, Ok(path)) = (entry.file_type().is_file(), entry.path().strip_prefix(root))
            {
                let source = self.admit(&Script::from_file(entry.path())?)?;
                directory.insert(path.to_string_lossy().into(), source);
            }
        }
        Ok(directory)
    }
}

/// Whether the entry can be one part of a module's name.
fn can_be_named(entry: &DirEntry) -> bool {
    let suffix = if entry.file_type().is_dir() {
        ""
    } else {
        ".lua"
    };
    let part = entry
        .file_name()
        .to_str()
        .and_then(|name| name.strip_suffix(suffix));
    part.is_some_and(|part| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    })
}
