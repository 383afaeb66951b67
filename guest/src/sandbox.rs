//! The `sandbox` and `extended` exports: one protected Lua call for each request.
//!
//! This is the hot path of every embedding, so it uses Lua's C API directly.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};

use mlua::{ffi, lua_State};

use crate::language::features;
use crate::options::Options;
use crate::platform::extended::{self, Report};
use crate::platform::sandbox::{
    Chunk, Ending, Event, FunctionCall, Guest, Outcome, Request, Settings,
};
use crate::state::{self, State, state};
use crate::values::{self, Format};
use crate::vm::{self, vm};
use crate::{Component, batch, chunk, failure, libc, stop, streams};

/// The registry key of the table that `load` kept.
const KEPT: &CStr = c"airsl.kept";

/// Where the first result of a chunk or a function lies: above the message handler.
const FIRST_RESULT: c_int = 2;

impl Guest for Component {
    fn configure(settings: Settings) -> Result<(), String> {
        <Self as extended::Guest>::configure(settings, Vec::new())
    }

    fn run(request: Request, instructions: Option<u64>) -> Outcome {
        run(&request, instructions, Keep::One).outcome
    }
}

impl extended::Guest for Component {
    fn configure(settings: Settings, options: Vec<String>) -> Result<(), String> {
        state::configure(settings, Options::from_names(&options)?)
            .map_err(|error| error.to_string())
    }

    fn run(request: Request, instructions: Option<u64>) -> Report {
        run(&request, instructions, Keep::All)
    }
}

/// Which of the values that a protected call leaves stay on the stack.
#[derive(Clone, Copy, PartialEq)]
enum Keep {
    /// The last.
    One,
    All,
}

impl Keep {
    /// As `lua_call` counts results.
    fn count(self) -> c_int {
        match self {
            Self::One => 1,
            Self::All => ffi::LUA_MULTRET,
        }
    }
}

/// What a request gave, encoded.
struct Results {
    first: Vec<u8>,
    count: u32,
    further: Result<Vec<u8>, String>,
}

impl Results {
    const NONE: Self = Self {
        first: Vec::new(),
        count: 0,
        further: Ok(Vec::new()),
    };

    fn one(first: Vec<u8>) -> Self {
        Self {
            first,
            count: 1,
            further: Ok(Vec::new()),
        }
    }
}

fn run(request: &Request, instructions: Option<u64>, keep: Keep) -> Report {
    if vm().halting.get() != 0 || !state::is_configured() {
        let refusal = problem("the sandbox is not configured, or has ended".into());
        return report(Err(refusal), 0, 0);
    }
    vm().start_request(instructions);
    let mut served =
        vm::until_halted(|| serve(request, keep)).unwrap_or_else(|| Err(stop::take_ending()));
    streams::flush_print();
    libc::flush_files();
    if let Some(lost) = batch::end_request() {
        match served {
            Ok(_) => served = Err(problem(failure::describe("writing", &lost))),
            Err(Ending::Exited(0)) => served = Err(Ending::Exited(1)),
            Err(_) => {}
        }
    }
    if matches!(request, Request::Finish) {
        vm().halting.set(1);
    }
    report(served, vm().instructions(), vm().heap_peak.get() as u64)
}

fn report(served: Result<Results, Ending>, instructions: u64, peak_memory: u64) -> Report {
    let (ending, result_count, further_results) = match served {
        Ok(results) => (
            Ending::Returned(results.first),
            results.count,
            results.further,
        ),
        Err(ending) => (ending, 0, Ok(Vec::new())),
    };
    Report {
        outcome: Outcome {
            ending,
            instructions,
            peak_memory,
        },
        result_count,
        further_results,
        raised: failure::take_raised(),
    }
}

/// An error outside the Lua code itself; `Ok` leaves the answer on top of the stack.
type Step = Result<(), Ending>;

fn serve(request: &Request, keep: Keep) -> Result<Results, Ending> {
    let nothing = |()| Results::NONE;
    let served = match request {
        Request::Execute(chunk) => run_chunk(chunk, Keep::One).map(nothing),
        Request::Eval(chunk) => run_chunk(chunk, keep).and_then(|()| results()),
        Request::Load(chunk) => run_chunk(chunk, Keep::One)
            .and_then(|()| keep_table())
            .map(Results::one),
        Request::Check(chunk) => compile(chunk).map(nothing),
        Request::Invoke(call) => call_function(call, Keep::One).map(nothing),
        Request::Call(call) => call_function(call, keep).and_then(|()| results()),
        Request::Dispatch(event) => dispatch(event)
            // SAFETY: a successful step leaves a value on the stack.
            .and_then(|()| unsafe { encode(-1, event_format()) })
            .map(Results::one),
        // SAFETY: finalizers run in protected calls of their own.
        Request::Finish => protected(0, Keep::One, &mut |state| unsafe {
            vm::airsl_run_finalizers(state)
        })
        .map(nothing),
    };
    // SAFETY: between requests the main stack holds nothing.
    unsafe { ffi::lua_settop(state().main, 0) };
    served
}

