//! The commands `run`, `test`, `check` and `doctor`.
