//! Endings that a script cannot catch, and where it was when they came.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};

use crate::batch;
use crate::platform::profiler;
use crate::platform::sandbox::Ending;
use crate::vm::{self, TRACEBACK_BYTES, vm};

thread_local! {
    static ENDING: Cell<Option<Ending>> = const { Cell::new(None) };
    static MEMORY_ERROR_AT: Cell<String> = const { Cell::new(String::new()) };
    static POST_MORTEM: RefCell<PostMortem> = const {
        RefCell::new(PostMortem {
            instructions: 0,
            peak_memory: 0,
            length: 0,
            traceback: [0; TRACEBACK_BYTES],
            batch: [0; 3],
        })
    };
}

fn halt_with(ending: Ending) -> ! {
    ENDING.set(Some(ending));
    vm::halt()
}

pub fn exit(code: i32) -> ! {
    halt_with(Ending::Exited(code))
}

/// Why the request was halted.
pub fn take_ending() -> Ending {
    ENDING.take().expect("a halt has a reason")
}

pub fn take_memory_traceback() -> String {
    MEMORY_ERROR_AT.take()
}

/// Records that work outside the Lua heap would have passed the ceiling.
pub fn out_of_memory() -> mlua::Error {
    vm().heap_refused.set(1);
    airsl_note_memory_error();
    mlua::Error::MemoryError("not enough memory".into())
}

/// Refuses to build a result of `bytes` that the Lua heap could not take in any case.
pub fn check_room(bytes: usize) -> mlua::Result<()> {
    match bytes > vm().heap_limit.get() {
        true => Err(out_of_memory()),
        false => Ok(()),
    }
}

/// Lua calls no message handler for a memory error, so the position is taken as it is raised.
#[unsafe(no_mangle)]
extern "C" fn airsl_note_memory_error() {
    if vm().heap_refused.get() != 0 {
        MEMORY_ERROR_AT.set(vm::traceback(0));
    }
}

/// Called by the VM when its allowance of instructions runs out.
#[unsafe(no_mangle)]
extern "C" fn airsl_checkpoint() {
    if !vm().hold_back_steps() {
        halt_with(Ending::OutOfInstructions(vm::traceback(0)));
    }
    if vm().profiling.get() == 0 {
        vm().call_in_after(i64::MAX);
        batch::end_burst();
    } else if profiler::due() {
        profiler::sample(&vm::traceback(0));
    }
}

/// Little-endian, without padding. Read by `host/sandbox/post_mortem.rs` and by the npm package.
#[repr(C)]
struct PostMortem {
    instructions: u64,
    peak_memory: u64,
    length: u64,
    traceback: [u8; TRACEBACK_BYTES],
    batch: [u64; 3],
}

/// For the host to call after a trap. It cannot allocate: the trap may have cut an allocation short.
#[unsafe(no_mangle)]
extern "C" fn airsl_post_mortem(with_traceback: bool) -> *const PostMortem {
    POST_MORTEM.with_borrow_mut(|report| {
        report.instructions = vm().instructions();
        report.peak_memory = vm().heap_peak.get() as u64;
        report.batch = batch::undelivered();
        if with_traceback {
            report.length = vm::write_traceback(&mut report.traceback, 0) as u64;
        }
        std::ptr::from_ref(report)
    })
}
