//! The Lua state: built once for the snapshot, then adjusted to each instance's settings.
#![allow(unsafe_code)]

use std::cell::{Cell, OnceCell};
use std::ffi::c_int;

use mlua::{Lua, Nil, RegistryKey, Table, Value, ffi, lua_State};

use crate::language::{Surfaces, features};
use crate::options::Options;
use crate::platform::sandbox::{Language, Settings};
use crate::vm::{self, vm};
use crate::{caught, failure, modules, values};

pub const ROOT_TABLE: &str = "airsstack";

pub struct State {
    pub lua: &'static Lua,
    pub main: *mut lua_State,
    pub message_handler: RegistryKey,
    /// Event name to `ext.on` handler.
    pub handlers: RegistryKey,
    /// The table of modules, whatever its global is called.
    pub root: Table,
    pub surfaces: Surfaces,
    random: RegistryKey,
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
    vm::airsl_forget_free_blocks();
}

fn build() -> mlua::Result<State> {
    let main = vm::airsl_new_state();
    // SAFETY: the state is valid, and is never closed.
    let lua = unsafe { Lua::get_or_init_from_ptr(main) };
    let surfaces = Surfaces::open(lua)?;
    let math: Table = lua.globals().raw_get("math")?;
    caught::install(lua)?;
    values::install(lua)?;
    let root = modules::root_table(lua)?;
    lua.globals().raw_set(ROOT_TABLE, &root)?;
    Ok(State {
        lua,
        main,
        message_handler: lua.create_registry_value(failure::message_handler(lua)?)?,
        handlers: lua.create_registry_value(lua.create_table()?)?,
        root,
        surfaces,
        random: lua.create_registry_value(math.raw_get::<Value>("random")?)?,
        settings: OnceCell::new(),
        options: OnceCell::new(),
    })
}

pub fn configure(given: Settings, mut options: Options) -> mlua::Result<()> {
    // The other surfaces have no `package`.
    options.features.search_path &= given.language == Language::Full;
    let state = state();
    state
        .settings
        .set(given)
        .map_err(|_| failure::error("already configured"))?;
    let options = state.options.get_or_init(|| options);
    let (lua, settings) = (state.lua, settings());
    state.surfaces.choose(lua)?;
    for module in &features().omitted {
        state.root.raw_set(module.as_str(), Nil)?;
    }
    if options.tools {
        modules::tools::install(lua, &state.root)?;
    }
    if !settings.functions.is_empty() {
        modules::embedder::install(lua, &state.root, &settings.functions)?;
    }
    if settings.root_table != ROOT_TABLE {
        rename_root_table(&lua.globals(), &settings.root_table)?;
    }
    let limit = settings
        .memory_limit
        .and_then(|bytes| usize::try_from(bytes).ok());
    vm().heap_limit.set(limit.unwrap_or(usize::MAX));
    vm().profiling.set(c_int::from(settings.profile));
    #[cfg(not(feature = "portable"))]
    if options.count_lines {
        crate::coverage::count_lines();
    }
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
