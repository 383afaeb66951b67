//! What the linter asks of real engines and of the gate, so that it keeps no copy of their rules.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};

use airsl_wasm::{
    Attempt, AuditRecord, Engine, EngineBuilder, LanguageSurface, Policy, ResourceLimits, Runtime,
    Script,
};
use serde::Deserialize;

use super::Flags;
use crate::check::COMPILER_MEMORY;
use crate::terminal::Failure;

const NAMES: &str = include_str!("names.lua");
const SEARCH: &str = include_str!("search.lua");

/// Each dotted name that a script has, and whether it is a table whose fields are all listed too.
pub type Vocabulary = BTreeMap<String, bool>;

/// What `require` would find.
#[derive(Clone)]
pub enum Module {
    File(PathBuf),
    /// One that is built in, or that does not compile.
    Opaque,
    /// With the words for that.
    Missing(String),
}

#[derive(Deserialize)]
struct Searched {
    is_there: bool,
    file: Option<PathBuf>,
    problem: Option<String>,
}

pub struct Sandbox {
    pub policy: Policy,
    pub libraries: Vec<PathBuf>,
    runtime: Runtime,
    builder: EngineBuilder,
    engine: Engine,
    /// The files that the confined `require` was about to read when it was stopped.
    stopped_at: Receiver<PathBuf>,
    modules: RefCell<HashMap<(PathBuf, String), Module>>,
    refusals: RefCell<HashMap<Attempt, Option<String>>>,
}

/// The policy's limits are for the user's script, and could stop the linter's.
fn with_ample_limits(policy: &Policy) -> Policy {
    let limits = ResourceLimits::none().with_memory(Some(COMPILER_MEMORY));
    policy.clone().with_limits(limits)
}

impl Sandbox {
    pub fn new(flags: &Flags) -> Result<Self, Failure> {
        let policy = flags.policy.resolve()?;
        let runtime = Runtime::builder().pooling(false).build()?;
        let mut builder = Engine::builder()
            .policy(with_ample_limits(&policy))
            .runtime(&runtime);
        builder = flags.lib.iter().fold(builder, EngineBuilder::library);
        builder = flags.policy.tool_servers()?.attach(builder);

        // Only the full language can search for a module without going on to run it.
        let would_run = policy.language() != LanguageSurface::Full;
        let (tell, stopped_at) = mpsc::channel();
        let stop_at_files = move |record: &AuditRecord| {
            if would_run && record.allowed {
                let _ = tell.send(PathBuf::from(&record.target));
                return Err(io::Error::other("the linter runs no module"));
            }
            Ok(())
        };
        Ok(Self {
            engine: builder.clone().audit(stop_at_files).build()?,
            libraries: flags.lib.clone(),
            policy,
            runtime,
            builder,
            stopped_at,
            modules: RefCell::default(),
            refusals: RefCell::default(),
        })
    }

    pub fn compile(&self, script: &Script) -> airsl_wasm::Result<()> {
        self.engine.check(script).result
    }

    /// The names that a script in a file has under `policy`.
    pub fn vocabulary(&self, policy: &Policy) -> airsl_wasm::Result<Vocabulary> {
        let engine = self.builder.clone().policy(with_ample_limits(policy));
        let script = Script::from_source(NAMES).with_root(".");
        let listed = engine.build()?.eval_to::<Vec<(String, bool)>>(&script);
        Ok(listed.result?.into_iter().collect())
    }

    /// What `require(name)` finds for a script in the directory `root`.
    pub fn module(&self, root: &Path, name: &str) -> Module {
        let mut known = self.modules.borrow_mut();
        let entry = known.entry((root.into(), name.into()));
        entry.or_insert_with(|| self.search(root, name)).clone()
    }

    fn search(&self, root: &Path, name: &str) -> Module {
        let script = Script::from_source(SEARCH)
            .with_root(root)
            .with_args([name]);
        let searched = self.engine.eval_to::<Searched>(&script).result;
        match (self.stopped_at.try_recv(), searched) {
            (Ok(file), _) => Module::File(file),
            (_, Ok(found)) if !found.is_there => Module::Missing(found.problem.unwrap_or_default()),
            (
                _,
                Ok(Searched {
                    file: Some(file), ..
                }),
            ) if file.is_file() => Module::File(file),
            _ => Module::Opaque,
        }
    }

    /// Why the gate would refuse `attempt`.
    pub fn refusal(&self, attempt: Attempt) -> airsl_wasm::Result<Option<String>> {
        let mut known = self.refusals.borrow_mut();
        if let Some(refusal) = known.get(&attempt) {
            return Ok(refusal.clone());
        }
        let refusal = self.policy.refusal_of(&attempt, &self.runtime)?;
        known.insert(attempt, refusal.clone());
        Ok(refusal)
    }
}
