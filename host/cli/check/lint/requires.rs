//! The rule about a `require` that finds nothing.

use std::path::{Path, PathBuf};

use super::finding::{Finding, Rule};
use super::project::{File, Project, Surroundings};
use super::sandbox::{Module, Sandbox};
use super::spelling::closest;
use super::syntax::Call;

pub fn judge(
    call: &Call,
    file: &File,
    project: &Project,
    around: &Surroundings,
    sandbox: &Sandbox,
) -> Option<Finding> {
    let (name, span) = call.required()?;
    if call.is_protected || around.may_supply_module(name) || around.declares_module(name) {
        return None;
    }
    let mut first_problem = None;
    for root in project.roots_of(file) {
        match sandbox.module(root, name) {
            Module::Missing(problem) => first_problem.get_or_insert(problem),
            _ => return None,
        };
    }
    let finding = Finding::new(Rule::MissingModule, span, first_problem?);
    if let Some(root) = file
        .roots
        .first()
        .filter(|root| is_unsearched_in(root, name, sandbox))
    {
        let root = root.display();
        let help = format!("this policy does not look beside the script; add --lib {root}");
        return Some(finding.with_help(help));
    }
    let meant = similar(name, file.roots.iter().chain(&sandbox.libraries));
    // A branch may be for a platform that has the module.
    if call.is_conditional && meant.is_none() {
        return None;
    }
    let help = match meant {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!(
            "name its directory with --lib or, if the host supplies it, declare it with --module {name}"
        ),
    };
    Some(finding.with_help(help))
}

/// Whether `root` holds a module that was not found, as under `pure` and `trusted`.
fn is_unsearched_in(root: &Path, name: &str, sandbox: &Sandbox) -> bool {
    let is_plain_file = |ending| {
        let path = root.join(name.replace('.', "/") + ending);
        path.starts_with(root) && path.symlink_metadata().is_ok_and(|found| found.is_file())
    };
    let is_library = |library: &PathBuf| library.canonicalize().ok() == root.canonicalize().ok();
    !name.contains('/')
        && [".lua", "/init.lua"].into_iter().any(is_plain_file)
        && !sandbox.libraries.iter().any(is_library)
}

/// A module whose name differs a little from `name`, in the last part.
fn similar<'a>(name: &str, roots: impl Iterator<Item = &'a PathBuf>) -> Option<String> {
    let (package, last) = name.split_at(name.rfind('.').map_or(0, |dot| dot + 1));
    if package.starts_with('.') || package.contains('/') {
        return None;
    }
    let directories = roots.filter_map(|root| root.join(package.replace('.', "/")).read_dir().ok());
    let modules: Vec<String> = directories
        .flatten()
        .filter_map(|entry| {
            let path = entry.ok()?.path();
            let file = path.file_name()?.to_str()?;
            let is_package = || path.join("init.lua").is_file();
            let module = file
                .strip_suffix(".lua")
                .or_else(|| is_package().then_some(file));
            module.map(Into::into)
        })
        .collect();
    let meant = closest(last, modules.iter().map(String::as_str))?;
    Some(format!("{package}{meant}"))
}
