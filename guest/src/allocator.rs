//! The one allocator behind Rust, libc, the Lua heap's slabs and large blocks, and the canonical ABI.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::arch::wasm32;
use std::cell::{Cell, UnsafeCell};
use std::ptr;

use dlmalloc::Dlmalloc;

const WASM_PAGE: usize = 65536;

thread_local! {
    static HEAP: UnsafeCell<Dlmalloc<Pages>> =
        const { UnsafeCell::new(Dlmalloc::new_with_allocator(Pages)) };
    static RUST_BYTES: Cell<usize> = const { Cell::new(0) };
    static LANDING: Cell<Option<usize>> = const { Cell::new(None) };
}

fn heap<T>(action: impl FnOnce(&mut Dlmalloc<Pages>) -> T) -> T {
    // SAFETY: there is one thread, and the allocator never calls back into itself.
    HEAP.with(|heap| action(unsafe { &mut *heap.get() }))
}

/// Bytes held by Rust values, which the Lua ceiling does not count.
pub fn rust_bytes() -> usize {
    RUST_BYTES.get()
}

pub fn memory_size() -> usize {
    wasm32::memory_size(0) * WASM_PAGE
}

#[cfg(not(feature = "portable"))]
pub fn grow_to(size: usize) {
    let pages = size.saturating_sub(memory_size()).div_ceil(WASM_PAGE);
    assert_ne!(wasm32::memory_grow(0, pages), usize::MAX);
}

/// Makes the host write the next list that it returns at `address`.
#[cfg(not(feature = "portable"))]
pub fn land_next_list_at(address: usize) {
    LANDING.set(Some(address));
}

struct Pages;

// SAFETY: `alloc` hands out fresh, zeroed pages, and nothing is ever taken back.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        // Each growth is a system call in the host, so they get larger with the heap.
        let pages = size
            .div_ceil(WASM_PAGE)
            .max((wasm32::memory_size(0) / 8).min(64));
        #[cfg(feature = "portable")]
        crate::portable::bound_memory(memory_size() as u64 + pages as u64 * WASM_PAGE as u64);
        match wasm32::memory_grow(0, pages) {
            usize::MAX => (ptr::null_mut(), 0, 0),
            // The last byte of a full address space would wrap the end of the segment.
            first if first + pages == 65536 => (ptr::null_mut(), 0, 0),
            first => ((first * WASM_PAGE) as *mut u8, pages * WASM_PAGE, 0),
        }
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        WASM_PAGE
    }
}

struct Counted;

#[global_allocator]
static ALLOCATOR: Counted = Counted;

// SAFETY: each method passes its caller's guarantees on to dlmalloc.
unsafe impl GlobalAlloc for Counted {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        RUST_BYTES.set(RUST_BYTES.get().wrapping_add(layout.size()));
        heap(|heap| unsafe { heap.malloc(layout.size(), layout.align()) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        RUST_BYTES.set(RUST_BYTES.get().wrapping_sub(layout.size()));
        unsafe { free(block) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        RUST_BYTES.set(
            RUST_BYTES
                .get()
                .wrapping_add(size)
                .wrapping_sub(layout.size()),
        );
        heap(|heap| unsafe { heap.realloc(block, layout.size(), layout.align(), size) })
    }
}

// libc's functions. Each has C's contract, which dlmalloc's share.

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut u8 {
    heap(|heap| unsafe { heap.c_malloc(size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut u8, size: usize) -> *mut u8 {
    heap(|heap| unsafe { heap.c_realloc(block, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut u8) {
    heap(|heap| unsafe { heap.c_free(block) });
}

/// Where the host gets room for the lists and strings that it passes in.
#[unsafe(no_mangle)]
unsafe extern "C" fn cabi_realloc(
    block: *mut u8,
    size: usize,
    align: usize,
    new_size: usize,
) -> *mut u8 {
    if let Some(address) = LANDING.take() {
        return address as *mut u8;
    }
    // SAFETY: the canonical ABI passes a valid layout, and a block that came from here.
    let room = unsafe {
        match (size, new_size) {
            (0, 0) => align as *mut u8,
            (0, _) => ALLOCATOR.alloc(Layout::from_size_align_unchecked(new_size, align)),
            _ => ALLOCATOR.realloc(
                block,
                Layout::from_size_align_unchecked(size, align),
                new_size,
            ),
        }
    };
    assert!(!room.is_null());
    room
}
