//! Fuel, pinned for each workload.
