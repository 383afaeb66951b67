use mlua::{BorrowedStr, Function, IntoLuaMulti, Lua, LuaString, MultiValue, Table};
use regex::Regex;

use super::Module;
use crate::failure::error;
use crate::text::Text;
use crate::{patterns, stop, values};

const OPERATIONS: [&str; 8] = [
    "is_match",
    "find",
    "find_all",
    "captures",
    "replace",
    "replace_all",
    "split",
    "locate",
];

/// Binds each operation to a pattern with plain Lua closures, which the collector can weigh.
const BIND: &str = "local operations = ...
local next = next
return function(pattern)
  local bound = {}
  for name, operation in next, operations do
    bound[name] = function(...) return operation(pattern, ...) end
  end
  return bound
end";

pub fn install(module: &Module) -> mlua::Result<()> {
    operation(module, "is_match", |_, regex, text, ()| {
        Ok(regex.is_match(text))
    })?;
    operation(module, "find", |lua, regex, text, ()| {
        regex
            .find(text)
            .map(|found| lua.create_string(found.as_str()))
            .transpose()
    })?;
    operation(module, "find_all", |lua, regex, text, ()| {
        lua.create_sequence_from(regex.find_iter(text).map(|found| found.as_str()))
    })?;
    operation(module, "captures", |lua, regex, text, ()| {
        captures(lua, regex, text)
    })?;
    operation(module, "replace", |lua, regex, text, with: BorrowedStr| {
        replace(lua, regex, text, &with, 1)
    })?;
    operation(
        module,
        "replace_all",
        |lua, regex, text, with: BorrowedStr| replace(lua, regex, text, &with, usize::MAX),
    )?;
    operation(module, "split", |lua, regex, text, ()| {
        lua.create_sequence_from(regex.split(text))
    })?;
    operation(module, "locate", locate)?;

    let operations = module.lua.create_table()?;
    for name in OPERATIONS {
        operations.raw_set(name, module.table.raw_get::<Function>(name)?)?;
    }
    let bind: Function = module.lua.load(BIND).set_name("=[C]").call(operations)?;
    module.function("compile", move |_, pattern: LuaString| {
        patterns::regex(&pattern.to_str()?)?;
        bind.call::<Table>(pattern)
    })
}

fn operation<A: mlua::FromLuaMulti, R: IntoLuaMulti>(
    module: &Module,
    name: &str,
    body: impl Fn(&Lua, &Regex, &str, A) -> mlua::Result<R> + 'static,
) -> mlua::Result<()> {
    module.function(
        name,
        move |lua, (pattern, text, rest): (BorrowedStr, Text, A)| {
            body(lua, &*patterns::regex(&pattern)?, &text, rest)
        },
    )
}

fn captures(lua: &Lua, regex: &Regex, text: &str) -> mlua::Result<Option<Table>> {
    let Some(groups) = regex.captures(text) else {
        return Ok(None);
    };
    let names = regex.capture_names().zip(groups.iter()).enumerate();
    let matched = names.filter_map(|(index, (name, group))| Some((index, name, group?.as_str())));
    // With room made for groups that did not match, `#` would find another border.
    let sizes = match groups.iter().all(|group| group.is_some()) {
        true => (
            groups.len() - 1,
            1 + regex.capture_names().flatten().count(),
        ),
        false => (0, 0),
    };
    values::table_of_texts(lua, sizes, matched).map(Some)
}

/// Written out so that the result is measured against the ceiling as it grows.
fn replace(
    lua: &Lua,
    regex: &Regex,
    text: &str,
    with: &str,
    most: usize,
) -> mlua::Result<LuaString> {
    let (mut result, mut copied) = (String::new(), 0);
    let mut keep_until = |result: &mut String, found: regex::Match| {
        result.push_str(&text[std::mem::replace(&mut copied, found.end())..found.start()]);
        stop::check_room(result.len())
    };
    if with.contains('$') {
        for groups in regex.captures_iter(text).take(most) {
            keep_until(&mut result, groups.get_match())?;
            groups.expand(with, &mut result);
        }
    } else {
        for found in regex.find_iter(text).take(most) {
            keep_until(&mut result, found)?;
            result.push_str(with);
        }
    }
    result.push_str(&text[copied..]);
    lua.create_string(result)
}

/// Byte offsets, counted and given as by `string.find`.
fn locate(lua: &Lua, regex: &Regex, text: &str, init: Option<i64>) -> mlua::Result<MultiValue> {
    let length = text.len() as i64;
    let start = match init.unwrap_or(1) {
        init if init < 0 => length.saturating_add(init).max(0),
        init => (init - 1).max(0),
    };
    if start > length {
        return mlua::Nil.into_lua_multi(lua);
    }
    if !text.is_char_boundary(start as usize) {
        return Err(error(
            "regex.locate: the start is in the middle of a character",
        ));
    }
    match regex.find_at(text, start as usize) {
        Some(found) => (found.start() + 1, found.end()).into_lua_multi(lua),
        None => mlua::Nil.into_lua_multi(lua),
    }
}
