//! What needs no grant, and so is withheld only by a sealed policy.

use std::fmt;
use std::str::FromStr;

use crate::base::Error;

/// Something that every script may use, unless its policy is [sealed](crate::Policy::sealed).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Access {
    /// Reading standard input.
    Stdin,
    /// Writing to standard output, and `print`.
    Stdout,
    /// Writing to standard error.
    Stderr,
    /// Reading any clock.
    Clock,
    /// Learning the name of the working directory.
    Cwd,
    /// Loading modules from files.
    Require,
    /// Named time zones, and the host's own.
    Zones,
}

impl Access {
    pub(crate) const ALL: [Self; 7] = [
        Self::Stdin,
        Self::Stdout,
        Self::Stderr,
        Self::Clock,
        Self::Cwd,
        Self::Require,
        Self::Zones,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Stdin => "stdin",
            Self::Stdout => "stdout",
            Self::Stderr => "stderr",
            Self::Clock => "clock",
            Self::Cwd => "cwd",
            Self::Require => "require",
            Self::Zones => "zones",
        }
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Access {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.into_iter().find(|access| access.name() == name);
        known.ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::Config(format!(
                "`{name}` is not a kind of access; the kinds are {names}"
            ))
        })
    }
}
