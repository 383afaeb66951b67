//! URLs as browsers read them, percent-encoding, and query strings.

use mlua::{BorrowedBytes, BorrowedStr, Lua, LuaString, Table, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};
use url::Url;

use super::options::Options;
use super::{Module, decimal};
use crate::failure::{error, quoted};
use crate::stop;
use crate::values::viewed;

const MAX_URL_BYTES: usize = 64 * 1024;
/// All but RFC 3986's unreserved characters, which is what request signatures expect.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub fn install(url: &Module) -> mlua::Result<()> {
    url.function("parse", |lua, text: BorrowedStr| {
        describe(lua, &read("url.parse", None, &text)?)
    })?;
    url.function(
        "join",
        |_, (base, reference): (BorrowedStr, BorrowedStr)| {
            let base = read("url.join", None, &base)?;
            read("url.join", Some(&base), &reference).map(String::from)
        },
    )?;
    url.function("encode", |lua, bytes: BorrowedBytes| {
        let mut text = String::new();
        push_encoded(&mut text, &bytes)?;
        lua.create_string(text)
    })?;
    url.function("decode", |lua, text: BorrowedBytes| {
        let is_escape = |at: usize| {
            text.get(at + 1..at + 3)
                .is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
        };
        if let Some(at) = memchr::memchr_iter(b'%', &text).find(|&at| !is_escape(at)) {
            return Err(error(format!(
                "url.decode: the `%` at byte {} is not followed by two hexadecimal digits",
                at + 1
            )));
        }
        lua.create_string(Vec::from_iter(percent_decode(&text)))
    })?;
    url.function("encode_query", encode_query)?;
    url.function("decode_query", decode_query)
}

fn read(operation: &str, base: Option<&Url>, text: &str) -> mlua::Result<Url> {
    if text.len() > MAX_URL_BYTES {
        return Err(error(format!(
            "{operation}: the URL is longer than {MAX_URL_BYTES} bytes"
        )));
    }
    Url::options().base_url(base).parse(text).map_err(|cause| {
        error(format!(
            "{operation}: {} is not a URL: {cause}",
            quoted(text)
        ))
    })
}

fn describe(lua: &Lua, url: &Url) -> mlua::Result<Table> {
    let parts = lua.create_table_from([
        ("href", Some(url.as_str())),
        ("scheme", Some(url.scheme())),
        (
            "username",
            Some(url.username()).filter(|name| !name.is_empty()),
        ),
        ("password", url.password()),
        ("host", url.host_str()),
        ("path", Some(url.path())),
        ("query", url.query()),
        ("fragment", url.fragment()),
    ])?;
    parts.raw_set("port", url.port_or_known_default())?;
    Ok(parts)
}

fn push_encoded(text: &mut String, bytes: &[u8]) -> mlua::Result<()> {
    percent_encode(bytes, ESCAPED).try_for_each(|piece| {
        text.push_str(piece);
        stop::check_room(text.len())
    })
}

pub(super) fn encode_query(lua: &Lua, fields: Table) -> mlua::Result<LuaString> {
    let (fields, mut names) = (viewed(fields), Vec::new());
    fields.for_each(|name: Value, _: Value| match name {
        Value::String(name) => {
            names.push(name.as_bytes().to_vec());
            Ok(())
        }
        _ => Err(error(
            "url.encode_query: give a table by name, such as { page = 2 }",
        )),
    })?;
    names.sort_unstable();
    let mut text = String::new();
    for name in names {
        let mut push = |value: Value| {
            let value = match value {
                Value::Boolean(flag) => Some(lua.create_string(flag.to_string())?),
                other => decimal::as_exact_text(lua, other)?,
            };
            let value = value.ok_or_else(|| not_a_field(&name))?;
            if !text.is_empty() {
                text.push('&');
            }
            push_encoded(&mut text, &name)?;
            text.push('=');
            push_encoded(&mut text, &value.as_bytes())
        };
        match fields.raw_get(lua.create_string(&name)?)? {
            Value::Table(list) if list.pairs::<Value, Value>().count() != list.raw_len() => {
                return Err(not_a_field(&name));
            }
            Value::Table(list) => {
                (1..=list.raw_len()).try_for_each(|at| push(list.raw_get(at)?))?
            }
            value => push(value)?,
        }
    }
    lua.create_string(text)
}

fn not_a_field(name: &[u8]) -> mlua::Error {
    error(format!(
        "url.encode_query: {} must be a string, a number, a boolean or a list of them",
        quoted(&String::from_utf8_lossy(name))
    ))
}

fn decode_query(lua: &Lua, (text, options): (BorrowedBytes, Option<Table>)) -> mlua::Result<Table> {
    let options = Options::optional("url.decode_query", options.as_ref(), &["lists"])?;
    let as_lists = options.flag("lists")? == Some(true);
    // Not `form_urlencoded`, which would replace the bytes that are not UTF-8.
    let decoded = |part: &[u8]| {
        let spaced = Vec::from_iter(
            part.iter()
                .map(|&byte| if byte == b'+' { b' ' } else { byte }),
        );
        lua.create_string(Vec::from_iter(percent_decode(&spaced)))
    };
    let fields = lua.create_table()?;
    let pairs = text
        .strip_prefix(b"?")
        .unwrap_or(&text)
        .split(|&byte| byte == b'&');
    for pair in pairs.filter(|pair| !pair.is_empty()) {
        let mut parts = pair.splitn(2, |&byte| byte == b'=');
        let mut next = || decoded(parts.next().unwrap_or_default());
        let (name, value) = (next()?, next()?);
        match fields.raw_get(&name)? {
            Value::Nil if as_lists => fields.raw_set(name, [value])?,
            Value::Nil => fields.raw_set(name, value)?,
            Value::Table(list) => list.raw_push(value)?,
            _ => {}
        }
    }
    Ok(fields)
}
