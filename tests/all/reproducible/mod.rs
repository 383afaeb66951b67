//! Runs that can be repeated: with a fixed clock and seed, or from a recording.

mod deterministic;
mod edited;
mod plugins;
mod replay;
