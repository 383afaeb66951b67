//! Values that the host uses for a script, and that the script never sees.

use std::fmt;
use std::path::{Path, PathBuf};

use super::{ChildEnvironment, HostPattern, Policy};
use crate::base::paths::Route;

/// Where the host finds a secret. It looks again on each use, so a new value applies at once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SecretSource {
    /// One of the host's environment variables.
    Variable(String),
    /// A text file, which no granted root may hold.
    File(PathBuf),
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => name.fmt(f),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// A header that the host adds to a script's requests, with a value that the script cannot read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct SecretHeader {
    /// The requests that get it.
    pub host: HostPattern,
    /// The header's name.
    pub header: String,
    /// The host's environment variable that holds the secret, unless there is a `file`.
    pub variable: String,
    /// The file that holds the secret.
    pub file: Option<PathBuf>,
    /// Text to put before the secret, such as `Bearer `.
    pub prefix: String,
}

impl SecretHeader {
    /// A header whose whole value is the variable's.
    pub fn new(host: HostPattern, header: impl Into<String>, variable: impl Into<String>) -> Self {
        Self {
            host,
            header: header.into(),
            variable: variable.into(),
            file: None,
            prefix: String::new(),
        }
    }

    /// A header whose whole value is what the file holds.
    pub fn from_file(host: HostPattern, header: impl Into<String>, file: impl AsRef<Path>) -> Self {
        Self {
            file: Some(file.as_ref().into()),
            ..Self::new(host, header, "")
        }
    }

    /// Puts text before the secret.
    pub fn with_prefix(self, prefix: impl Into<String>) -> Self {
        Self {
            prefix: prefix.into(),
            ..self
        }
    }

    pub(crate) fn source(&self) -> SecretSource {
        match &self.file {
            Some(file) => SecretSource::File(file.clone()),
            None => SecretSource::Variable(self.variable.clone()),
        }
    }
}

impl fmt::Display for SecretHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (header, prefix, source) = (&self.header, &self.prefix, self.source());
        write!(f, "{header}: {prefix}<{source}> for {}", self.host)
    }
}

/// Another way for a script to get at a secret.
#[derive(Clone, Copy)]
pub(crate) enum Leak {
    Unrestricted,
    GrantedVariable,
    InheritedByChildren,
    WithinRoot,
}

impl Policy {
    pub(crate) fn leak_of(&self, source: &SecretSource) -> Option<Leak> {
        let grants = &self.grants;
        let is_inherited = self.child_environment == ChildEnvironment::Inherit
            && grants.programs().next().is_some();
        match source {
            _ if grants.is_unrestricted() => Some(Leak::Unrestricted),
            SecretSource::Variable(name) if grants.can_use_variable(name) => {
                Some(Leak::GrantedVariable)
            }
            SecretSource::Variable(_) => is_inherited.then_some(Leak::InheritedByChildren),
            // Hiding the one file would not do: a new value is first written beside it, or its link.
            SecretSource::File(file) => {
                let route = Route::of(file)?;
                let mut places = route.links.iter().chain([&route.real]);
                places
                    .any(|place| grants.can_read(place) || grants.can_write(place))
                    .then_some(Leak::WithinRoot)
            }
        }
    }
}
