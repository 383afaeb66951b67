//! Lua-configured agents.
