//! The requests that a script may send: to which hosts, by which methods, for which paths.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::base::Error;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// `[METHODS ]HOST[:PORT][/PATH]`. Whatever is left out is not restricted.
///
/// The host is a name, an address, a range such as `10.0.0.0/8`, or `*.` and a name.
/// `*.example.com` covers every name below `example.com`, but not that name itself. The path `/v1`
/// covers itself and `/v1/…`, but not `/v10`.
///
/// ```
/// let pattern: airsl_wasm::HostPattern = "get,post *.Example.com:443/v1".parse()?;
/// assert_eq!(pattern.to_string(), "GET,POST *.example.com:443/v1");
/// # Ok::<(), airsl_wasm::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPattern {
    pub(crate) host: Host,
    pub(crate) breadth: Breadth,
    pub(crate) port: Option<u16>,
    /// Empty for every method.
    methods: BTreeSet<String>,
    path: Option<String>,
}

/// Which hosts a pattern's own stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Breadth {
    Itself,
    NamesBelow,
    Range(IpNet),
}

impl HostPattern {
    /// Every request to one port of one host.
    pub(crate) fn exactly(host: Host, port: u16) -> Self {
        Self {
            host,
            breadth: Breadth::Itself,
            port: Some(port),
            methods: BTreeSet::new(),
            path: None,
        }
    }

    /// Narrows it to one request.
    pub(crate) fn for_request(mut self, method: &str, path: &str) -> Self {
        self.methods = [method.into()].into();
        self.path = Some(path.into());
        self
    }

    pub(crate) fn at_address(&self, address: IpAddr) -> Self {
        Self {
            host: literal(address.to_canonical()),
            ..self.clone()
        }
    }

    /// Whether everything that `other` matches is matched by this too.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let methods = self.methods.is_empty()
            || (!other.methods.is_empty() && other.methods.is_subset(&self.methods));
        let paths = self.path.as_deref().is_none_or(|ours| {
            let rest = other.path.as_ref().and_then(|path| path.strip_prefix(ours));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || ours.ends_with('/'))
        });
        methods && paths && self.covers_origin(other)
    }

    pub(crate) fn covers_address(&self, address: IpAddr) -> bool {
        match self.breadth {
            Breadth::Range(range) => range.contains(&address),
            _ => address_of(&self.host) == Some(address),
        }
    }

    /// As [`covers`](Self::covers), for the host and the port alone.
    pub(crate) fn covers_origin(&self, other: &Self) -> bool {
        let hosts = match (self.breadth, &self.host, &other.host) {
            (Breadth::NamesBelow, Host::Domain(ours), Host::Domain(theirs)) => {
                theirs.strip_suffix(ours.as_str()).is_some_and(|rest| {
                    rest.ends_with('.') || (rest.is_empty() && other.breadth == self.breadth)
                })
            }
            (Breadth::Range(ours), _, theirs) => match other.breadth {
                Breadth::Range(theirs) => ours.contains(&theirs),
                _ => address_of(theirs).is_some_and(|theirs| ours.contains(&theirs)),
            },
            (_, ours, theirs) => ours == theirs && other.breadth == Breadth::Itself,
        };
        hosts && (self.port.is_none() || self.port == other.port)
    }
}

