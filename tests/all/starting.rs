//! Starting with little address space, no home or no cache.
