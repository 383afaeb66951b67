//! Runs that can be repeated.
//!
//! [`Determinism`] fixes the clocks and the randomness. A [`Recorder`] keeps everything that an
//! engine received from outside, and the [`Recording`] can then be run again with no grant.
//!
//! ```
//! use airsl_wasm::replay::Recorder;
//! use airsl_wasm::{Engine, Policy, Script};
//!
//! let recorder = Recorder::new();
//! let engine = Engine::builder().policy(Policy::confined()).record(&recorder).build()?;
//! let run = engine.eval(&Script::from_source("print(math.random(1 << 40))"));
//!
//! let replay = recorder.recording()?.replay()?;
//! assert!(replay.divergence.is_none());
//! assert_eq!(replay.runs[0].stdout, run.stdout);
//! assert_eq!(replay.runs[0].usage.fuel, run.usage.fuel);
//! # Ok::<(), airsl_wasm::Error>(())
//! ```

mod edits;
mod file;
mod format;
mod places;
mod player;
mod recorder;
mod rerun;
mod stage;

pub use self::file::Recording;
pub use self::recorder::Recorder;
pub use self::rerun::{Divergence, Replay};
pub use crate::sandbox::Determinism;
