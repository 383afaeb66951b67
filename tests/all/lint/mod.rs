//! `check --lint`.
