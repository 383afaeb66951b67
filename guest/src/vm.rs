//! The C side of the guest (`lua/`): its shared counters and its extensions to Lua's API.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use mlua::lua_State;

/// Mirrors `struct airsl_vm` in `lua/config.h`.
#[repr(C)]
pub struct Vm {
    steps_left: Cell<i64>,
    steps_reserve: Cell<i64>,
    pub heap_used: Cell<usize>,
    pub heap_peak: Cell<usize>,
    pub heap_limit: Cell<usize>,
    pub heap_refused: Cell<c_int>,
    pub halting: Cell<c_int>,
    pub binary_chunks: Cell<c_int>,
    pub profiling: Cell<c_int>,
    running: Cell<*mut lua_State>,
}

type Body = unsafe extern "C" fn(*mut lua_State, *mut c_void);

unsafe extern "C" {
    #[link_name = "airsl_vm"]
    static VM: Vm;
    pub safe fn airsl_new_state() -> *mut lua_State;
    pub safe fn airsl_forget_free_blocks();
    pub fn airsl_allow_warnings(state: *mut lua_State);
    pub fn airsl_run_finalizers(state: *mut lua_State);
    pub fn airsl_push_live_string(state: *mut lua_State, contents: *const c_char);
    pub fn airsl_seed_random(state: *mut lua_State, index: c_int, high: u64, low: u64);
    fn airsl_traceback(buffer: *mut u8, size: usize, skip: c_int) -> usize;
    fn airsl_try(body: Body, state: *mut lua_State, data: *mut c_void);
    fn airsl_throw() -> !;
}

thread_local! {
    static BUDGET: Cell<i64> = const { Cell::new(0) };
}

pub fn vm() -> &'static Vm {
    // SAFETY: there is one thread, and every field is a `Cell`.
    unsafe { &VM }
}

impl Vm {
    pub fn start_request(&self, instructions: Option<u64>) {
        let budget = instructions
            .and_then(|n| i64::try_from(n).ok())
            .unwrap_or(i64::MAX);
        BUDGET.set(budget);
        self.steps_left.set(budget);
        self.steps_reserve.set(0);
        self.heap_peak.set(self.heap_used.get());
        self.heap_refused.set(0);
        if self.profiling.get() != 0 {
            self.hold_back_steps();
        }
    }

    /// Makes the next checkpoint call in. False if the budget is spent.
    pub fn hold_back_steps(&self) -> bool {
        let left = self.steps_reserve.get() + self.steps_left.replace(0);
        self.steps_reserve.set(left);
        left >= 0
    }

    /// Makes a checkpoint call in once this many instructions have run, if the budget lasts that long.
    pub fn call_in_after(&self, instructions: i64) {
        let left = self.steps_reserve.get() + self.steps_left.get();
        self.steps_left.set(left.min(instructions));
        self.steps_reserve.set(left - self.steps_left.get());
    }

    pub fn instructions(&self) -> u64 {
        let left = self.steps_left.get() + self.steps_reserve.get();
        (BUDGET.get() - left.max(0)).unsigned_abs()
    }
}

pub const TRACEBACK_BYTES: usize = 8192;

/// Describes the running coroutine without allocating. Returns the length written.
pub fn write_traceback(buffer: &mut [u8], skip: c_int) -> usize {
    // SAFETY: the function writes within the length that it is given.
    unsafe { airsl_traceback(buffer.as_mut_ptr(), buffer.len(), skip) }
}

pub fn traceback(skip: c_int) -> String {
    let mut buffer = vec![0; TRACEBACK_BYTES];
    let length = write_traceback(&mut buffer, skip);
    String::from_utf8_lossy(&buffer[..length]).into_owned()
}

/// Unwinds past every `pcall`, up to [`until_halted`]. The Lua state is unusable afterwards.
pub fn halt() -> ! {
    vm().halting.set(1);
    // SAFETY: frames are left without drops, which only leaks from a state that is finished.
    unsafe { airsl_throw() }
}

/// Runs `action`; `None` if it called [`halt`].
pub fn until_halted<T>(action: impl FnOnce() -> T) -> Option<T> {
    unsafe extern "C" fn body(_: *mut lua_State, data: *mut c_void) {
        // SAFETY: `data` is the closure below, which outlives the call.
        unsafe { (*data.cast::<&mut dyn FnMut()>())() }
    }
    let (mut action, mut result) = (Some(action), None);
    let mut run: &mut dyn FnMut() = &mut || result = action.take().map(|action| action());
    // SAFETY: `body` ignores the state.
    unsafe { airsl_try(body, ptr::null_mut(), (&raw mut run).cast()) };
    result
}
