//! The Lua state: built once for the snapshot, then adjusted to each instance's settings.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell};
use std::ffi::{CStr, c_int};

use mlua::{Function, Lua, Nil, RegistryKey, Table, Value, ffi, lua_CFunction, lua_State};

use crate::options::Options;
use crate::platform::sandbox::{Language, Settings};
use crate::vm::{self, vm};
use crate::{failure, modules, require, values};

const ROOT_TABLE: &str = "airsstack";
const LOADERS: [&str; 3] = ["load", "loadfile", "dofile"];
const CLOCK_FUNCTIONS: [&str; 4] = ["clock", "date", "difftime", "time"];

pub struct State {
    pub lua: &'static Lua,
    pub main: *mut lua_State,
    pub message_handler: RegistryKey,
    /// Event name to `ext.on` handler.
    pub handlers: RegistryKey,
    /// Whether the confined `require` is a global at present.
    has_require: Cell<bool>,
    require: Function,
    random: RegistryKey,
    /// What only the full language gets, by name.
    withheld: Table,
    settings: OnceCell<Settings>,
    options: OnceCell<Options>,
}

thread_local! {
    static STATE: Cell<Option<&'static State>> = const { Cell::new(None) };
}

pub fn state() -> &'static State {
    STATE.get().expect("the snapshot holds a state")
}

pub fn settings() -> &'static Settings {
    state().settings.get().expect("configure comes first")
}

pub fn options() -> &'static Options {
    state().options.get().expect("configure comes first")
}

pub fn is_configured() -> bool {
    STATE
        .get()
        .is_some_and(|state| state.settings.get().is_some())
}

/// Run by the linker tool. It leaves the restricted language, the usual one, ready to go.
#[unsafe(no_mangle)]
extern "C" fn airsl_initialize() {
    let state = build().expect("set-up does not depend on input");
    state.lua.gc_collect().expect("nothing has a finalizer yet");
    STATE.set(Some(Box::leak(Box::new(state))));
}

fn open_library(lua: &Lua, name: &CStr, open: lua_CFunction) -> mlua::Result<Table> {
    // SAFETY: the call is protected, and leaves the library as its one result.
    unsafe {
        lua.exec_raw((), |state| {
            ffi::luaL_requiref(state, name.as_ptr(), open, 1)
        })
    }
}

fn build() -> mlua::Result<State> {
    let main = vm::airsl_new_state();
    // SAFETY: the state is valid, and is never closed.
    let lua = unsafe { Lua::get_or_init_from_ptr(main) };
    let globals = open_library(lua, c"_G", ffi::luaopen_base)?;
    open_library(lua, c"coroutine", ffi::luaopen_coroutine)?;
    open_library(lua, c"table", ffi::luaopen_table)?;
    open_library(lua, c"string", ffi::luaopen_string)?;
    open_library(lua, c"utf8", ffi::luaopen_utf8)?;
    let math = open_library(lua, c"math", ffi::luaopen_math)?;
    let whole_os = open_library(lua, c"os", ffi::luaopen_os)?;

    let withheld = lua.create_table()?;
    for name in LOADERS {
        withheld.raw_set(name, globals.raw_get::<Value>(name)?)?;
        globals.raw_set(name, Nil)?;
    }
    let clock_os = lua.create_table()?;
    for name in CLOCK_FUNCTIONS {
        clock_os.raw_set(name, whole_os.raw_get::<Value>(name)?)?;
    }
    whole_os.raw_set("getenv", lua.create_function(modules::env::os_getenv)?)?;
    withheld.raw_set("os", whole_os)?;
    globals.raw_set("os", clock_os)?;
    string_metatable(lua).raw_set("__metatable", false)?;

    values::install(lua)?;
    globals.raw_set(ROOT_TABLE, modules::root_table(lua)?)?;
    Ok(State {
        lua,
        main,
        message_handler: lua.create_registry_value(failure::message_handler(lua)?)?,
        handlers: lua.create_registry_value(lua.create_table()?)?,
        has_require: Cell::new(false),
        require: require::create(lua)?,
        random: lua.create_registry_value(math.raw_get::<Value>("random")?)?,
        withheld,
        settings: OnceCell::new(),
        options: OnceCell::new(),
    })
}

