//! What `lfs.lua` stands on. Each function gives a value, or else `nil`, a message and a code.

use mlua::{FromLuaMulti, IntoLua, IntoLuaMulti, Lua, LuaString, Nil, Table};

use crate::libc;
use crate::platform::Failure;
use crate::platform::entries::{self, Attributes};
use crate::platform::files::{self, Links, WriteMode};

pub fn load(lua: &Lua) -> mlua::Result<Table> {
    let native = lua.create_table()?;
    define(
        lua,
        &native,
        "lfs.attributes",
        |(path, follow): (LuaString, bool)| {
            let links = if follow { Links::Follow } else { Links::Keep };
            entries::inspect(&text(&path)?, links).map(Described)
        },
    )?;
    define(lua, &native, "lfs.chdir", |path| {
        entries::change_directory(&text(&path)?).map(|()| true)
    })?;
    define(lua, &native, "lfs.currentdir", |()| {
        files::working_directory()
    })?;
    define(lua, &native, "lfs.dir", |path| {
        files::list_directory(&text(&path)?)
    })?;
    define(lua, &native, "lfs.link", |(target, path, symbolic)| {
        entries::link(&text(&target)?, &text(&path)?, symbolic).map(|()| true)
    })?;
    define(lua, &native, "lfs.lock_dir", |path| {
        files::write(&text(&path)?, b"", WriteMode::Exclusive)
    })?;
    define(lua, &native, "lfs.unlock_dir", |path| {
        files::remove(&text(&path)?, files::Removal::File).map(|()| true)
    })?;
    define(lua, &native, "lfs.mkdir", |path| {
        entries::make_directory(&text(&path)?).map(|()| true)
    })?;
    define(lua, &native, "lfs.rmdir", |path| {
        entries::remove_directory(&text(&path)?).map(|()| true)
    })?;
    define(
        lua,
        &native,
        "lfs.touch",
        |(path, accessed, modified): (LuaString, Option<i64>, Option<i64>)| {
            entries::set_times(&text(&path)?, accessed.zip(modified)).map(|()| true)
        },
    )?;
    lua.load(include_str!("lfs.lua"))
        .set_name("=[lfs]")
        .call(native)
}

fn define<A: FromLuaMulti, R: IntoLua>(
    lua: &Lua,
    native: &Table,
    operation: &'static str,
    body: impl Fn(A) -> Result<R, Failure> + 'static,
) -> mlua::Result<()> {
    let function = lua.create_function(move |lua, args| match body(args) {
        Ok(value) => (value,).into_lua_multi(lua),
        Err(failure) => {
            let (code, message) = libc::code_and_text(operation, &failure);
            (Nil, message, code).into_lua_multi(lua)
        }
    })?;
    native.raw_set(&operation["lfs.".len()..], function)
}

fn text(path: &LuaString) -> Result<String, Failure> {
    String::from_utf8(path.as_bytes().to_vec())
        .map_err(|_| Failure::Invalid("the name is not valid UTF-8".into()))
}

/// Attributes under LuaFileSystem's names.
struct Described(Attributes);

impl IntoLua for Described {
    fn into_lua(self, lua: &Lua) -> mlua::Result<mlua::Value> {
        let Self(found) = self;
        let table = lua.create_table_from([
            ("dev", found.device.cast_signed()),
            ("ino", found.inode.cast_signed()),
            ("nlink", found.links.cast_signed()),
            ("uid", found.user.into()),
            ("gid", found.group.into()),
            ("rdev", found.special_device.cast_signed()),
            ("access", found.accessed),
            ("modification", found.modified),
            ("change", found.changed),
            ("size", found.size.cast_signed()),
            ("blocks", found.blocks.cast_signed()),
            ("blksize", found.block_size.cast_signed()),
        ])?;
        table.raw_set("mode", kind(found.mode))?;
        table.raw_set("permissions", permissions(found.mode))?;
        table.raw_set("target", found.target)?;
        Ok(mlua::Value::Table(table))
    }
}

fn kind(mode: u32) -> &'static str {
    match mode & 0o170_000 {
        0o100_000 => "file",
        0o040_000 => "directory",
        0o120_000 => "link",
        0o140_000 => "socket",
        0o010_000 => "named pipe",
        0o020_000 => "char device",
        0o060_000 => "block device",
        _ => "other",
    }
}

fn permissions(mode: u32) -> String {
    let shown = |(index, letter)| {
        if mode & (0o400_u32 >> index) == 0 {
            '-'
        } else {
            letter
        }
    };
    "rwxrwxrwx".char_indices().map(shown).collect()
}
