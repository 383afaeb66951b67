//! A policy taken apart, so that grants and limits can be listed and compared one at a time.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::{
    GrantSet, HostPattern, ResourceLimits, SecretHeader, SecretSource, ToolPattern, units,
};

pub(crate) const LANGUAGE: &str = "language";
pub(crate) const SEALED: &str = "sealed";
pub(crate) const ACCESS: &str = "access";
pub(crate) const UNRESTRICTED: &str = "capabilities.unrestricted";
pub(crate) const FS_READ: &str = "capabilities.fs.read";
pub(crate) const FS_WRITE: &str = "capabilities.fs.write";
pub(crate) const PROC_RUN: &str = "capabilities.proc.run";
pub(crate) const ENV_READ: &str = "capabilities.env.read";
pub(crate) const HTTP_HOSTS: &str = "capabilities.http.hosts";
pub(crate) const SIGNING_KEYS: &str = "capabilities.secrets";
pub(crate) const TOOLS_CALL: &str = "capabilities.tools.call";
pub(crate) const KV: &str = "capabilities.kv";
pub(crate) const CHILD_ENV: &str = "capabilities.proc.child_env";
pub(crate) const KV_FILE: &str = "capabilities.kv.file";
pub(crate) const KV_NAMESPACE: &str = "capabilities.kv.namespace";
pub(crate) const KV_QUOTA: &str = "capabilities.kv.quota";

/// One entry of a list of grants. Roots are resolved.
#[derive(Clone, Debug)]
pub(crate) enum Grant {
    Read(PathBuf),
    Write(PathBuf),
    Program(String),
    Variable(String),
    VariablePrefix(String),
    Host(HostPattern),
    Secret(SecretHeader),
    SigningKey(String, SecretSource),
    Tool(ToolPattern),
}

impl Grant {
    pub fn all_of(grants: &GrantSet) -> impl Iterator<Item = Self> {
        let prefixes = grants.variable_prefixes().map(String::from);
        let key =
            |(name, source): (&str, &SecretSource)| Self::SigningKey(name.into(), source.clone());
        (grants.read_roots().map(|root| Self::Read(root.into())))
            .chain(grants.write_roots().map(|root| Self::Write(root.into())))
            .chain(grants.programs().map(|name| Self::Program(name.into())))
            .chain(grants.variables().map(|name| Self::Variable(name.into())))
            .chain(prefixes.map(Self::VariablePrefix))
            .chain(grants.hosts().cloned().map(Self::Host))
            .chain(grants.secret_headers().cloned().map(Self::Secret))
            .chain(grants.signing_keys().map(key))
            .chain(grants.tools().cloned().map(Self::Tool))
    }

    pub fn secret_source(&self) -> Option<SecretSource> {
        match self {
            Self::Secret(secret) => Some(secret.source()),
            Self::SigningKey(_, source) => Some(source.clone()),
            _ => None,
        }
    }

