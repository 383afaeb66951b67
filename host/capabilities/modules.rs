//! Finding the source of a module for the confined `require`.

use std::path::PathBuf;

use super::files::{read_all, resolve};
use crate::Script;
use crate::sandbox::wit::modules;
use crate::sandbox::{BYTE, Fault, Gate, Host, Need, per};

const MAX_NAME_BYTES: usize = 128;

enum Module<'a> {
    Embedded(&'a Script),
    File(PathBuf),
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

struct Finder<'a> {
    gate: &'a Gate,
    script_root: Option<&'a PathBuf>,
}

impl Finder<'_> {
    fn find(&self, name: &str) -> Result<Module<'_>, Fault> {
        check_name(name)?;
        let options = &self.gate.blueprint.options;
        if let Some(script) = options.lua_modules.get(name) {
            return Ok(Module::Embedded(script));
        }
        let (stem, mut searched) = (name.replace('.', "/"), Vec::new());
        for root in self.script_root.into_iter().chain(&options.libraries) {
            let root = resolve(self.gate, root)?;
            for candidate in [format!("{stem}.lua"), format!("{stem}/init.lua")] {
                let path = resolve(self.gate, &root.join(candidate))?;
                if !path.is_file() {
                    continue;
                }
                if !path.starts_with(&root) {
                    let refusal = format!(
                        "module `{name}` resolves outside the script directory `{}`",
                        root.display()
                    );
                    self.gate.permit(
                        "require",
                        Need::Judged(&path.to_string_lossy(), Some(&refusal)),
                    )?;
                }
                return Ok(Module::File(path));
            }
            searched.push(format!(" under `{}`", root.display()));
        }
        let searched = searched.join(" or");
        Err(Fault::invalid(format!(
            "module `{name}` not found{searched} (add a directory with --lib)"
        )))
    }
}

impl modules::Host for Host {
    async fn resolve(&mut self, name: String) -> Result<String, Fault> {
        let finder = Finder {
            gate: &self.gate,
            script_root: self.carried.require_root.as_ref(),
        };
        let identity = async {
            Ok(match finder.find(&name)? {
                Module::Embedded(script) if script.name() != Script::DEFAULT_NAME => {
                    script.name().into()
                }
                Module::Embedded(_) => name.clone(),
                Module::File(path) => path.to_string_lossy().into(),
            })
        };
        self.gate.pass(&[&name], identity).await
    }

    async fn source(&mut self, name: String) -> Result<Vec<u8>, Fault> {
        let gate = &*self.gate;
        let finder = Finder {
            gate,
            script_root: self.carried.require_root.as_ref(),
        };
        gate.pass(&[&name], async {
            match finder.find(&name)? {
                Module::Embedded(script) => {
                    gate.charge(per(BYTE, script.source().len()))?;
                    Ok(script.source().into())
                }
                Module::File(path) => {
                    gate.permit("require", Need::Judged(&path.to_string_lossy(), None))?;
                    read_all(gate, &path).await
                }
            }
        })
        .await
    }
}
