use mlua::{BString, BorrowedBytes, IntoLuaMulti, Lua, MultiValue, Table, Value};

use super::Module;
use super::options::Options;
use crate::failure::{Raise, error};
use crate::platform::kv;

const DEFAULT_PAGE: u32 = 1000;

// `set`, `list` and `increment` ignore an extra argument that is no table, such as a count from
// `gsub`, because scripts that were written before they had options may pass one.
pub fn install(module: &Module) -> mlua::Result<()> {
    module.function("get", |_, key: String| {
        Ok(kv::get(&key).or_raise("kv.get")?.map(BString::from))
    })?;
    module.function(
        "set",
        |_, (key, value, options): (String, BorrowedBytes, Value)| {
            match ttl_ms("kv.set", options.as_table())? {
                None => kv::set(&key, &value),
                Some(ttl) => kv::set_expiring(&key, &value, ttl),
            }
            .or_raise("kv.set")
        },
    )?;
    module.function("compare_and_set", compare_and_set)?;
    module.function("delete", |_, key: String| {
        kv::delete(&key).or_raise("kv.delete")
    })?;
    module.function("list", list)?;
    module.function(
        "increment",
        |lua, (key, amount, options): (String, Value, Value)| {
            let amount = if amount.is_nil() {
                Some(1)
            } else {
                lua.coerce_integer(amount)?
            };
            let amount =
                amount.ok_or_else(|| error("kv.increment: the amount must be an integer"))?;
            match ttl_ms("kv.increment", options.as_table())? {
                None => kv::increment(&key, amount),
                Some(ttl) => kv::increment_expiring(&key, amount, ttl),
            }
            .or_raise("kv.increment")
        },
    )
}

fn ttl_ms(operation: &'static str, options: Option<&Table>) -> mlua::Result<Option<u64>> {
    Options::optional(operation, options, &["ttl"])?.milliseconds("ttl")
}

type Stored = Option<BorrowedBytes>;

fn compare_and_set(
    _: &Lua,
    (key, expected, value, options): (String, Stored, Stored, Option<Table>),
) -> mlua::Result<bool> {
    const OPERATION: &str = "kv.compare_and_set";
    let ttl = ttl_ms(OPERATION, options.as_ref())?;
    kv::compare_and_set(&key, expected.as_deref(), value.as_deref(), ttl).or_raise(OPERATION)
}

fn list(lua: &Lua, (prefix, options): (Option<String>, Value)) -> mlua::Result<MultiValue> {
    let prefix = prefix.unwrap_or_default();
    let Some(options) = options.as_table() else {
        return kv::keys(&prefix).or_raise("kv.list")?.into_lua_multi(lua);
    };
    let options = Options::new("kv.list", options, &["after", "limit"])?;
    let after = options.text("after")?.unwrap_or_default();
    let limit = options
        .get("limit", "a number of keys")?
        .unwrap_or(DEFAULT_PAGE);
    let (keys, has_more) = kv::page(&prefix, &after, limit).or_raise("kv.list")?;
    let next = keys.last().filter(|_| has_more).cloned();
    (keys, next).into_lua_multi(lua)
}
