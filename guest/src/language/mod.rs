//! Which of Lua a script sees: the three surfaces, and the features that adjust them.
#![allow(unsafe_code)]

mod features;
mod package;
mod require;
pub mod withheld;

use std::cell::Cell;
use std::ffi::{CStr, c_int};

use mlua::{Function, Lua, Nil, Table, Value, ffi, lua_CFunction};

pub use self::features::Features;
use crate::modules;
use crate::platform::sandbox::Language;
use crate::state::{options, settings, state};
use crate::vm::{self, vm};

const LOADERS: [&str; 3] = ["load", "loadfile", "dofile"];
const CLOCK_FUNCTIONS: [&str; 4] = ["clock", "date", "difftime", "time"];

/// What the snapshot keeps so that it can become any surface.
pub struct Surfaces {
    /// What only the full language gets, by name.
    full_only: Table,
    confined_require: Function,
    /// Whether the confined `require` is a global at present.
    has_require: Cell<bool>,
}

pub fn features() -> &'static Features {
    &options().features
}

fn open_library(lua: &Lua, name: &CStr, open: lua_CFunction) -> mlua::Result<Table> {
    // SAFETY: the call is protected, and leaves the library as its one result.
    unsafe {
        lua.exec_raw((), |state| {
            ffi::luaL_requiref(state, name.as_ptr(), open, 1)
        })
    }
}

fn string_metatable(lua: &Lua) -> Table {
    lua.type_metatable::<mlua::LuaString>()
        .expect("the string library is open")
}

impl Surfaces {
    /// Opens the restricted language, which is the usual one.
    pub fn open(lua: &Lua) -> mlua::Result<Self> {
        let globals = open_library(lua, c"_G", ffi::luaopen_base)?;
        open_library(lua, c"coroutine", ffi::luaopen_coroutine)?;
        open_library(lua, c"table", ffi::luaopen_table)?;
        open_library(lua, c"string", ffi::luaopen_string)?;
        open_library(lua, c"utf8", ffi::luaopen_utf8)?;
        open_library(lua, c"math", ffi::luaopen_math)?;
        let whole_os = open_library(lua, c"os", ffi::luaopen_os)?;

        let full_only = lua.create_table()?;
        for name in LOADERS {
            full_only.raw_set(name, globals.raw_get::<Value>(name)?)?;
            globals.raw_set(name, Nil)?;
        }
        let clock_os = lua.create_table()?;
        for name in CLOCK_FUNCTIONS {
            clock_os.raw_set(name, whole_os.raw_get::<Value>(name)?)?;
        }
        whole_os.raw_set("getenv", lua.create_function(modules::env::os_getenv)?)?;
        full_only.raw_set("os", whole_os)?;
        globals.raw_set("os", clock_os)?;
        string_metatable(lua).raw_set("__metatable", false)?;
        Ok(Self {
            full_only,
            confined_require: require::create(lua)?,
            has_require: Cell::new(false),
        })
    }

    /// Turns the restricted language into the one that the settings and options ask for.
    pub fn choose(&self, lua: &Lua) -> mlua::Result<()> {
        let (settings, features) = (settings(), features());
        match settings.language {
            Language::Minimal => {
                lua.globals().raw_set("coroutine", Nil)?;
                lua.globals().raw_set("os", Nil)?;
            }
            Language::Restricted => {}
            Language::Full => self.widen_to_full(lua)?,
        }
        if features.debug {
            open_library(lua, c"debug", ffi::luaopen_debug)?;
        }
        if features.standalone {
            // SAFETY: this only stores a function pointer in the state.
            unsafe { vm::airsl_allow_warnings(state().main) };
        }
        // Bytecode can corrupt the interpreter, and so can `debug`: it gives a script nothing more.
        let binary_chunks = settings.grants.unrestricted || features.debug;
        vm().binary_chunks.set(c_int::from(binary_chunks));
        withheld::adjust_globals(lua)
    }

    fn widen_to_full(&self, lua: &Lua) -> mlua::Result<()> {
        self.full_only
            .for_each(|name: Value, value: Value| lua.globals().raw_set(name, value))?;
        string_metatable(lua).raw_set("__metatable", Nil)?;
        open_library(lua, c"io", ffi::luaopen_io)?;
        package::adapt(lua, open_library(lua, c"package", ffi::luaopen_package)?)
    }

    /// Readies `require` for the next chunk, which may bring a directory of its own.
    pub fn prepare_require(&self, lua: &Lua, has_roots: bool) -> mlua::Result<()> {
        if settings().language == Language::Full {
            return package::follow_roots();
        }
        let wanted = has_roots || features().lfs || features().cjson;
        if self.has_require.get() != wanted {
            lua.globals()
                .raw_set("require", wanted.then_some(&self.confined_require))?;
            self.has_require.set(wanted);
        }
        Ok(())
    }
}
