//! Lua itself, and the modules that airsl has.
