//! Child processes: which program a name means, and what environment it gets.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use tokio::process::Command;

use super::files::WorkingDirectory;
use super::need::{Denial, Need, Passed};
use super::variables::{Assignment, Overlay};
use super::{Fault, Gate};
use crate::policy::parts::PROC_RUN;
use crate::policy::{ChildEnvironment, SecretSource};
use crate::sandbox::{BYTE, NAME_BYTE, SYSTEM_CALL, per};

/// What `execvp` searches when `PATH` is unset.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// The grant that `os.execute` and `io.popen` need.
pub(crate) const SHELL: &str = "sh";

/// Running the program that is spelt exactly so.
pub(crate) struct Program<'a>(pub &'a str);

pub(crate) struct GrantedProgram<'a> {
    gate: &'a Gate,
    name: &'a str,
}

impl<'g> Need<'g> for Program<'g> {
    type Permit = GrantedProgram<'g>;

    fn target(&self) -> Cow<'_, str> {
        self.0.into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        let (grants, nouns) = (gate.grants(), ("executables", "executables"));
        (!grants.can_run(self.0))
            .then(|| Denial::unlisted(PROC_RUN, self.0, nouns, grants.programs()))
    }

    fn into_permit(self, gate: &'g Gate, _: Passed) -> Result<Self::Permit, Fault> {
        Ok(GrantedProgram { gate, name: self.0 })
    }
}

impl GrantedProgram<'_> {
    /// Where it is on `PATH`.
    pub fn which(&self, overlay: &Overlay) -> Result<Option<PathBuf>, Fault> {
        search_path(overlay).map_or(Ok(None), |directories| {
            search(self.gate, &directories, self.name, is_executable)
        })
    }

    /// The file is chosen first, so that the child's own directory and variables cannot change it.
    pub fn command(
        &self,
        overlay: &Overlay,
        variables: &[Assignment],
        directory: Option<&WorkingDirectory>,
    ) -> Result<Command, Fault> {
        let found = self.find(overlay)?.ok_or(Errno::NOENT.into());
        let path = found.and_then(|path| {
            // A bare name would be searched for again. Otherwise a script's `$0` stays as it was spelt.
            let moves = directory.is_some() || self.gate.changed_directory().is_some();
            if moves || path.parent() == Some(Path::new("")) {
                std::path::absolute(path)
            } else {
                Ok(path)
            }
        });
        let path = path.map_err(|cause| Fault::io(self.name, &cause))?;
        let mut command = self.at_path(&path, overlay)?;
        command.envs(variables.iter().map(|set| (set.name, set.value)));
        if let Some(directory) = directory {
            command.current_dir(directory.path());
        }
        Ok(command)
    }

    fn find(&self, overlay: &Overlay) -> Result<Option<PathBuf>, Fault> {
        if self.name.contains('/') {
            return Ok(Some(self.name.into()));
        }
        let directories = search_path(overlay).unwrap_or_else(|| DEFAULT_PATH.into());
        match search(self.gate, &directories, self.name, is_executable)? {
            // Trying a file that cannot be run tells the user more than "not found".
            None => search(self.gate, &directories, self.name, Path::is_file),
            found => Ok(found),
        }
    }

    fn at_path(&self, path: &Path, overlay: &Overlay) -> Result<Command, Fault> {
        let (policy, grants) = (&self.gate.blueprint.policy, self.gate.grants());
        let mut command = Command::new(path);
        command.arg0(self.name);
        if let Some(directory) = self.gate.changed_directory() {
            command.current_dir(directory);
        }
        if policy.child_environment() == ChildEnvironment::Granted && !grants.is_unrestricted() {
            let granted = self.gate.granted_variables();
            let names = granted.iter().map(String::as_str).chain(["PATH"]);
            command
                .env_clear()
                .envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
        }
        // A granted `env` or shell would otherwise read out what the script must never see.
        for source in grants.secret_sources() {
            if let SecretSource::Variable(name) = source {
                command.env_remove(name);
            }
        }
        self.gate.charge(per(BYTE, overlay.bytes))?;
        for (name, value) in &overlay.values {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Ok(command)
    }
}

impl Gate {
    /// The system's shell, set to run `line`, if [`SHELL`] is granted.
    pub fn permit_shell(&self, overlay: &Overlay, line: &str) -> Result<Command, Fault> {
        let shell = self.permit("proc.run", Program(SHELL))?;
        // As in airsl, a trusted script's `os` and `io` know nothing of `env.set`.
        let untouched = Overlay::default();
        let is_trusted = self.grants().is_unrestricted();
        let overlay = if is_trusted { &untouched } else { overlay };
        let mut command = shell.at_path("/bin/sh".as_ref(), overlay)?;
        command.args(["-c", line]);
        Ok(command)
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn search_path(overlay: &Overlay) -> Option<OsString> {
    match overlay.values.get("PATH") {
        Some(overlaid) => overlaid.clone().map(OsString::from),
        None => std::env::var_os("PATH"),
    }
}

fn search(
    gate: &Gate,
    directories: &OsStr,
    name: &str,
    wanted: fn(&Path) -> bool,
) -> Result<Option<PathBuf>, Fault> {
    gate.charge(per(BYTE, directories.len()))?;
    for directory in std::env::split_paths(directories) {
        let candidate = directory.join(name);
        gate.charge(SYSTEM_CALL + per(NAME_BYTE, candidate.as_os_str().len()))?;
        if wanted(&candidate) {
            return Ok(Some(candidate));
        }
    }
    Ok(None)
}