fn literal(address: IpAddr) -> Host {
    match address {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

fn address_of(host: &Host) -> Option<IpAddr> {
    match *host {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// A URL's own `..` has been resolved. Many servers also find one in `..%2F`, `..;` or `%252e`.
pub(crate) fn may_climb(path: &str) -> bool {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let twice = decode(&decode(path))
        .to_ascii_lowercase()
        .replace('\\', "/");
    twice.contains("/..") || twice.contains("%u") || decode(&twice) != twice
}

impl FromStr for HostPattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text).map_err(|reason| {
            Error::Config(format!(
                "`{text}` is not a host such as api.example.com, *.example.com, 127.0.0.1:8080 or [::1]{reason}"
            ))
        })
    }
}

/// The error continues a sentence, and may be empty.
fn parse(text: &str) -> Result<HostPattern, String> {
    let (methods, text) = match text.trim().rsplit_once(' ') {
        Some((methods, rest)) => (parse_methods(methods)?, rest),
        None => (BTreeSet::new(), text.trim()),
    };
    if text.contains("://") {
        return Err("; leave out the scheme, and give port 443 to allow only HTTPS".into());
    }
    let range = leading_range(text)?;
    let after_range = range.map_or(0, |(_, length)| length);
    let path_start = text[after_range..].find('/');
    let (origin, path) = text.split_at(path_start.map_or(text.len(), |at| after_range + at));
    let has_port = !origin.ends_with(']') && origin.len() > after_range;
    let (name, port) = match origin.rsplit_once(':').filter(|_| has_port) {
        Some((name, port)) => (name, Some(port.parse().map_err(|_| "")?)),
        None => (origin, None),
    };
    let (host, breadth) = match range {
        Some(_) if name.len() != after_range => return Err(String::new()),
        Some((range, _)) if range.prefix_len() == range.max_prefix_len() => {
            (literal(range.addr()), Breadth::Itself)
        }
        Some((range, _)) => (literal(range.addr()), Breadth::Range(range)),
        None => parse_name(name).ok_or("")?,
    };
    Ok(HostPattern {
        host,
        breadth,
        port,
        methods,
        path: parse_path(path)?,
    })
}

fn parse_methods(text: &str) -> Result<BTreeSet<String>, String> {
    let method = |word: &str| match word.trim().to_ascii_uppercase() {
        method if METHODS.contains(&method.as_str()) => Ok(method),
        _ => Err(format!(
            "; what comes before a space must be methods, with commas between: {}",
            METHODS.join(",")
        )),
    };
    text.split(',').map(method).collect()
}

/// An address with `/` and digits straight after it, and how much of `text` that takes.
fn leading_range(text: &str) -> Result<Option<(IpNet, usize)>, String> {
    let Some((address, rest)) = text.split_once('/') else {
        return Ok(None);
    };
    let digits = rest.split([':', '/']).next().unwrap_or_default();
    let bare = address.trim_start_matches('[').trim_end_matches(']');
    let (Ok(start), Ok(bits)) = (bare.parse::<IpAddr>(), digits.parse::<u64>()) else {
        return Ok(None);
    };
    let range = u8::try_from(bits)
        .ok()
        .and_then(|bits| IpNet::new(start, bits).ok())
        .ok_or("; that range has more bits than an address")?;
    if range.trunc() != range {
        return Err(format!("; that range starts at {}", range.trunc()));
    }
    Ok(Some((range, address.len() + 1 + digits.len())))
}

fn parse_name(name: &str) -> Option<(Host, Breadth)> {
    let (name, breadth) = name
        .strip_prefix("*.")
        .map_or((name, Breadth::Itself), |rest| (rest, Breadth::NamesBelow));
    // Escapes are undone first, since one can hide a final dot or a star.
    let name = Host::parse(name).ok()?.to_string();
    let host = Host::parse(name.trim_end_matches('.')).ok()?;
    let fits = breadth == Breadth::Itself || matches!(host, Host::Domain(_));
    (fits && !name.contains(['*', ','])).then_some((host, breadth))
}

/// The path as a request would spell it, or `None` for all paths.
fn parse_path(path: &str) -> Result<Option<String>, String> {
    if path.contains(['*', '?', '#']) || may_climb(path) {
        return Err("; a path covers all below it, and cannot hold `*`, `?`, `#` or `..`".into());
    }
    let url = Url::parse(&format!("http://host{path}")).map_err(|_| "")?;
    Ok(Some(url.path().to_owned()).filter(|path| path != "/"))
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.methods.is_empty() {
            write!(f, "{} ", Vec::from_iter(self.methods.clone()).join(","))?;
        }
        match (self.breadth, address_of(&self.host), self.port, &self.path) {
            (Breadth::NamesBelow, ..) => write!(f, "*.{}", self.host)?,
            (Breadth::Range(range), ..) => write!(f, "{}/{}", self.host, range.prefix_len())?,
            // A path of digits would read back as a range.
            (_, Some(address), None, Some(_)) => {
                write!(f, "{}/{}", self.host, IpNet::from(address).prefix_len())?;
            }
            _ => write!(f, "{}", self.host)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))?;
        f.write_str(self.path.as_deref().unwrap_or_default())
    }
}
