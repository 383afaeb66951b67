//! Saving the guest's memory, and putting it back in a fresh instance.
#![allow(unsafe_code)]

use crate::platform::{image, image_store};
use crate::{Component, allocator, state, streams};

unsafe extern "C" {
    /// The linker's mark for the start of the data. Below it is the stack, idle between calls.
    static __global_base: u8;
}

impl image::Guest for Component {
    fn save() {
        let start = &raw const __global_base;
        let length = allocator::memory_size() - start as usize;
        // SAFETY: the range is mapped, and nothing writes to it while the host reads it.
        image_store::put(start as u32, unsafe {
            std::slice::from_raw_parts(start, length)
        });
    }

    fn restore(size: u32) {
        allocator::grow_to(size as usize);
        for index in 0.. {
            let Some(offset) = image_store::piece_offset(index) else {
                break;
            };
            // The allocator's own state is among what is replaced, so it cannot lend a buffer.
            allocator::land_next_list_at(offset as usize);
            std::mem::forget(image_store::piece_bytes(index));
        }
        // Nothing read above may be assumed to still hold.
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        streams::forget_handles();
        state::reseed();
    }
}