    pub fn key(&self) -> &'static str {
        match self {
            Self::Read(_) => FS_READ,
            Self::Write(_) => FS_WRITE,
            Self::Program(_) => PROC_RUN,
            Self::Variable(_) => ENV_READ,
            Self::VariablePrefix(_) => "capabilities.env.prefixes",
            Self::SigningKey(..) => SIGNING_KEYS,
            Self::Host(_) => HTTP_HOSTS,
            Self::Tool(_) => TOOLS_CALL,
            Self::Secret(_) => "capabilities.http.secrets",
        }
    }

    pub fn is_within(&self, bound: &GrantSet) -> bool {
        bound.is_unrestricted()
            || match self {
                Self::Read(root) => bound.can_read(root),
                Self::Write(root) => bound.can_write(root),
                Self::Program(name) => bound.can_run(name),
                Self::Variable(name) => bound.can_use_variable(name),
                Self::VariablePrefix(prefix) => bound.has_prefix_of(prefix),
                Self::SigningKey(name, source) => bound.signing_key(name) == Some(source),
                Self::Tool(tool) => bound.tools().any(|allowed| allowed.covers(tool)),
                Self::Host(host) => bound.hosts().any(|allowed| allowed.covers(host)),
                Self::Secret(secret) => bound.secret_headers().any(|allowed| {
                    allowed.host.covers(&secret.host)
                        && allowed.header.eq_ignore_ascii_case(&secret.header)
                        && (allowed.source(), &allowed.prefix) == (secret.source(), &secret.prefix)
                }),
            }
    }

    /// What `bound` grants of this kind, for a message; a long list is cut short.
    pub fn alternatives(&self, bound: &GrantSet) -> String {
        fn listed(mut entries: impl Iterator<Item = impl fmt::Display>) -> String {
            const MOST_SHOWN: usize = 12;
            let mut shown: Vec<_> = entries
                .by_ref()
                .take(MOST_SHOWN)
                .map(|entry| entry.to_string())
                .collect();
            shown.extend(entries.next().map(|_| "and more".into()));
            if shown.is_empty() {
                "none".into()
            } else {
                shown.join(", ")
            }
        }
        match self {
            Self::Read(_) => listed(bound.read_roots().map(|root| root.display())),
            Self::Write(_) => listed(bound.write_roots().map(|root| root.display())),
            Self::Program(_) => listed(bound.programs()),
            Self::Variable(_) => listed(bound.variable_patterns()),
            Self::VariablePrefix(_) => listed(bound.variable_prefixes()),
            Self::SigningKey(..) => {
                listed(Self::all_of(bound).filter(|grant| grant.key() == SIGNING_KEYS))
            }
            Self::Host(_) => listed(bound.hosts()),
            Self::Tool(_) => listed(bound.tools()),
            Self::Secret(_) => listed(bound.secret_headers()),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(root) | Self::Write(root) => root.display().fmt(f),
            Self::Program(name) | Self::Variable(name) | Self::VariablePrefix(name) => name.fmt(f),
            Self::Host(host) => host.fmt(f),
            Self::Tool(tool) => tool.fmt(f),
            Self::Secret(secret) => secret.fmt(f),
            Self::SigningKey(name, source) => write!(f, "{name}: <{source}>"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Memory,
    Instructions,
    Fuel,
    Timeout,
    Output,
    Disk,
}

impl Limit {
    pub const ALL: [Self; 6] = [
        Self::Memory,
        Self::Instructions,
        Self::Fuel,
        Self::Timeout,
        Self::Output,
        Self::Disk,
    ];

    pub fn key(self) -> &'static str {
        match self {
            Self::Memory => "limits.memory",
            Self::Instructions => "limits.instructions",
            Self::Fuel => "limits.fuel",
            Self::Timeout => "limits.timeout",
            Self::Output => "limits.output",
            Self::Disk => "limits.disk",
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Memory | Self::Output | Self::Disk => Unit::Bytes,
            Self::Instructions | Self::Fuel => Unit::Count,
            Self::Timeout => Unit::Nanoseconds,
        }
    }

    pub fn get(self, limits: ResourceLimits) -> Option<u64> {
        match self {
            Self::Memory => limits.memory(),
            Self::Instructions => limits.instructions(),
            Self::Fuel => limits.fuel(),
            Self::Timeout => limits.timeout().map(nanoseconds),
            Self::Output => limits.output(),
            Self::Disk => limits.disk(),
        }
    }

    pub fn set(self, limits: ResourceLimits, value: Option<u64>) -> ResourceLimits {
        match self {
            Self::Memory => limits.with_memory(value),
            Self::Instructions => limits.with_instructions(value),
            Self::Fuel => limits.with_fuel(value),
            Self::Timeout => limits.with_timeout(value.map(Duration::from_nanos)),
            Self::Output => limits.with_output(value),
            Self::Disk => limits.with_disk(value),
        }
    }
}

/// Whether `value` allows more than `bound`, where `None` is no limit.
pub(crate) fn exceeds(value: Option<u64>, bound: Option<u64>) -> bool {
    bound.is_some_and(|bound| value.is_none_or(|value| value > bound))
}

/// The tighter of two limits.
pub(crate) fn lower(value: Option<u64>, bound: Option<u64>) -> Option<u64> {
    if exceeds(value, bound) { bound } else { value }
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Bytes,
    Count,
    Nanoseconds,
}

impl Unit {
    pub fn parse(self, text: &str) -> crate::base::Result<Option<u64>> {
        match self {
            Self::Bytes => units::parse_size(text),
            Self::Count => units::parse_count(text),
            Self::Nanoseconds => Ok(units::parse_duration(text)?.map(nanoseconds)),
        }
    }

    /// The exact value, as [`parse`](Self::parse) reads it.
    pub fn show(self, value: Option<u64>) -> String {
        let Some(value) = value else {
            return "none".into();
        };
        match self {
            Self::Count => value.to_string(),
            Self::Nanoseconds => {
                humantime::format_duration(Duration::from_nanos(value)).to_string()
            }
            Self::Bytes => {
                let power = if value == 0 {
                    0
                } else {
                    (value.trailing_zeros() / 10).min(4)
                };
                let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
                format!("{}{unit}", value >> (10 * power))
            }
        }
    }
}
