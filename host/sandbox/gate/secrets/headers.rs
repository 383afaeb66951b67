//! Headers that the host adds, and keeping their values out of what comes back.

use std::borrow::Cow;

use reqwest::header::{ACCEPT_ENCODING, HeaderName, HeaderValue, RANGE};

use super::echo;
use crate::policy::SecretHeader;
use crate::sandbox::gate::need::{Denial, Need, Passed};
use crate::sandbox::gate::network::Reachable;
use crate::sandbox::{Fault, Gate};

const MASK: &[u8] = b"[secret]";
const PASSES_PER_VALUE: u64 = 8;
/// The longest spelling of one byte, which is `\u0041`.
const MAX_ESCAPE_BYTES: usize = 6;

/// Sending a header of the policy's own. It is a need so that it is audited.
impl Need<'_> for &SecretHeader {
    type Permit = ();

    fn target(&self) -> Cow<'_, str> {
        self.to_string().into()
    }

    fn denial(&self, _: &Gate) -> Option<Denial> {
        None
    }

    fn into_permit(self, _: &Gate, _: Passed) -> Result<(), Fault> {
        Ok(())
    }
}

/// The policy's secret headers, with their values. No method gives a value out.
pub(crate) struct Secrets<'a> {
    gate: &'a Gate,
    /// A value that is missing matters only to a request that needs it.
    headers: Vec<(&'a SecretHeader, Result<String, String>)>,
}

impl<'a> Secrets<'a> {
    pub fn read(gate: &'a Gate) -> Result<Self, Fault> {
        let mut headers = Vec::new();
        for secret in gate.grants().secret_headers() {
            headers.push((secret, gate.read_secret(&secret.source())?));
        }
        Ok(Self { gate, headers })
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
            let SecretHeader { header, prefix, .. } = secret;
            let invalid = |problem: &str| {
                Fault::invalid(format!(
                    "the secret header `{header}` for `{target}` {problem}"
                ))
            };
            if reachable.is_exposed() {
                return Err(invalid("is sent only over https"));
            }
            let value = value.as_ref().map_err(|problem| invalid(problem))?;
            let name = HeaderName::try_from(header)
                .map_err(|_| invalid("has a name that HTTP does not allow"))?;
            let mut value = HeaderValue::from_bytes(format!("{prefix}{value}").as_bytes())
                .map_err(|_| invalid("holds a control character"))?;
            self.gate.permit("secret.header", *secret)?;
            value.set_sensitive(true);
            headers.insert(name, value);
            // An echo that came in pieces, or in an encoding of the script's choice, would not be found.
            headers.remove(RANGE);
            headers.remove(ACCEPT_ENCODING);
        }
        Ok(())
    }

    /// Takes from the front of `bytes` all that can be searched already, and hides the values in it.
    pub fn hide_front(&self, bytes: &mut Vec<u8>, is_whole: bool) -> Vec<u8> {
        let values = self.headers.iter().flat_map(|(_, value)| value.as_deref());
        let Some(longest) = values.clone().map(str::len).max() else {
            return std::mem::take(bytes);
        };
        let kept_back = if is_whole {
            0
        } else {
            longest * MAX_ESCAPE_BYTES
        };
        let (mut hidden, mut rest) = (Vec::with_capacity(bytes.len()), &bytes[..]);
        while rest.len() > kept_back {
            let lengths = values.clone().filter_map(|value| echo::length(value, rest));
            let found = lengths.max();
            hidden.extend_from_slice(if found.is_some() { MASK } else { &rest[..1] });
            rest = &rest[found.unwrap_or(1)..];
        }
        *bytes = rest.into();
        hidden
    }

    pub fn hide_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.hide_front(&mut text.into(), true)).into()
    }
}
