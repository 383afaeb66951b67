//! Which program a child runs, and with what environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use tokio::process::Command;

use crate::ChildEnvironment;
use crate::sandbox::{BYTE, Carried, Fault, Gate, NAME_BYTE, SYSTEM_CALL, per};

/// What `execvp` searches when `PATH` is unset.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn search_path(carried: &Carried) -> Option<OsString> {
    match carried.overlay.get("PATH") {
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

pub(super) fn which(gate: &Gate, carried: &Carried, name: &str) -> Result<Option<PathBuf>, Fault> {
    search_path(carried).map_or(Ok(None), |directories| {
        search(gate, &directories, name, is_executable)
    })
}

/// The program is fixed here, so that a child's own `cwd` or `env` cannot change which one runs.
pub(super) fn for_program(
    gate: &Gate,
    carried: &Carried,
    name: &str,
    changes_directory: bool,
) -> Result<Command, Fault> {
    let found = if name.contains('/') {
        Some(name.into())
    } else {
        let directories = search_path(carried).unwrap_or_else(|| DEFAULT_PATH.into());
        match search(gate, &directories, name, is_executable)? {
            // Trying a file that cannot be run tells the user more than "not found".
            None => search(gate, &directories, name, Path::is_file)?,
            found => found,
        }
    };
    let path = found.ok_or(Errno::NOENT.into()).and_then(|path: PathBuf| {
        // A bare name would be searched for again. Otherwise a script's `$0` stays as it was spelt.
        if changes_directory || path.parent() == Some(Path::new("")) {
            std::path::absolute(path)
        } else {
            Ok(path)
        }
    });
    let mut command = at_path(
        gate,
        carried,
        &path.map_err(|cause| Fault::io(name, &cause))?,
    )?;
    command.arg0(name);
    Ok(command)
}

pub(super) fn at_path(gate: &Gate, carried: &Carried, path: &Path) -> Result<Command, Fault> {
    let policy = &gate.blueprint.policy;
    let mut command = Command::new(path);
    if policy.child_environment() == ChildEnvironment::Granted && !policy.grants().is_unrestricted()
    {
        let names = policy.grants().variables().chain(["PATH"]);
        command
            .env_clear()
            .envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
    }
    // A granted `env` or shell would otherwise read out what the script must never see.
    for secret in policy.grants().secret_headers() {
        command.env_remove(&secret.variable);
    }
    gate.charge(per(BYTE, carried.overlay_bytes))?;
    for (name, value) in &carried.overlay {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Ok(command)
}
