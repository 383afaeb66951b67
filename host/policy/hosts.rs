//! The hosts that a script may send requests to.

use std::fmt;
use std::str::FromStr;

use url::Host;

use crate::base::Error;

/// `HOST` or `HOST:PORT`, where the host is a name, an address, or `*.` and a name.
///
/// `*.example.com` covers every name below `example.com`, but not that name itself. With no port,
/// every port is covered.
///
/// ```
/// let pattern: airsl_wasm::HostPattern = "*.Example.com:443".parse()?;
/// assert_eq!(pattern.to_string(), "*.example.com:443");
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPattern {
    pub(crate) host: Host,
    pub(crate) wildcard: bool,
    pub(crate) port: Option<u16>,
}

impl HostPattern {
    /// Whether everything that `other` matches is matched by this too.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let names = match (&self.host, &other.host) {
            (Host::Domain(ours), Host::Domain(theirs)) if self.wildcard => theirs
                .strip_suffix(ours.as_str())
                .is_some_and(|rest| rest.ends_with('.') || (rest.is_empty() && other.wildcard)),
            (ours, theirs) => ours == theirs && !other.wildcard,
        };
        names && (self.port.is_none() || self.port == other.port)
    }
}

impl FromStr for HostPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || {
            Error::Config(format!(
                "`{text}` is not a host such as api.example.com, *.example.com, 127.0.0.1:8080 or [::1]"
            ))
        };
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| invalid())?)),
            None => (text, None),
        };
        let (name, wildcard) = name
            .strip_prefix("*.")
            .map_or((name, false), |rest| (rest, true));
        let host = Host::parse(name.strip_suffix('.').unwrap_or(name)).map_err(|_| invalid())?;
        if name.contains(['*', ',']) || (wildcard && !matches!(host, Host::Domain(_))) {
            return Err(invalid());
        }
        Ok(Self {
            host,
            wildcard,
            port,
        })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.wildcard { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// A header that the host adds to a script's requests, from a variable that the script cannot read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct SecretHeader {
    /// The requests that get it.
    pub host: HostPattern,
    /// The header's name.
    pub header: String,
    /// The host's environment variable that holds the secret.
    pub variable: String,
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
            prefix: String::new(),
        }
    }

    /// Puts text before the secret.
    pub fn with_prefix(self, prefix: impl Into<String>) -> Self {
        Self {
            prefix: prefix.into(),
            ..self
        }
    }
}