fn event_format() -> Format {
    match crate::state::options().exact_events {
        true => Format::ExactJsonForHost,
        false => Format::JsonForHost,
    }
}

/// Encodes a value on the main stack, whose `index` must be valid.
unsafe fn encode(index: c_int, format: Format) -> Result<Vec<u8>, Ending> {
    // SAFETY: the caller vouches for the index.
    unsafe { values::encode(state().main, index, format) }.map_err(failure::ending_of)
}

/// Encodes what a chunk or a function returned. Only the first result has to be data.
fn results() -> Result<Results, Ending> {
    let main = state().main;
    // SAFETY: each index is at most the top, and with no results there is room for a nil.
    unsafe {
        let count = (ffi::lua_gettop(main) - FIRST_RESULT + 1) as u32;
        if count == 0 {
            ffi::lua_pushnil(main);
        }
        Ok(Results {
            first: encode(FIRST_RESULT, Format::MessagePack)?,
            count,
            further: match count {
                0 | 1 => Ok(Vec::new()),
                _ => values::encode(main, FIRST_RESULT + 1, Format::MessagePackList)
                    .map_err(|cause| cause.to_string()),
            },
        })
    }
}

/// Calls `body` with the top `arguments` values as its stack.
///
/// A Lua error leaves `body` without drops, so it may only borrow what needs one.
fn protected(arguments: c_int, keep: Keep, body: &mut dyn FnMut(*mut lua_State)) -> Step {
    type Work<'a> = (Keep, &'a mut dyn FnMut(*mut lua_State));
    unsafe extern "C-unwind" fn enter(state: *mut lua_State) -> c_int {
        // SAFETY: the last argument is the `work` pushed below, which outlives the call.
        unsafe {
            let (keep, body) = &mut *ffi::lua_touserdata(state, -1).cast::<Work>();
            ffi::lua_pop(state, 1);
            body(state);
            match keep {
                Keep::One => ffi::lua_gettop(state).min(1),
                Keep::All => ffi::lua_gettop(state),
            }
        }
    }
    let (main, handler) = (state().main, state().message_handler.id());
    let mut work: Work = (keep, body);
    // SAFETY: none of these pushes allocates, and they fit the stack's guaranteed room.
    let status = unsafe {
        let base = ffi::lua_gettop(main) - arguments + 1;
        ffi::lua_rawgeti(main, ffi::LUA_REGISTRYINDEX, handler.into());
        ffi::lua_pushcfunction(main, enter);
        ffi::lua_rotate(main, base, 2);
        ffi::lua_pushlightuserdata(main, (&raw mut work).cast());
        ffi::lua_pcall(main, arguments + 1, keep.count(), base)
    };
    match status {
        ffi::LUA_OK => Ok(()),
        _ => Err(failure::take_uncaught(status == ffi::LUA_ERRMEM)),
    }
}

fn compile(chunk: &Chunk) -> Step {
    let syntax_error = |message| Ending::SyntaxError(failure::script_error(message, String::new()));
    let text = chunk::text(&chunk.name, &chunk.source).map_err(syntax_error)?;
    let name = CString::new([b"@", chunk.name.as_bytes()].concat())
        .map_err(|_| syntax_error("a script's name cannot hold a NUL byte".into()))?;
    let main = state().main;
    // SAFETY: loading is protected, and leaves a function or a string.
    unsafe {
        let (start, mode) = (text.as_ptr().cast(), c"t".as_ptr());
        match ffi::luaL_loadbufferx(main, start, text.len(), name.as_ptr(), mode) {
            ffi::LUA_OK => Ok(()),
            ffi::LUA_ERRMEM => Err(failure::take_uncaught(true)),
            _ => Err(syntax_error(
                String::from_utf8_lossy(values::string_at(main, -1)).into(),
            )),
        }
    }
}

unsafe fn push_text(state: *mut lua_State, text: &str) {
    // SAFETY: the caller is in a protected call with room for a value.
    unsafe { ffi::lua_pushlstring(state, text.as_ptr().cast(), text.len()) };
}

