//! The keys that a file may also use with a meaning of its own: `extensions`, `policy` and `retry`.
//!
//! Unknown keys are ignored, so a project may have had these first. Each is read by itself, and a
//! form that is not ours gets a warning and fails nothing else.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::files::{at, read_yaml};
use super::retry::RetrySpec;
use crate::PolicyLoader;
use crate::events::error::invalid;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExtensionEntry {
    pub path: PathBuf,
    pub provides: Vec<String>,
}

/// What an `agent.yaml` says under `policy`.
#[derive(Clone, Debug)]
pub enum PolicyChoice {
    /// Nothing, so the agent has the worker's.
    Workers,
    /// A file, or the name of a preset.
    Named(PathBuf),
    /// Something else. It may have been meant to hold the agent back, so the agent has no grants.
    Unknown,
}

fn read_or_warn<T: DeserializeOwned>(
    file: &Path,
    key: &str,
    warnings: &mut Vec<String>,
) -> Option<T> {
    let warn = |cause| warnings.push(format!("{cause}; `{key}` is ignored"));
    read_yaml(file)
        .map_err(|error| error.message)
        .map_err(warn)
        .ok()
}

pub fn extensions(file: &Path, warnings: &mut Vec<String>) -> Vec<ExtensionEntry> {
    #[derive(Deserialize)]
    struct Key {
        extensions: Option<Vec<ExtensionEntry>>,
    }
    let key: Option<Key> = read_or_warn(file, "extensions", warnings);
    key.and_then(|key| key.extensions).unwrap_or_default()
}

pub fn retry(file: &Path, warnings: &mut Vec<String>) -> Option<RetrySpec> {
    #[derive(Deserialize)]
    struct Key {
        retry: Option<RetrySpec>,
    }
    read_or_warn::<Key>(file, "retry", warnings)?.retry
}

pub fn policy(file: &Path, warnings: &mut Vec<String>) -> PolicyChoice {
    #[derive(Deserialize)]
    struct Key {
        policy: Option<PathBuf>,
    }
    let cause = match read_yaml(file).map(|key: Key| key.policy) {
        Ok(None) => return PolicyChoice::Workers,
        Ok(Some(name)) if PolicyLoader::is_preset(&name) => return PolicyChoice::Named(name),
        Ok(Some(name)) => match file.with_file_name("").join(name) {
            path if path.is_file() => return PolicyChoice::Named(path),
            path => format!(
                "it is not a preset, and there is no file {}",
                path.display()
            ),
        },
        Err(_) => "it is not the name of a preset or of a file".into(),
    };
    let warning = invalid(format!("{cause}; the agent gets no grants"));
    warnings.push(at(file, "policy")(warning).message);
    PolicyChoice::Unknown
}
