//! The Lua face of functions that the embedder defines.

use std::collections::BTreeSet;

use mlua::{Lua, MultiValue, Table};

use crate::failure::{Kind, error, error_of_kind};
use crate::platform::embedder;
use crate::values::{self, Format};

/// Adds each `module.function` of `names` to `root`.
pub fn install(lua: &Lua, root: &Table, names: &'static [String]) -> mlua::Result<()> {
    let mut made = BTreeSet::new();
    for name in names {
        let (module, function) = name.split_once('.').ok_or_else(|| {
            error(format!(
                "the host function `{name}` is not named `module.function`"
            ))
        })?;
        if super::MODULES[..super::AIRSL_MODULES]
            .iter()
            .any(|(built_in, _)| *built_in == module)
        {
            return Err(error(format!(
                "the host module `{module}` would hide a built-in one"
            )));
        }
        if made.insert(module) {
            root.raw_set(module, lua.create_table()?)?;
        }
        let call = lua.create_function(move |lua, args: MultiValue| {
            let args = values::to_bytes(lua, args, Format::MessagePackList)?;
            let answer = embedder::call(name, &args)
                .map_err(|cause| error_of_kind(Kind::Host, format!("{name}: {cause}")))?;
            values::from_message_pack(lua, &answer)
        })?;
        root.raw_get::<Table>(module)?.raw_set(function, call)?;
    }
    Ok(())
}