fn string_metatable(lua: &Lua) -> Table {
    lua.type_metatable::<mlua::LuaString>()
        .expect("the string library is open")
}

pub fn configure(given: Settings, options: Options) -> mlua::Result<()> {
    let state = state();
    state
        .settings
        .set(given)
        .map_err(|_| failure::error("already configured"))?;
    state.options.get_or_init(|| options);
    let (lua, settings) = (state.lua, settings());
    match settings.language {
        Language::Minimal => {
            lua.globals().raw_set("coroutine", Nil)?;
            lua.globals().raw_set("os", Nil)?;
        }
        Language::Restricted => {}
        Language::Full => widen_to_full(state)?,
    }
    if !settings.functions.is_empty() {
        modules::embedder::install(
            lua,
            &lua.globals().raw_get(ROOT_TABLE)?,
            &settings.functions,
        )?;
    }
    if settings.root_table != ROOT_TABLE {
        rename_root_table(&lua.globals(), &settings.root_table)?;
    }
    let limit = settings
        .memory_limit
        .and_then(|bytes| usize::try_from(bytes).ok());
    vm().heap_limit.set(limit.unwrap_or(usize::MAX));
    vm().binary_chunks
        .set(c_int::from(settings.grants.unrestricted));
    vm().profiling.set(c_int::from(settings.profile));
    reseed();
    Ok(())
}

fn rename_root_table(globals: &Table, name: &str) -> mlua::Result<()> {
    if globals.contains_key(name)? || ["arg", "require"].contains(&name) {
        return Err(failure::error(format!(
            "the root table `{name}` would hide a Lua global"
        )));
    }
    globals.raw_set(name, globals.raw_get::<Value>(ROOT_TABLE)?)?;
    globals.raw_set(ROOT_TABLE, Nil)
}

fn widen_to_full(state: &State) -> mlua::Result<()> {
    let lua = state.lua;
    state
        .withheld
        .for_each(|name: Value, value: Value| lua.globals().raw_set(name, value))?;
    string_metatable(lua).raw_set("__metatable", Nil)?;
    open_library(lua, c"io", ffi::luaopen_io)?;
    let package = open_library(lua, c"package", ffi::luaopen_package)?;
    let refuse =
        |_: &Lua, ()| Err::<(), _>(failure::error("C modules cannot be loaded in the sandbox"));
    package.raw_set("loadlib", lua.create_function(refuse)?)?;
    let searchers: Table = package.raw_get("searchers")?;
    searchers.raw_set(4, Nil)?;
    searchers.raw_set(
        3,
        lua.create_function(|_, ()| Ok("no C modules: the sandbox cannot load them"))?,
    )?;
    // Under grants, a search of `package.path` that came first would be a row of refusals.
    let position = if settings().grants.unrestricted { 3 } else { 2 };
    searchers.raw_insert(position, lua.create_function(require::search_host)?)
}

/// Defines or removes the confined `require`. The full language has Lua's own instead.
pub fn offer_require(wanted: bool) -> mlua::Result<()> {
    let state = state();
    if settings().language == Language::Full || state.has_require.get() == wanted {
        return Ok(());
    }
    state
        .lua
        .globals()
        .raw_set("require", wanted.then_some(&state.require))?;
    state.has_require.set(wanted);
    Ok(())
}

/// A snapshot or an image would otherwise give every instance the same `math.random`.
pub fn reseed() {
    use wasip2::random::random::get_random_u64;
    let State { main, random, .. } = state();
    // SAFETY: the key holds math.random; nothing here allocates or raises.
    unsafe {
        ffi::lua_rawgeti(*main, ffi::LUA_REGISTRYINDEX, random.id().into());
        vm::airsl_seed_random(*main, -1, get_random_u64(), get_random_u64());
        ffi::lua_pop(*main, 1);
    }
}