fn run_chunk(chunk: &Chunk, keep: Keep) -> Step {
    let State { lua, surfaces, .. } = state();
    surfaces
        .prepare_require(lua, chunk.can_require)
        .map_err(failure::ending_of)?;
    compile(chunk)?;
    // SAFETY: the stack holds the compiled chunk, and at most four more values.
    protected(1, keep, &mut |state| unsafe {
        ffi::lua_pushglobaltable(state);
        ffi::lua_pushstring(state, c"arg".as_ptr());
        ffi::lua_createtable(state, chunk.args.len() as c_int, 1);
        for (index, text) in (0..).zip([&chunk.name].into_iter().chain(&chunk.args)) {
            push_text(state, text);
            ffi::lua_rawseti(state, -2, index);
        }
        ffi::lua_rawset(state, -3);
        ffi::lua_settop(state, 1);
        if features().standalone {
            ffi::luaL_checkstack(
                state,
                chunk.args.len() as c_int,
                c"too many arguments".as_ptr(),
            );
            chunk.args.iter().for_each(|text| push_text(state, text));
        }
        ffi::lua_call(state, ffi::lua_gettop(state) - 1, keep.count());
    })
}

fn keep_table() -> Result<Vec<u8>, Ending> {
    let mut names = None;
    // SAFETY: the stack holds the chunk's result; keys are read only when they are strings.
    protected(1, Keep::One, &mut |state| unsafe {
        if ffi::lua_type(state, 1) != ffi::LUA_TTABLE {
            return;
        }
        let names = names.insert(Vec::new());
        ffi::lua_pushnil(state);
        while ffi::lua_next(state, 1) != 0 {
            if ffi::lua_type(state, -2) == ffi::LUA_TSTRING && ffi::lua_isfunction(state, -1) != 0 {
                names.push(String::from_utf8_lossy(values::string_at(state, -2)).into_owned());
            }
            ffi::lua_pop(state, 1);
        }
        ffi::lua_setfield(state, ffi::LUA_REGISTRYINDEX, KEPT.as_ptr());
    })?;
    names.iter_mut().for_each(|names| names.sort());
    Ok(rmp_serde::to_vec(&names).expect("strings always encode"))
}

fn problem(message: String) -> Ending {
    failure::runtime_error(message, String::new())
}

/// Leaves the function called `name` as the only value on the stack, if there is one.
unsafe fn find_function(state: *mut lua_State, name: &str) -> bool {
    // SAFETY: the caller is in a protected call; only tables are indexed.
    unsafe {
        if ffi::lua_getfield(state, ffi::LUA_REGISTRYINDEX, KEPT.as_ptr()) == ffi::LUA_TTABLE {
            push_text(state, name);
            ffi::lua_rawget(state, -2);
        }
        if ffi::lua_isfunction(state, -1) == 0 {
            ffi::lua_pushglobaltable(state);
            for part in name.split('.') {
                if ffi::lua_type(state, -1) != ffi::LUA_TTABLE {
                    return false;
                }
                push_text(state, part);
                ffi::lua_gettable(state, -2);
                ffi::lua_remove(state, -2);
            }
        }
        ffi::lua_replace(state, 1);
        ffi::lua_settop(state, 1);
        ffi::lua_isfunction(state, 1) != 0
    }
}

fn call_function(call: &FunctionCall, keep: Keep) -> Step {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(&call.args);
    let mut fault = None;
    // SAFETY: the decoder pushes the arguments above the function.
    protected(0, keep, &mut |state| unsafe {
        if !find_function(state, &call.name) {
            fault = Some(format!(
                "there is no function {}",
                failure::quoted(&call.name)
            ));
            return;
        }
        match values::push_each(state, &mut decoder) {
            Ok(()) => ffi::lua_call(state, ffi::lua_gettop(state) - 1, keep.count()),
            Err(error) => {
                let place = values::take_place();
                fault = Some(format!("cannot read the arguments: {error}{place}"));
            }
        }
    })?;
    fault.map(problem).map_or(Ok(()), Err)
}

fn dispatch(event: &Event) -> Step {
    // Checked as a whole, because the decoder would otherwise check each string by itself.
    let payload = str::from_utf8(&event.payload)
        .map_err(|cause| problem(format!("cannot read the payload: {cause}")))?;
    let mut decoder = serde_json::Deserializer::from_str(payload);
    let handlers = state().handlers.id();
    let mut fault = None;
    // SAFETY: the key holds a table; the decoder pushes one value above the handler.
    protected(0, Keep::One, &mut |state| unsafe {
        ffi::lua_rawgeti(state, ffi::LUA_REGISTRYINDEX, handlers.into());
        push_text(state, &event.name);
        if ffi::lua_rawget(state, -2) == ffi::LUA_TNIL {
            return;
        }
        match values::push_json(state, &mut decoder) {
            Ok(()) => ffi::lua_call(state, 1, 1),
            Err(error) => {
                let place = values::take_place();
                fault = Some(format!("cannot read the payload: {error}{place}"));
            }
        }
    })?;
    fault.map(problem).map_or(Ok(()), Err)
}
