//! A TOML file whose faults are reported by file, line and key.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::PolicyError;
use crate::base::suggestion;

const MAX_BYTES: u64 = 1 << 20;
/// No key of the vocabulary is deeper or longer, and indexing others would cost a key's length
/// for everything below it.
const DEEPEST_KEY: usize = 6;
const LONGEST_KEY: usize = 160;

pub(crate) type Tree<'a> = Spanned<DeTable<'a>>;

/// The two kinds of file that share the vocabulary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Policy,
    Manifest,
}

impl Dialect {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Policy => "policy",
            Self::Manifest => "manifest",
        }
    }
}

/// Reads a small text file.
pub(crate) fn read_text(noun: &str, path: &Path) -> Result<String, PolicyError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| PolicyError::unreadable(noun, path, cause))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(PolicyError::unreadable(
            noun,
            path,
            "it is larger than 1 MiB",
        ));
    }
    String::from_utf8(bytes).map_err(|cause| {
        PolicyError::unreadable(noun, path, format!("it is not UTF-8 text ({cause})"))
    })
}

/// Where each key of a file is. Keys are spelt as `capabilities.fs.read[0]`.
pub(crate) struct Document<'a> {
    pub dialect: Dialect,
    pub path: &'a Path,
    newlines: Vec<usize>,
    offsets: HashMap<String, usize>,
}

impl<'a> Document<'a> {
    pub fn parse(
        dialect: Dialect,
        path: &'a Path,
        text: &'a str,
    ) -> Result<(Self, Tree<'a>), PolicyError> {
        let mut document = Self {
            dialect,
            path,
            newlines: text.match_indices('\n').map(|(offset, _)| offset).collect(),
            offsets: HashMap::new(),
        };
        let tree = DeTable::parse(text).map_err(|cause| {
            let line = document.line_at(cause.span().map_or(0, |span| span.start));
            let source = text.lines().nth(line - 1).unwrap_or_default().trim();
            let excerpt: String = source.chars().take(80).collect();
            let message = format!("{}, in `{excerpt}`", cause.message());
            document.unparsable(message).at(path, line)
        })?;
        document.index_table("", tree.get_ref(), 0);
        Ok((document, tree))
    }

    fn index_table(&mut self, prefix: &str, table: &DeTable, depth: usize) {
        for (name, value) in table {
            let key = format!("{prefix}{}", name.get_ref());
            self.index(key, name.span().start, value.get_ref(), depth);
        }
    }

    fn index(&mut self, key: String, offset: usize, value: &DeValue, depth: usize) {
        match value {
            _ if depth == DEEPEST_KEY || key.len() > LONGEST_KEY => {}
            DeValue::Table(table) => self.index_table(&format!("{key}."), table, depth + 1),
            DeValue::Array(items) => {
                for (position, item) in items.iter().enumerate() {
                    let key = format!("{key}[{position}]");
                    self.index(key, item.span().start, item.get_ref(), depth + 1);
                }
            }
            _ => {}
        }
        self.offsets.insert(key, offset);
    }

    fn line_at(&self, offset: usize) -> usize {
        self.newlines.partition_point(|newline| *newline < offset) + 1
    }

    /// The line of `key`, or of the nearest table above it.
    pub fn line(&self, mut key: &str) -> usize {
        loop {
            match (self.offsets.get(key), key.rfind(['.', '['])) {
                (Some(offset), _) => return self.line_at(*offset),
                (None, Some(end)) => key = &key[..end],
                (None, None) => return 1,
            }
        }
    }

    /// A fault at `key`, in the caller's own words.
    pub fn fault(&self, key: &str, message: impl Display) -> PolicyError {
        PolicyError::new(message)
            .at(self.path, self.line(key))
            .about(without_position(key))
    }

    pub fn invalid(&self, key: &str, reason: impl Display) -> PolicyError {
        let (noun, field) = (self.dialect.noun(), without_position(key));
        self.fault(key, format!("invalid {noun} field `{field}`: {reason}"))
    }

    fn unparsable(&self, reason: impl Display) -> PolicyError {
        PolicyError::new(format!("cannot parse {}: {reason}", self.dialect.noun()))
    }

    pub fn decode<T: DeserializeOwned + JsonSchema>(&self, tree: Tree) -> Result<T, PolicyError> {
        serde_path_to_error::deserialize(toml::de::Deserializer::from(tree)).map_err(|cause| {
            let key = cause.path().to_string();
            let reason = match unknown_key::<T>(cause.path()) {
                Some(advice) => format!("unknown key `{key}`{advice}"),
                None if cause.path().iter().len() == 0 => cause.inner().message().into(),
                None => format!("`{}`: {}", without_position(&key), cause.inner().message()),
            };
            self.unparsable(reason)
                .at(self.path, self.line(&key))
                .about(without_position(&key))
        })
    }
}

fn without_position(key: &str) -> &str {
    match key.rsplit_once('[') {
        Some((list, _)) if key.ends_with(']') => list,
        _ => key,
    }
}

/// The whole number at `keys`, for reading a version before anything that it governs.
pub(crate) fn integer_at(tree: &Tree, keys: &[&str]) -> Option<i128> {
    let (last, tables) = keys.split_last()?;
    let table = tables.iter().try_fold(tree.get_ref(), |table, key| {
        table.get(*key)?.get_ref().as_table()
    })?;
    let integer = table.get(*last)?.get_ref().as_integer()?;
    i128::from_str_radix(integer.as_str(), integer.radix()).ok()
}

pub(super) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}

/// If `path` ends in a key that `T` does not have, what to write instead.
fn unknown_key<T: JsonSchema>(path: &serde_path_to_error::Path) -> Option<String> {
    let root = schema_of::<T>();
    let mut schema = &root;
    for segment in path {
        let Segment::Map { key } = segment else {
            schema = schema.get("items")?;
            continue;
        };
        let known = schema.get("properties")?.as_object()?;
        let Some(inner) = known.get(key) else {
            let names: Vec<_> = known.keys().map(String::as_str).collect();
            let advice = key_of_flag(key)
                .or_else(|| home_of(key, &root))
                .map(|home| format!("; did you mean `{home}`?"))
                .unwrap_or_else(|| suggestion(key, names.iter().copied()));
            return Some(format!("{advice} (the keys here are {})", names.join(", ")));
        };
        schema = inner;
    }
    None
}

/// The key for a grant that was written as its `--allow-…` flag is.
fn key_of_flag(word: &str) -> Option<String> {
    let key = match word
        .trim_start_matches("allow")
        .trim_start_matches(['-', '_'])
    {
        "net" | "network" => "http.hosts",
        "exec" => "proc.run",
        _ => return None,
    };
    Some(format!("capabilities.{key}"))
}

/// The full key of a top-level table's member that was written outside that table.
fn home_of(key: &str, root: &Value) -> Option<String> {
    let tables = root.get("properties")?.as_object()?;
    let (table, _) = tables
        .iter()
        .find(|(_, table)| table["properties"].get(key).is_some())?;
    Some(format!("{table}.{key}"))
}
