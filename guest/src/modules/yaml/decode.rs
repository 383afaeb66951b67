//! Lua values from the parser's events.
//!
//! An alias shares its anchor's table, so it costs nothing here. It is weighed all the same, because
//! whatever walks the value later meets it in full.

use std::collections::BTreeMap;
use std::fmt::Display;

use granit_parser::{Event, Parser, ScalarStyle, Tag};
use mlua::{Lua, Table, Value};

use super::scalar;
use crate::failure::{error, quoted};
use crate::{text, values};

const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 128;
/// What all of a text's aliases may stand for: one for each value, and one for each scalar's byte.
const MAX_ALIASED: usize = 4 << 20;
const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

/// A sequence or a mapping whose end has not come yet.
struct Open {
    table: Table,
    anchor: usize,
    weight_before: usize,
    awaits: Awaits,
    /// What `<<` gave, which is merged last so that the mapping's own keys win.
    merged: Option<Value>,
}

enum Awaits {
    Item,
    Key,
    ValueOf(Value),
    Merged,
}

struct Builder<'a> {
    lua: &'a Lua,
    operation: &'a str,
    line: usize,
    documents: Table,
    open: Vec<Open>,
    /// The value of each finished anchor. A Lua table, so that the memory ceiling counts it.
    anchors: Table,
    anchor_weights: BTreeMap<usize, usize>,
    weight: usize,
    aliased: usize,
}

/// The list of the documents in a text.
pub fn documents(lua: &Lua, operation: &str, bytes: &[u8]) -> mlua::Result<Table> {
    let text = text::document(operation, bytes, MAX_BYTES)?;
    let mut builder = Builder {
        lua,
        operation,
        line: 1,
        documents: values::new_array(lua)?,
        open: Vec::new(),
        anchors: lua.create_table()?,
        anchor_weights: BTreeMap::new(),
        weight: 0,
        aliased: 0,
    };
    for event in Parser::new_from_str(text) {
        match event {
            Ok((event, span)) => {
                builder.line = span.start.line();
                builder.take(event)?;
            }
            Err(cause) => {
                builder.line = cause.marker().line();
                return Err(builder.fault(cause.info()));
            }
        }
    }
    Ok(builder.documents)
}

