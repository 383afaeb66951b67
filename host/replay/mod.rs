//! Reproducible runs.
