//! The files, keys and variables that a call changes or looks at.

use std::path::{Component, Path, PathBuf};

use super::Question;

const COPY: &str = "files.copy";
const RENAME: &str = "files.rename";
const LINK: &str = "entries.link";

/// A part of the outside.
#[derive(Clone)]
pub(crate) enum Place {
    /// What is at a path, without what a directory holds.
    Entry(PathBuf),
    /// A path and all below it.
    Tree(PathBuf),
    Key(String),
    /// All the keys that start so.
    Keys(String),
    Variable(String),
    AllVariables,
}

/// With `.` and `..` worked out as text, since a replay cannot look at the disk.
fn plain(spelt: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in Path::new(spelt).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() => drop(path.pop()),
            _ => path.push(part),
        }
    }
    path
}

impl Question {
    fn function(&self) -> &str {
        match self {
            Self::Call { function, .. } => function,
            Self::Write(_) => "",
        }
    }

    fn interface(&self) -> &str {
        self.function().split('.').next().unwrap_or_default()
    }

    pub(super) fn is_about_places(&self) -> bool {
        matches!(self.interface(), "files" | "entries" | "kv" | "variables")
    }

    pub(super) fn has_two_paths(&self) -> bool {
        matches!(self.function(), COPY | RENAME | LINK)
    }

    /// Empty where the call has no such name, or the recording has not kept it.
    fn name(&self, position: usize) -> &str {
        match self {
            Self::Call { subject, names, .. } if names.is_empty() && position == 0 => subject,
            Self::Call { names, .. } => names.get(position).map_or("", String::as_str),
            Self::Write(_) => "",
        }
    }

    /// A name that was not kept gives the empty path, which every path lies below.
    fn tree(&self, position: usize) -> Place {
        Place::Tree(plain(self.name(position)))
    }

    /// What the answer depends on or, for a change, the first place that it names.
    pub fn place(&self) -> Option<Place> {
        let name = self.name(0);
        Some(match (self.interface(), self.function()) {
            (_, "kv.keys" | "kv.page") => Place::Keys(name.into()),
            // A program is given the variables.
            (_, "variables.all" | "processes.run" | "processes.shell" | "processes.open_pipe") => {
                Place::AllVariables
            }
            ("kv", _) => Place::Key(name.into()),
            ("variables", _) => Place::Variable(name.into()),
            _ if name.is_empty() => return None,
            (_, "files.make_directory" | "files.canonicalize")
            | (_, "entries.make_directory" | "entries.change_directory" | "entries.set_times") => {
                Place::Entry(plain(name))
            }
            ("files" | "entries", _) => self.tree(0),
            _ => return None,
        })
    }

    /// Where a copy, a move or a link takes its contents from.
    pub fn source(&self) -> Option<Place> {
        let position = usize::from(self.function() == LINK);
        self.has_two_paths().then(|| self.tree(position))
    }

    pub fn changed_places(&self) -> Vec<Place> {
        match self.function() {
            COPY => vec![self.tree(1)],
            RENAME => vec![self.tree(0), self.tree(1)],
            _ => Vec::from_iter(self.place().filter(|_| self.is_change())),
        }
    }
}