impl Builder<'_> {
    fn fault(&self, cause: impl Display) -> mlua::Error {
        error(format!("{}: line {}: {cause}", self.operation, self.line))
    }

    fn take(&mut self, event: Event) -> mlua::Result<()> {
        match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                if is_plain
                    && value == "<<"
                    && let Some(
                        open @ Open {
                            awaits: Awaits::Key,
                            ..
                        },
                    ) = self.open.last_mut()
                {
                    open.awaits = Awaits::Merged;
                    return Ok(());
                }
                let weight_before = self.weight;
                self.weight += 1 + value.len();
                let value = self.scalar(&value, is_plain, tag.as_deref())?;
                self.finish(value, anchor_id, weight_before)
            }
            Event::SequenceStart { anchor_id, tag, .. } => {
                self.known_tag(tag.as_deref(), &["seq"])?;
                self.begin(values::new_array(self.lua)?, anchor_id, Awaits::Item)
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                self.known_tag(tag.as_deref(), &["map"])?;
                self.begin(self.lua.create_table()?, anchor_id, Awaits::Key)
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end(),
            Event::Alias { anchor_id, .. } => self.alias(anchor_id),
            _ => Ok(()),
        }
    }

    /// Dropping a tag such as `!Ref` would change what the document says.
    fn known_tag(
        &self,
        tag: Option<&Tag>,
        known: &[&'static str],
    ) -> mlua::Result<Option<&'static str>> {
        let Some(tag) = tag else { return Ok(None) };
        let name = tag.suffix_in_namespace(STANDARD_TAGS);
        match known.iter().find(|known| name.as_deref() == Some(known)) {
            None if tag.original() != "!" => Err(self.fault(format_args!(
                "the tag {} is not supported here",
                quoted(&tag.original())
            ))),
            found => Ok(found.copied()),
        }
    }

    fn scalar(&self, text: &str, is_plain: bool, tag: Option<&Tag>) -> mlua::Result<Value> {
        if let Some(tag) = self.known_tag(tag, &scalar::TAGS)? {
            return scalar::tagged(self.lua, tag, text)?.ok_or_else(|| {
                self.fault(format_args!("{} is not a valid !!{tag}", quoted(text)))
            });
        }
        match is_plain.then(|| scalar::plain(text)).flatten() {
            Some(value) => Ok(value),
            None => self.lua.create_string(text).map(Value::String),
        }
    }

    fn begin(&mut self, table: Table, anchor: usize, awaits: Awaits) -> mlua::Result<()> {
        if self.open.len() == MAX_DEPTH {
            return Err(self.fault(format_args!("collections nest deeper than {MAX_DEPTH}")));
        }
        self.open.push(Open {
            table,
            anchor,
            weight_before: self.weight,
            awaits,
            merged: None,
        });
        self.weight += 1;
        Ok(())
    }

    fn end(&mut self) -> mlua::Result<()> {
        let Some(open) = self.open.pop() else {
            return Ok(());
        };
        match open.merged {
            None => {}
            Some(Value::Table(list)) if list.has_metatable() => {
                list.for_each_value(|source| self.merge(&open.table, source))?
            }
            Some(source) => self.merge(&open.table, source)?,
        }
        self.finish(Value::Table(open.table), open.anchor, open.weight_before)
    }

    fn merge(&self, target: &Table, source: Value) -> mlua::Result<()> {
        // Only sequences have a metatable.
        let Some(source) = source.as_table().filter(|table| !table.has_metatable()) else {
            return Err(self.fault("`<<` takes a mapping, or a list of mappings"));
        };
        source.for_each(
            |key: Value, value: Value| match target.contains_key(&key)? {
                true => Ok(()),
                false => target.raw_set(key, value),
            },
        )
    }

    fn alias(&mut self, anchor: usize) -> mlua::Result<()> {
        let Some(&weight) = self.anchor_weights.get(&anchor) else {
            return Err(self.fault("an alias is inside the value that it stands for"));
        };
        self.aliased += weight;
        if self.aliased > MAX_ALIASED {
            return Err(self.fault(format_args!(
                "the aliases stand for more than {MAX_ALIASED} bytes"
            )));
        }
        self.weight += weight;
        self.place(self.anchors.raw_get(anchor)?)
    }

    fn finish(&mut self, value: Value, anchor: usize, weight_before: usize) -> mlua::Result<()> {
        if anchor != 0 {
            self.anchors.raw_set(anchor, &value)?;
            self.anchor_weights
                .insert(anchor, self.weight - weight_before);
        }
        self.place(value)
    }

    fn place(&mut self, value: Value) -> mlua::Result<()> {
        let Some(open) = self.open.last_mut() else {
            return self.documents.raw_push(value);
        };
        match std::mem::replace(&mut open.awaits, Awaits::Key) {
            Awaits::Item => {
                open.awaits = Awaits::Item;
                open.table.raw_push(value)
            }
            Awaits::ValueOf(key) => open.table.raw_set(key, value),
            Awaits::Merged => match open.merged.replace(value) {
                None => Ok(()),
                Some(_) => Err(self.fault("the key `<<` is repeated")),
            },
            Awaits::Key
                if value.is_table()
                    || value.is_null()
                    || value.as_number().is_some_and(f64::is_nan) =>
            {
                Err(self.fault("a key must be a string, a number or a boolean"))
            }
            Awaits::Key if open.table.contains_key(&value)? => Err(self.fault(format_args!(
                "the key {} is repeated",
                quoted(&value.to_string()?)
            ))),
            Awaits::Key => {
                open.awaits = Awaits::ValueOf(value);
                Ok(())
            }
        }
    }
}
