use mlua::{BString, BorrowedBytes, Value};

use super::Module;
use crate::failure::{Raise, error};
use crate::platform::kv;

pub fn install(module: &Module) -> mlua::Result<()> {
    module.function("get", |_, key: String| {
        Ok(kv::get(&key).or_raise("kv.get")?.map(BString::from))
    })?;
    module.function("set", |_, (key, value): (String, BorrowedBytes)| {
        kv::set(&key, &value).or_raise("kv.set")
    })?;
    module.function("delete", |_, key: String| {
        kv::delete(&key).or_raise("kv.delete")
    })?;
    module.function("list", |_, prefix: Option<String>| {
        kv::keys(&prefix.unwrap_or_default()).or_raise("kv.list")
    })?;
    module.function("increment", |lua, (key, amount): (String, Value)| {
        let amount = if amount.is_nil() {
            Some(1)
        } else {
            lua.coerce_integer(amount)?
        };
        let amount = amount.ok_or_else(|| error("kv.increment: the amount must be an integer"))?;
        kv::increment(&key, amount).or_raise("kv.increment")
    })
}
