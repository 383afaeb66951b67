//! `test` and `init`.
