//! Secrets: the host reads and uses them, and leaves a script no other way to them.

pub(crate) mod echo;
mod headers;

use std::borrow::Cow;
use std::io;
use std::path::Path;

use ring::hmac;

pub(crate) use self::headers::Secrets;
use super::need::{Denial, Need, Passed};
use super::{Fault, Gate};
use crate::base::paths::Route;
use crate::base::{Error, advice};
use crate::policy::parts::{CHILD_ENV, SIGNING_KEYS};
use crate::policy::{Leak, Policy, SecretSource};
use crate::sandbox::{SYSTEM_CALL, Stop, Toolbox};

const MAX_FILE_BYTES: u64 = 16 * 1024;

/// Refuses a policy that leaves another way to a secret, and gives the paths to protect.
///
/// Unrestricted grants leave every way open.
pub(super) fn guard(policy: &Policy, toolbox: Option<&dyn Toolbox>) -> Result<Vec<Route>, Error> {
    let mut protected = Vec::new();
    let of_tools = toolbox.into_iter().flat_map(Toolbox::secret_variables);
    let sources = policy.grants().secret_sources();
    for source in sources.chain(of_tools.map(SecretSource::Variable)) {
        let leak = match policy.leak_of(&source) {
            Some(Leak::Unrestricted) => break,
            Some(Leak::GrantedVariable) => "is also granted to the script".into(),
            Some(Leak::WithinRoot) => "lies in a granted root".into(),
            Some(Leak::InheritedByChildren) => {
                let remedy = advice::flag(CHILD_ENV)
                    .map_or(r#"proc.child_env = "granted""#.into(), |flag| {
                        format!("{flag} granted")
                    });
                format!(
                    "would reach the programs that the script runs (prevent that with {remedy})"
                )
            }
            None => {
                protected.extend(Route::of(match &source {
                    // It shows this process's environment as a file.
                    SecretSource::Variable(_) => Path::new("/proc"),
                    // `require` needs no root.
                    SecretSource::File(file) => file,
                }));
                continue;
            }
        };
        return Err(Error::Config(format!(
            "`{source}` holds a secret, but {leak}"
        )));
    }
    Ok(protected)
}

impl Gate {
    /// The value as it is now, or the end of a sentence that says why there is none.
    fn read_secret(&self, source: &SecretSource) -> Result<Result<String, String>, Stop> {
        let (text, what) = match source {
            SecretSource::Variable(name) => (
                std::env::var(name).map_err(|_| "is not set".to_owned()),
                format!("the host's variable {name}"),
            ),
            SecretSource::File(path) => {
                self.charge(4 * SYSTEM_CALL)?;
                let text = read_small(path).map_err(|cause| format!("cannot be read: {cause}"));
                (text, "a file of the host's".into())
            }
        };
        // An editor adds a byte-order mark, and most programs a line ending.
        let value = text.and_then(|text| match text.trim_start_matches('\u{feff}').trim() {
            "" => Err("is not set to anything".into()),
            value => Ok(value.to_owned()),
        });
        Ok(value.map_err(|problem| format!("needs {what}, which {problem}")))
    }
}

fn read_small(path: &Path) -> io::Result<String> {
    let metadata = path.metadata()?;
    // Opening a pipe would wait for its writer.
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is not a regular file of up to 16 KiB"));
    }
    std::fs::read_to_string(path)
}

/// Making or checking an HMAC with the key of this name.
pub(crate) struct SigningKey<'a>(pub &'a str, pub hmac::Algorithm);

impl Need<'_> for SigningKey<'_> {
    type Permit = hmac::Context;

    fn target(&self) -> Cow<'_, str> {
        self.0.into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        let grants = gate.grants();
        grants.signing_key(self.0).is_none().then(|| {
            let names = grants.signing_keys().map(|(name, _)| name);
            Denial::unlisted(SIGNING_KEYS, self.0, ("secrets", "secrets"), names)
        })
    }

    fn into_permit(self, gate: &Gate, _: Passed) -> Result<Self::Permit, Fault> {
        let Self(name, algorithm) = self;
        let invalid = |problem| Fault::invalid(format!("the secret `{name}` {problem}"));
        let source = gate.grants().signing_key(name);
        let source = source.ok_or_else(|| invalid("is not granted".into()))?;
        let value = gate.read_secret(source)?.map_err(invalid)?;
        let key = hmac::Key::new(algorithm, value.as_bytes());
        Ok(hmac::Context::with_key(&key))
    }
}
