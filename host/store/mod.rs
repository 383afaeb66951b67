//! Layer 1: the one way to open a database, and key-value storage.

pub(crate) mod database;
pub mod kv;
