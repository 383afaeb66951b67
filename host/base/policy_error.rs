//! Why a policy file or a manifest was refused.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::text::continued;

/// A fault in a policy file or a manifest, or a policy that exceeds its ceiling.
///
/// Its `Display` starts with `FILE:LINE:` where they are known, and is safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyError(Box<Details>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Details {
    file: Option<PathBuf>,
    line: Option<usize>,
    key: Option<String>,
    message: String,
    excesses: Vec<Excess>,
}

impl PolicyError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            message: message.to_string(),
            ..Details::default()
        }))
    }

    pub(crate) fn unreadable(noun: &str, file: &Path, cause: impl fmt::Display) -> Self {
        Self::new(format!("cannot read {noun} `{}`: {cause}", file.display())).in_file(file)
    }

    pub(crate) fn in_file(mut self, file: &Path) -> Self {
        self.0.file = Some(file.into());
        self
    }

    pub(crate) fn at(mut self, file: &Path, line: usize) -> Self {
        self.0.line = Some(line);
        self.in_file(file)
    }

    pub(crate) fn about(mut self, key: &str) -> Self {
        self.0.key = Some(key.into());
        self
    }

    pub(crate) fn with_excesses(mut self, excesses: Vec<Excess>) -> Self {
        self.0.excesses = excesses;
        self
    }

    /// The file at fault.
    pub fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.line
    }

    /// The key at fault, such as `limits.memory`.
    pub fn key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    /// Everything that exceeds the ceiling; empty for any other fault.
    pub fn excesses(&self) -> &[Excess] {
        &self.0.excesses
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(file), Some(line)) = (self.file(), self.line()) {
            write!(f, "{}:{line}: ", continued(&file.to_string_lossy()))?;
        }
        f.write_str(&continued(&self.0.message))?;
        self.excesses()
            .iter()
            .try_for_each(|excess| write!(f, "\n  {}", continued(&excess.to_string())))
    }
}

impl std::error::Error for PolicyError {}

/// Something that one policy allows and another does not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Excess {
    /// The key in a policy file, such as `capabilities.fs.read`.
    pub key: &'static str,
    /// The value, or the entry of a list, that goes too far.
    pub value: String,
    /// What the other policy has under that key.
    pub allowed: String,
    /// Where the value was set, if the policy was loaded from files.
    pub origin: Option<Origin>,
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(origin) = &self.origin {
            write!(f, "{origin}: ")?;
        }
        write!(
            f,
            "{} = {} (allowed: {})",
            self.key, self.value, self.allowed
        )
    }
}

/// Where a value was set. It serializes as it displays.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// Nothing sets it. Fuel then follows the instruction limit.
    Default,
    /// The preset of this name.
    Preset(&'static str),
    /// This file, at this line.
    File(PathBuf, usize),
    /// A default that was lowered to fit the ceiling in this file.
    Ceiling(PathBuf),
    /// A flag, or the closure given to [`PolicyLoader::load_with`](crate::PolicyLoader::load_with).
    Override,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Preset(name) => write!(f, "preset {name}"),
            Self::File(file, line) => write!(f, "{}:{line}", file.display()),
            Self::Ceiling(file) => write!(f, "lowered to {}", file.display()),
            Self::Override => f.write_str("flag"),
        }
    }
}

impl Serialize for Origin {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// `; did you mean `X`?` for the candidate that `word` most likely misspells, or else nothing.
pub(crate) fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST_MISSPELLING: usize = 128;
    const LEAST_LIKENESS: f64 = 0.7;
    if word.len() > LONGEST_MISSPELLING {
        return String::new();
    }
    let word = word.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        match strsim::damerau_levenshtein(&word, &candidate) {
            0 => 2.0,
            1 => 1.0,
            _ => strsim::jaro_winkler(&word, &candidate),
        }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(likeness, _)| *likeness >= LEAST_LIKENESS)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(String::new(), |(_, nearest)| {
            format!("; did you mean `{nearest}`?")
        })
}
