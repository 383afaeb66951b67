//! Native code that `build.rs` has put in the binary, so that no start has to compile.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use wasmtime::component::Component;
use wasmtime::{Config, CustomCodeMemory, Engine};

/// Arm code reaches its constants by their offset within 4 KiB.
#[repr(C, align(4096))]
struct Aligned<T: ?Sized>(T);

const BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest.cwasm"));

/// It lies among the program's own instructions, so it runs in place, with no copy.
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__TEXT,__airsl"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".text.airsl"))]
static CODE: Aligned<[u8; BYTES.len()]> = Aligned(*BYTES.first_chunk().unwrap());

struct AlreadyExecutable;

impl CustomCodeMemory for AlreadyExecutable {
    fn required_alignment(&self) -> usize {
        align_of::<Aligned<()>>()
    }

    fn publish_executable(&self, start: *const u8, _: usize) -> wasmtime::Result<()> {
        wasmtime::ensure!(
            CODE.0.as_ptr_range().contains(&start),
            "this engine runs only the code that the binary carries"
        );
        Ok(())
    }

    fn unpublish_executable(&self, _: *const u8, _: usize) -> wasmtime::Result<()> {
        Ok(())
    }
}

/// wasmtime panics if two components have their code at one address, so only the first runs in place.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// `None` if the code was compiled for other settings, or for a newer processor.
pub(super) fn load(config: &Config) -> Option<Component> {
    if IS_IN_USE.swap(true, Ordering::Relaxed) {
        // SAFETY: the bytes are wasmtime's own output.
        return unsafe { Component::deserialize(&Engine::new(config).ok()?, &CODE.0[..]) }.ok();
    }
    let mut config = config.clone();
    config.with_custom_code_memory(Some(Arc::new(AlreadyExecutable)));
    let engine = Engine::new(&config).ok()?;
    // SAFETY: the bytes are wasmtime's own output, and are read-only for the life of the process.
    unsafe { Component::deserialize_raw(&engine, NonNull::from(&CODE.0[..])) }.ok()
}
