//! The portable component and `pack`.
