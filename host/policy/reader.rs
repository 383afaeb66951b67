//! From the vocabulary as written to checked grants and limits, in either dialect.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use super::amount::Amount;
use super::document::{Dialect, Document};
use super::parts::{Grant, Limit, Unit};
use super::vocabulary::{Capabilities, Limits, Secret};
use super::{PolicyError, SecretHeader, SecretSource};
use crate::base::paths::Route;
use crate::base::suggestion;
use crate::base::{Error, advice};

/// Comparing two lists of hosts costs the product of their lengths.
const LONGEST_LIST: usize = 4096;
const MAX_VALUE_BYTES: usize = 4096;

pub(crate) type Variables = BTreeMap<String, String>;

pub(crate) struct Reader<'a> {
    pub document: &'a Document<'a>,
    pub variables: &'a Variables,
}

impl Reader<'_> {
    fn is_manifest(&self) -> bool {
        self.document.dialect == Dialect::Manifest
    }

    /// The listed grants of the table at `table`, each with its line.
    pub fn grants(
        &self,
        table: &str,
        capabilities: &Capabilities,
    ) -> Result<Vec<(Grant, usize)>, PolicyError> {
        type Read<'r> = &'r dyn Fn(&str, &str) -> Result<Grant, PolicyError>;
        let Capabilities {
            fs,
            env,
            proc,
            http,
            tools,
            ..
        } = capabilities;
        let lists: [(&str, &[String], Read); 7] = [
            ("fs.read", &fs.read, &|key, text| {
                self.root(key, text).map(Grant::Read)
            }),
            ("fs.write", &fs.write, &|key, text| {
                self.root(key, text).map(Grant::Write)
            }),
            ("proc.run", &proc.run, &|key, text| {
                self.name(key, text).map(Grant::Program)
            }),
            ("env.read", &env.read, &|key, text| {
                self.name(key, text).map(Grant::Variable)
            }),
            ("env.prefixes", &env.prefixes, &|key, text| {
                self.prefix(key, text).map(Grant::VariablePrefix)
            }),
            ("http.hosts", &http.hosts, &|key, text| {
                self.pattern(key, text).map(Grant::Host)
            }),
            ("tools.call", &tools.call, &|key, text| {
                self.pattern(key, text).map(Grant::Tool)
            }),
        ];
        let mut grants = Vec::new();
        self.check_length(&format!("{table}.http.secrets"), http.secrets.len())?;
        for (list, entries, read) in lists {
            self.check_length(&format!("{table}.{list}"), entries.len())?;
            for (position, text) in entries.iter().enumerate() {
                let key = format!("{table}.{list}[{position}]");
                grants.push((read(&key, text)?, self.document.line(&key)));
            }
        }
        for (position, secret) in http.secrets.iter().enumerate() {
            let key = format!("{table}.http.secrets[{position}]");
            grants.push((
                Grant::Secret(self.secret(&key, secret)?),
                self.document.line(&key),
            ));
        }
        self.check_length(&format!("{table}.secrets"), capabilities.secrets.len())?;
        for (name, secret) in &capabilities.secrets {
            let key = format!("{table}.secrets.{name}");
            // A manifest asks for one of the ceiling's by its name, and that is no grant yet.
            if self.is_manifest() && secret.variable.is_none() && secret.file.is_none() {
                continue;
            }
            let source = self.source(&key, &secret.variable, &secret.file)?;
            grants.push((
                Grant::SigningKey(name.clone(), source),
                self.document.line(&key),
            ));
        }
        Ok(grants)
    }

    fn check_length(&self, key: &str, length: usize) -> Result<(), PolicyError> {
        if length > LONGEST_LIST {
            return Err(self
                .document
                .invalid(key, format!("it has more than {LONGEST_LIST} entries")));
        }
        Ok(())
    }

    /// The limits that are stated.
    pub fn limits(&self, limits: &Limits) -> Result<Vec<(Limit, Option<u64>)>, PolicyError> {
        let stated = [
            (Limit::Memory, &limits.memory),
            (Limit::Instructions, &limits.instructions),
            (Limit::Fuel, &limits.fuel),
            (Limit::Timeout, &limits.timeout),
            (Limit::Output, &limits.output),
            (Limit::Disk, &limits.disk),
        ];
        stated
            .into_iter()
            .filter_map(|(limit, amount)| Some((limit, amount.as_ref()?)))
            .map(|(limit, amount)| Ok((limit, self.limit(limit, amount)?)))
            .collect()
    }

    fn limit(&self, limit: Limit, amount: &Amount) -> Result<Option<u64>, PolicyError> {
        let invalid = |reason| Err(self.document.invalid(limit.key(), reason));
        let value = self.amount(limit.key(), limit.unit(), amount)?;
        match (limit, amount) {
            (Limit::Output | Limit::Disk, _) => Ok(value),
            _ if value == Some(0) => invalid("it must not be zero"),
            (Limit::Memory, _) if self.is_manifest() && !is_airsl_size(amount) => invalid(
                r#"write digits and then at once a unit up to GiB, in quotes, such as "8MiB""#,
            ),
            (Limit::Instructions, Amount::Text(_)) if self.is_manifest() => {
                invalid("write a positive whole number, without quotes")
            }
            _ => Ok(value),
        }
    }

    pub fn amount(
        &self,
        key: &str,
        unit: Unit,
        amount: &Amount,
    ) -> Result<Option<u64>, PolicyError> {
        let parsed = match amount {
            Amount::Number(number) => unit.parse(&number.to_string()),
            Amount::Text(text) => unit.parse(text),
        };
        parsed.map_err(|cause| self.document.invalid(key, cause))
    }

    /// A path with its variables filled in, relative to the file's directory.
    pub fn path(&self, key: &str, text: &str) -> Result<PathBuf, PolicyError> {
        let expanded = self.expand(key, text)?;
        let path = Path::new(&expanded);
        let problem = if self.is_manifest() && !path.is_absolute() {
            "is not absolute after expansion"
        } else if self.is_manifest() && climbs(path) {
            "must not contain `..` components"
        } else if expanded.is_empty() || expanded.contains('\0') {
            "is empty or holds a NUL byte"
        } else if path.starts_with("~") {
            "starts with `~`, which is not expanded; use a variable"
        } else {
            let directory = self.document.path.parent();
            return Ok(directory.unwrap_or(Path::new("")).join(path));
        };
        // As it was written: a manifest's author may have no right to the variables' values.
        Err(self.document.invalid(key, format!("`{text}` {problem}")))
    }

    /// A [`path`](Self::path), resolved as a granted root is.
    pub fn root(&self, key: &str, text: &str) -> Result<PathBuf, PolicyError> {
        let route = Route::of(&self.path(key, text)?).filter(|route| !route.climbs_from_nothing);
        route.map(|route| route.real).ok_or_else(|| {
            let reason =
                format!("cannot resolve `{text}`: `..` must follow a directory that exists");
            self.document.invalid(key, reason)
        })
    }

    pub fn name(&self, key: &str, text: &str) -> Result<String, PolicyError> {
        if self.is_manifest() {
            return Ok(text.into());
        }
        let name = self.expand(key, text)?;
        if name.is_empty() || name.contains('\0') {
            return Err(self
                .document
                .invalid(key, "a name is empty or holds a NUL byte"));
        }
        Ok(name)
    }

    fn prefix(&self, key: &str, text: &str) -> Result<String, PolicyError> {
        let prefix = self.name(key, text)?;
        if prefix.is_empty() || prefix.contains('*') {
            let reason = r#"give the start of the names, with no `*`, such as "APP_""#;
            return Err(self.document.invalid(key, reason));
        }
        Ok(prefix)
    }

    /// A file's links are followed only when it is read, since a new value often comes as a new link.
    fn source(
        &self,
        key: &str,
        variable: &Option<String>,
        file: &Option<String>,
    ) -> Result<SecretSource, PolicyError> {
        let invalid = |reason| Err(self.document.invalid(key, reason));
        match (variable, file) {
            _ if self.is_manifest() => invalid("only a policy file can attach a secret"),
            (Some(name), None) => {
                let name = self.name(&format!("{key}.variable"), name);
                name.map(SecretSource::Variable)
            }
            (None, Some(file)) => {
                let file = std::path::absolute(self.path(&format!("{key}.file"), file)?);
                file.map(SecretSource::File)
                    .map_err(|cause| self.document.invalid(key, cause))
            }
            _ => invalid("give either `variable` or `file`"),
        }
    }

    fn pattern<T: FromStr<Err = Error>>(&self, key: &str, text: &str) -> Result<T, PolicyError> {
        let parsed = self.name(key, text)?.parse();
        parsed.map_err(|cause| self.document.invalid(key, cause))
    }

    fn secret(&self, key: &str, secret: &Secret) -> Result<SecretHeader, PolicyError> {
        let invalid = |field, reason| Err(self.document.invalid(&format!("{key}.{field}"), reason));
        let source = self.source(key, &secret.variable, &secret.file)?;
        if reqwest::header::HeaderName::try_from(&secret.header).is_err() {
            return invalid("header", "it is not the name of a header");
        }
        if reqwest::header::HeaderValue::try_from(&secret.prefix).is_err() {
            return invalid("prefix", "a header cannot hold control characters");
        }
        let host = self.pattern(&format!("{key}.host"), &secret.host)?;
        let header = match source {
            SecretSource::Variable(name) => SecretHeader::new(host, &secret.header, name),
            SecretSource::File(file) => SecretHeader::from_file(host, &secret.header, file),
        };
        Ok(header.with_prefix(&secret.prefix))
    }

    /// Fills in `$NAME` and `${NAME}`. `$$`, or a `$` that starts no name, is a `$`.
    fn expand(&self, key: &str, mut text: &str) -> Result<String, PolicyError> {
        let mut expanded = String::new();
        while expanded.len() <= MAX_VALUE_BYTES
            && let Some((before, after)) = text.split_once('$')
        {
            expanded.push_str(before);
            let (value, rest) = match reference(after) {
                Some((name, rest)) => (self.variable(key, name)?, rest),
                // A shell's `${ROOT:-x}` would otherwise become a directory of that name.
                None if !self.is_manifest() && after.starts_with('{') && after.contains('}') => {
                    let advice = "`${…}` takes only a name; write `$$` for a plain `$`";
                    return Err(self.document.invalid(key, advice));
                }
                None => ("$", after.strip_prefix('$').unwrap_or(after)),
            };
            expanded.push_str(value);
            text = rest;
        }
        if expanded.len() + text.len() > MAX_VALUE_BYTES {
            return Err(self.document.invalid(
                key,
                format!("a value is longer than {MAX_VALUE_BYTES} bytes"),
            ));
        }
        Ok(expanded + text)
    }

    fn variable(&self, key: &str, name: &str) -> Result<&str, PolicyError> {
        let flag = match self.variables.get(name) {
            // `$ROOT/` would turn into `/`.
            Some(value) if value.is_empty() && !self.is_manifest() => {
                return Err(self.document.invalid(key, format!("`${name}` is empty")));
            }
            Some(value) => return Ok(value),
            None if name == "TENANT" => advice::flag("tenant").map(|flag| format!("{flag} NAME")),
            None => advice::flag("variable").map(|flag| format!("{flag} {name}=VALUE")),
        };
        let advice = flag.map_or(String::new(), |flag| format!(" (give it with {flag})"));
        let message = format!(
            "{} refers to `${name}` in `{key}`, which the host did not supply{advice}{}",
            self.document.dialect.noun(),
            suggestion(name, self.variables.keys().map(String::as_str)),
        );
        Err(self.document.fault(key, message))
    }
}

/// The name at the start of what follows a `$`, and the text after it.
fn reference(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix('{');
    let start = inner.unwrap_or(text);
    let length = start.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let (name, rest) = start.split_at(length.unwrap_or(start.len()));
    let rest = if inner.is_some() {
        rest.strip_prefix('}')?
    } else {
        rest
    };
    (!name.is_empty()).then_some((name, rest))
}

pub(super) fn climbs(path: &Path) -> bool {
    path.components().any(|part| part == Component::ParentDir)
}

/// Whether a size that parses is also one that airsl's manifests allow.
fn is_airsl_size(amount: &Amount) -> bool {
    let Amount::Text(text) = amount else {
        return false;
    };
    let unit = text.trim().trim_start_matches(|c: char| c.is_ascii_digit());
    unit.chars()
        .all(|c| "bkmgi".contains(c.to_ascii_lowercase()))
}
