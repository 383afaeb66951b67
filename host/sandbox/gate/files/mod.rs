//! Files: a path is resolved, judged against the roots and against what is `protected`, and then
//! reached through `place`, which follows no link. `links` has what keeps every symlink in place.

mod directory;
mod links;
mod permits;
mod place;
mod protected;
mod resolve;

use std::borrow::Cow;
use std::path::Path;

pub(crate) use self::links::{Link, check_depth};
pub(crate) use self::permits::{Movable, Readable, Replaceable, WorkingDirectory, Writable};
pub(crate) use self::place::Place;
pub(crate) use self::resolve::RealPath;
use super::need::{Denial, Need, Passed};
use super::{Fault, Gate};
use crate::policy::parts::{FS_READ, FS_WRITE};

/// Reading a file, or listing a directory.
pub(crate) struct Read(pub RealPath);

/// Creating a file or a directory, or changing what a file holds.
pub(crate) struct Write(pub RealPath);

/// Starting a child process in a directory. Either kind of root allows it.
pub(crate) struct WorkIn(pub RealPath);

impl<'g> Need<'g> for Read {
    type Permit = Readable<'g>;

    fn target(&self) -> Cow<'_, str> {
        self.0.text()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        gate.reading_denial(&self.0)
    }

    fn into_permit(self, gate: &'g Gate, passed: Passed) -> Result<Self::Permit, Fault> {
        self.0.check_kind()?;
        Ok(Readable::new(gate, self.0, passed))
    }
}

impl Need<'_> for Write {
    type Permit = Writable;

    fn target(&self) -> Cow<'_, str> {
        self.0.text()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        gate.writing_denial(&self.0)
    }

    fn into_permit(self, _: &Gate, _: Passed) -> Result<Self::Permit, Fault> {
        self.0.check_kind()?;
        Ok(Writable(self.0))
    }
}

impl Need<'_> for WorkIn {
    type Permit = WorkingDirectory;

    fn target(&self) -> Cow<'_, str> {
        self.0.text()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        match gate.grants().can_write(&self.0.0) {
            true => gate.writing_denial(&self.0),
            false => gate.reading_denial(&self.0),
        }
    }

    fn into_permit(self, _: &Gate, _: Passed) -> Result<Self::Permit, Fault> {
        let path = self.0.0;
        // Otherwise a missing directory would read as a missing program.
        place::open_directory(&path).map_err(|cause| Fault::io(&path, &cause))?;
        Ok(WorkingDirectory(path))
    }
}

impl Gate {
    fn reading_denial(&self, path: &RealPath) -> Option<Denial> {
        if !self.grants().can_read(&path.0) {
            return Some(outside(
                self,
                path,
                "read",
                FS_READ,
                self.grants().read_roots(),
            ));
        }
        self.hidden_denial(&path.0)
    }

    fn writing_denial(&self, path: &RealPath) -> Option<Denial> {
        if !self.grants().can_write(&path.0) {
            return Some(outside(
                self,
                path,
                "write",
                FS_WRITE,
                self.grants().write_roots(),
            ));
        }
        self.fixed_denial(&path.0)
    }
}

fn outside<'a>(
    gate: &Gate,
    path: &RealPath,
    kind: &str,
    grant: &'static str,
    roots: impl Iterator<Item = &'a Path>,
) -> Denial {
    let granted = match roots.map(Path::to_string_lossy).collect::<Vec<_>>() {
        roots if roots.is_empty() => "none are granted".into(),
        roots => roots.join(", "),
    };
    let path = match gate.may_name(&path.0) {
        true => format!("`{}`", path.shown()),
        false => "the path".into(),
    };
    let reason = format!("{path} is outside the granted {kind} roots: {granted}");
    Denial::lacking(grant, &reason, "it")
}
