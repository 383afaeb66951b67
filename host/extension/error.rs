//! Why an extension is not running.

use crate::base::text::continued;
use crate::base::{Error, PolicyError};

/// Why an extension was not loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExtensionError {
    /// The manifest is unreadable or invalid.
    #[error(transparent)]
    Manifest(#[from] PolicyError),
    /// The ceiling lacks something that it requires, or the approver vetoed it. No code ran.
    #[error("extension `{name}` was not loaded: {}", continued(.reason))]
    #[non_exhaustive]
    Denied {
        /// The extension.
        name: String,
        /// Every reason.
        reason: String,
    },
    /// The host already has an extension of this name.
    #[error("extension `{0}` was not loaded: one of that name is loaded already")]
    Duplicate(String),
    /// Its engine could not be made, or its entry script failed.
    #[error("extension `{name}` was not loaded: {error}")]
    #[non_exhaustive]
    Failed {
        /// The extension.
        name: String,
        /// What went wrong.
        error: Error,
    },
}

impl From<ExtensionError> for Error {
    fn from(error: ExtensionError) -> Self {
        match error {
            ExtensionError::Failed { error, .. } => error,
            ExtensionError::Manifest(error) => Self::Policy(error),
            refusal => Self::Config(refusal.to_string()),
        }
    }
}
