//! The Lua side of the REPL, in `runner.lua`, which runs entries and lists names.

use std::cell::Cell;

use airsl_wasm::{Call, CancelToken, Engine, Error, Script};

pub const KEYWORDS: &str = "and break do else elseif end false for function goto if in local nil \
                            not or repeat return then true until while";
const SOURCE: &str = include_str!("runner.lua");
const NAME: &str = "(runner)";
/// The most items that one entry prints, and well above what printing one costs in instructions.
const SHOWN: (u64, u64) = (1000, 600);
/// Likewise for the keys that one completion looks through.
const LISTED: (u64, u64) = (50_000, 60);

pub struct Runner {
    pub engine: Engine,
    is_loaded: Cell<bool>,
}

pub fn chunk(source: &str) -> Script {
    Script::from_source(source).with_name("repl").with_root(".")
}

impl Runner {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            is_loaded: Cell::new(false),
        }
    }

    fn load(&self) {
        if !self.is_loaded.get() {
            let instructions = self.engine.policy().limits().instructions();
            let [shown, listed] = [SHOWN, LISTED].map(|(most, cost)| {
                most.min(instructions.unwrap_or(u64::MAX) / cost)
                    .to_string()
            });
            let script = chunk(SOURCE).with_name(NAME);
            let script = script.with_args([&shown, &listed, KEYWORDS]);
            let loaded = self.engine.run(Call::load(&script));
            self.is_loaded.set(loaded.result.is_ok());
        }
    }

    /// Runs a chunk that leaves a function in `arg.entry`, then that function, and prints its values.
    pub fn run(&self, entry: &Script, token: &CancelToken) -> airsl_wasm::Result<()> {
        self.load();
        self.engine.eval(entry).result?;
        let run = self
            .engine
            .run(Call::procedure("run", ()).with_cancel(token));
        run.result.map_err(|error| error.without_script(NAME))
    }

    /// The names that begin with `start`, in the table that `path` leads to from the globals.
    pub fn names(&self, path: &[&str], start: &str, only_functions: bool) -> Vec<String> {
        self.load();
        let listed = self
            .engine
            .call::<String>("names", (path, start, only_functions));
        match listed.result {
            Ok(names) => names.split_whitespace().map(Into::into).collect(),
            Err(_) => {
                self.was_reset();
                Vec::new()
            }
        }
    }

    /// After an error, finds out whether the Lua state was thrown away, and the runner with it.
    pub fn was_reset(&self) -> bool {
        // A call on the same budget is refused exactly when the state was thrown away.
        let probe = self.engine.run(Call::check(&chunk("")).with_same_budget());
        let was_reset = matches!(probe.result, Err(Error::Config(_)));
        self.is_loaded.set(self.is_loaded.get() && !was_reset);
        was_reset
    }
}
