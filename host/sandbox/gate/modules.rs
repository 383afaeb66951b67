//! Where the confined `require` may read: Lua files under the script's directory and the libraries.

use std::borrow::Cow;
use std::path::Path;

use super::files::{Readable, RealPath};
use super::need::{Denial, Need, Passed};
use super::search_path::in_template;
use super::{Fault, Gate};
use crate::base::advice;
use crate::policy::{Access, LanguageSurface};
use crate::sandbox::Script;

const OPERATION: &str = "require";
const MAX_NAME_BYTES: usize = 128;

pub(crate) enum Module<'a> {
    /// One that the embedder supplied.
    Embedded(&'a Script),
    File(ModuleFile<'a>),
}

/// Reading the file that a module's name led to. That takes no read grant.
pub(crate) struct ModuleFile<'a> {
    name: &'a str,
    root: RealPath,
    /// Whether the root is a library, and not the script's directory.
    is_in_library: bool,
    path: RealPath,
}

impl<'g> Need<'g> for ModuleFile<'_> {
    type Permit = Readable<'g>;

    fn target(&self) -> Cow<'_, str> {
        self.path.text()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        let (name, root, path) = (self.name, &self.root, &self.path.0);
        if path.starts_with(&root.0) || (self.is_in_library && gate.is_library_source(path)) {
            return gate.hidden_denial(path);
        }
        let root = root.text();
        Some(Denial::outright(match self.is_in_library {
            true => format!(
                "module `{name}` is a symlink that leads out of the library directory `{root}`{}",
                link_hint()
            ),
            false => format!("module `{name}` resolves outside the script directory `{root}`"),
        }))
    }

    fn into_permit(self, gate: &'g Gate, passed: Passed) -> Result<Self::Permit, Fault> {
        Ok(Readable::new(gate, self.path, passed))
    }
}

impl ModuleFile<'_> {
    /// Its real path. Nothing is read, so only a refusal is audited.
    pub fn identity(self, gate: &Gate) -> Result<String, Fault> {
        let identity = self.path.text().into_owned();
        if self.denial(gate).is_some() {
            self.permit(gate)?;
        }
        Ok(identity)
    }

    pub fn permit(self, gate: &Gate) -> Result<Readable<'_>, Fault> {
        gate.permit(OPERATION, self)
    }
}

impl Gate {
    pub fn find_module<'a>(
        &'a self,
        name: &'a str,
        script_root: Option<&Path>,
    ) -> Result<Module<'a>, Fault> {
        check_name(name)?;
        let added = &self.rules().added;
        if let Some(script) = added.lua_modules.get(name) {
            return Ok(Module::Embedded(script));
        }
        self.check_access(Access::Require)?;
        let libraries = added.libraries.iter().map(|library| library.real.as_path());
        let (stem, mut searched) = (name.replace('.', "/"), Vec::new());
        let own = script_root.map(|root| (root, false));
        for (root, is_in_library) in own.into_iter().chain(libraries.map(|root| (root, true))) {
            let root = self.follow(root)?;
            // `package.path` has the others, and the script may have taken them out.
            if self.blueprint.policy.has_search_path() && in_template(&root.0).is_some() {
                continue;
            }
            for candidate in [format!("{stem}.lua"), format!("{stem}/init.lua")] {
                let path = self.follow(root.0.join(candidate))?;
                if path.0.is_file() {
                    return Ok(Module::File(ModuleFile {
                        name,
                        root,
                        is_in_library,
                        path,
                    }));
                }
            }
            searched.push(format!(" under `{}`", root.text()));
        }
        let (searched, hint) = (
            searched.join(" or"),
            advice::hint("add a directory with", "library"),
        );
        let is_minimal = self.blueprint.policy.language() == LanguageSurface::Minimal;
        let unsearched = match is_minimal && !self.blueprint.policy.is_sealed() {
            true => "; the minimal language does not look in the script's own directory",
            false => "",
        };
        Err(Fault::invalid(format!(
            "module `{name}` not found{searched}{unsearched}{hint}"
        )))
    }

    /// One library may link to another's modules, as the directories of Debian's packages do.
    fn is_library_source(&self, real: &Path) -> bool {
        let libraries = &self.rules().added.libraries;
        real.extension().is_some_and(|kind| kind == "lua")
            && (libraries.iter()).any(|library| real.starts_with(&library.real))
    }
}

/// What to do about a module that is a symlink to a place where modules are not taken from.
pub(super) fn link_hint() -> String {
    advice::hint("add the directory that it leads to with", "library")
}

fn check_name(name: &str) -> Result<(), Fault> {
    let is_part = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    if name.len() <= MAX_NAME_BYTES && name.split('.').all(is_part) {
        return Ok(());
    }
    Err(Fault::invalid(format!(
        "invalid require target `{name}`: use up to {MAX_NAME_BYTES} letters, digits, `_` and `-`, with single dots between parts"
    )))
}
