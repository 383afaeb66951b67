//! Everything about an engine that is fixed before it runs.

use std::io;
use std::sync::Arc;

use super::gate::{Additions, Rules};
use super::journal::Journal;
use super::{Determinism, FuelAccount, Profile, Runtime};
use crate::base::{Error, Result};
use crate::policy::Policy;

/// Where a script's standard streams lead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Streams {
    /// Output is returned in the [`Run`](crate::Run), and counts against the memory limit. Input
    /// is what [`Call::with_stdin`](crate::Call::with_stdin) gives.
    #[default]
    Captured,
    /// They are the host process's own.
    Inherited,
    /// Output goes to the [watcher](crate::EngineBuilder::watch_output) alone, and so takes no
    /// memory. Input is the host process's own.
    Watched,
}

/// One of the two streams that a script writes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputStream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

type OutputWatcher = dyn Fn(OutputStream, &[u8]) -> io::Result<()> + Send + Sync;
type InputHook = dyn Fn() -> io::Result<()> + Send + Sync;

/// The settings that give a script no authority. Those that do are [`Additions`].
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub root_table: Option<String>,
    pub omitted_modules: Vec<&'static str>,
    pub streams: Streams,
    pub output_watcher: Option<Arc<OutputWatcher>>,
    pub before_input: Option<Arc<InputHook>>,
    pub events: Vec<String>,
    pub keep_nulls: bool,
    pub exact_events: bool,
    pub any_event: bool,
    pub account: Option<FuelAccount>,
    pub profile: Option<Profile>,
    pub line_profile: Option<Profile>,
    pub determinism: Option<Determinism>,
    pub journal: Option<Arc<dyn Journal>>,
}

/// A finished builder, shared by the instances made from it.
pub(crate) struct Blueprint {
    pub policy: Policy,
    pub runtime: Runtime,
    pub options: Options,
    pub(super) rules: Rules,
}

impl Blueprint {
    pub fn new(
        policy: Policy,
        runtime: Option<Runtime>,
        options: Options,
        additions: Additions,
    ) -> Result<Arc<Self>> {
        if options.line_profile.is_some() && options.journal.is_some() {
            return Err(Error::Config(
                "an engine that counts lines cannot be recorded".into(),
            ));
        }
        let rules = Rules::new(&policy, additions)?;
        let runtime = match (runtime, options.determinism) {
            (Some(runtime), Some(_)) if !runtime.has_canonical_nans() => {
                return Err(Error::Config(
                    "a deterministic engine needs a runtime with canonical_nans".into(),
                ));
            }
            (Some(runtime), _) => runtime,
            (None, Some(_)) => Determinism::shared_runtime()?,
            (None, None) if policy.is_sealed() => Determinism::shared_runtime()?,
            (None, None) => Runtime::shared()?,
        };
        let blueprint = Self {
            policy,
            runtime,
            options,
            rules,
        };
        if let Some(journal) = &blueprint.options.journal {
            journal.attach(&blueprint)?;
        }
        Ok(Arc::new(blueprint))
    }

    /// Whether chance, and how input is cut up on its way, must have no effect on a run.
    pub fn is_repeatable(&self) -> bool {
        self.options.determinism.is_some() || self.policy.is_sealed()
    }
}
