//! Headers that the host adds, and keeping their values from the script.

mod echo;

use std::path::Path;

use reqwest::header::{ACCEPT_ENCODING, HeaderName, HeaderValue, RANGE};

use super::network::Reachable;
use super::{Fault, Gate};
use crate::base::paths::Route;
use crate::base::{Error, advice};
use crate::policy::parts::CHILD_ENV;
use crate::policy::{ChildEnvironment, Policy, SecretHeader};

const MASK: &[u8] = b"[secret]";
const PASSES_PER_VALUE: u64 = 8;

/// Refuses a policy that leaves another way to a secret's variable, and gives a path to protect.
///
/// Unrestricted grants leave every way open.
pub(super) fn guard(policy: &Policy) -> Result<Option<Route>, Error> {
    let grants = policy.grants();
    if grants.is_unrestricted() || grants.secret_headers().next().is_none() {
        return Ok(None);
    }
    let children_inherit = policy.child_environment() == ChildEnvironment::Inherit
        && grants.programs().next().is_some();
    for variable in grants.secret_headers().map(|secret| &secret.variable) {
        let leak = if grants.can_use_variable(variable) {
            "is also granted to the script".into()
        } else if children_inherit {
            let remedy = advice::flag(CHILD_ENV)
                .map_or(r#"proc.child_env = "granted""#.into(), |flag| {
                    format!("{flag} granted")
                });
            format!("would reach the programs that the script runs (prevent that with {remedy})")
        } else {
            continue;
        };
        return Err(Error::Config(format!(
            "`{variable}` holds a secret header, but {leak}"
        )));
    }
    // It shows this process's environment as a file.
    Ok(Route::of(Path::new("/proc")))
}

/// The policy's secret headers, with their values. No method gives a value out.
pub(crate) struct Secrets<'a> {
    headers: Vec<(&'a SecretHeader, Option<String>)>,
}

impl<'a> Secrets<'a> {
    pub fn read(gate: &'a Gate) -> Self {
        let value = |secret: &SecretHeader| {
            // A value that came from a file often keeps its line ending.
            let value = std::env::var(&secret.variable).ok()?.trim().to_owned();
            Some(value).filter(|value| !value.is_empty())
        };
        let headers: Vec<_> = gate
            .grants()
            .secret_headers()
            .map(|secret| (secret, value(secret)))
            .collect();
        Self { headers }
    }

    /// What searching a body costs, in copies of it. It tells nothing about the values.
    pub fn passes(&self) -> u64 {
        PASSES_PER_VALUE * self.headers.len() as u64
    }

    pub fn attach(
        &self,
        request: &mut reqwest::Request,
        reachable: &Reachable,
    ) -> Result<(), Fault> {
        let (headers, target) = (request.headers_mut(), reachable.destination());
        for (secret, value) in self
            .headers
            .iter()
            .filter(|(secret, _)| reachable.is_covered_by(&secret.host))
        {
            let SecretHeader {
                header,
                variable,
                prefix,
                ..
            } = secret;
            let invalid = |problem: &str| {
                Fault::invalid(format!(
                    "the secret header `{header}` for `{target}` {problem}"
                ))
            };
            if reachable.is_exposed() {
                return Err(invalid("is sent only over https"));
            }
            let value = value.as_ref().ok_or_else(|| {
                invalid(&format!(
                    "needs the host's variable {variable}, which is not set"
                ))
            })?;
            let name = HeaderName::try_from(header)
                .map_err(|_| invalid("has a name that HTTP does not allow"))?;
            let mut value = HeaderValue::from_bytes(format!("{prefix}{value}").as_bytes())
                .map_err(|_| invalid("holds a control character"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
            // An echo that came in pieces, or in an encoding of the script's choice, would not be found.
            headers.remove(RANGE);
            headers.remove(ACCEPT_ENCODING);
        }
        Ok(())
    }

    pub fn hide(&self, bytes: Vec<u8>) -> Vec<u8> {
        if self.headers.is_empty() {
            return bytes;
        }
        let (mut hidden, mut rest) = (Vec::with_capacity(bytes.len()), &bytes[..]);
        while let Some(&first) = rest.first() {
            let values = self
                .headers
                .iter()
                .filter_map(|(_, value)| value.as_deref());
            let found = values.filter_map(|value| echo::length(value, rest)).max();
            match found {
                Some(_) => hidden.extend_from_slice(MASK),
                None => hidden.push(first),
            }
            rest = &rest[found.unwrap_or(1)..];
        }
        hidden
    }

    pub fn hide_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.hide(text.into())).into()
    }
}
