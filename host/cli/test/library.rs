//! The host's side of `require("airsstack.test")`, whose Lua is in `lua/`.
//!
//! All that the library gets from the host is a reading of the fuel, so it widens no grant.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use airsl_wasm::{
    Access, Call, Engine, EngineBuilder, Error, FuelGauge, HostModule, LanguageSurface, Script,
};
use serde_json::json;

use super::suite::Suite;

pub const ANNOTATIONS: &str = include_str!("lua/annotations.lua");

pub const NAME: &str = "airsstack.test";
const MODULES: [(&str, &str); 8] = [
    (NAME, include_str!("lua/init.lua")),
    ("airsstack.test.clock", include_str!("lua/clock.lua")),
    ("airsstack.test.compare", include_str!("lua/compare.lua")),
    ("airsstack.test.crossing", include_str!("lua/crossing.lua")),
    ("airsstack.test.host", include_str!("lua/host.lua")),
    ("airsstack.test.http", include_str!("lua/http.lua")),
    ("airsstack.test.show", include_str!("lua/show.lua")),
    ("airsstack.test.slots", include_str!("lua/slots.lua")),
];
const ENTRY_MODULE: &str = "airsstack.test.entry";

/// The names of the library's functions.
pub fn functions() -> impl Iterator<Item = &'static str> {
    let declared = |line: &'static str| line.strip_prefix("function test.")?.split('(').next();
    ANNOTATIONS.lines().filter_map(declared)
}

/// The library, as one test file has it.
#[derive(Default)]
pub struct Library {
    pub gauge: FuelGauge,
    is_loaded: Arc<AtomicBool>,
}

impl Library {
    /// Makes the engine for the test file `script`.
    pub fn engine(
        &self,
        suite: &Suite,
        mut builder: EngineBuilder,
        script: &Script,
    ) -> airsl_wasm::Result<Engine> {
        if !has_require(suite) && !String::from_utf8_lossy(script.source()).contains(NAME) {
            // Any module would bring `require` into a language that lacks it.
            return builder.build();
        }
        for (name, source) in MODULES {
            builder = builder.lua_module(name, Script::from_source(source).with_name(name));
        }
        if let Some(extension) = &suite.extension {
            builder = builder.lua_module(ENTRY_MODULE, extension.entry.clone());
        }
        let engine = builder.module(self.host_module(suite, script)).build()?;
        // Under limits too tight for this, the file itself will fail and say which.
        let _ = engine.eval(&Script::from_source("require('airsstack.test.host')"));
        Ok(engine)
    }

    fn host_module(&self, suite: &Suite, script: &Script) -> HostModule {
        let (gauge, is_loaded) = (self.gauge.clone(), Arc::clone(&self.is_loaded));
        let settings = json!({
            "counts_lines": suite.coverage.is_some(),
            "file": script.name(),
            "has_extension": suite.extension.is_some(),
        });
        HostModule::new("test_runner")
            .function("fuel", move |_, (): ()| Ok(gauge.fuel()))
            .function("attach", move |_, (): ()| {
                is_loaded.store(true, Ordering::Relaxed);
                Ok(settings.clone())
            })
    }

    /// Makes the stand-ins so far last for the whole file.
    pub fn keep_stand_ins(&self, engine: &Engine) {
        self.call(engine, "keep");
    }

    /// Takes away the stand-ins that a test has made.
    pub fn undo_stand_ins(&self, engine: &Engine) {
        self.call(engine, "undo");
    }

    /// It fails only once the budget is spent, which the next test reports.
    fn call(&self, engine: &Engine, function: &str) {
        if self.is_loaded.load(Ordering::Relaxed) {
            let name = format!("(test runner).{function}");
            let _ = engine.run(Call::procedure(&name, ()).with_same_budget());
        }
    }

    /// Leaves only the user's own code in the position and the traceback.
    pub fn hide_in(&self, error: Error) -> Error {
        if !self.is_loaded.load(Ordering::Relaxed) {
            return error;
        }
        let was_ours = |error: &Error| {
            let message = error.script_error().map(|raised| &raised.message);
            message.is_some_and(|message| message.starts_with(NAME))
        };
        let had_our_position = was_ours(&error);
        let mut error = MODULES
            .iter()
            .fold(error, |error, (name, _)| error.without_script(name));
        let (report, has_lost_it) = (error.report(), had_our_position && !was_ours(&error));
        if let (Error::Runtime(raised) | Error::Denied(raised), Some(file), Some(line), true) =
            (&mut error, report.file, report.line, has_lost_it)
        {
            raised.message = format!("{file}:{line}: {}", raised.message);
        }
        error
    }
}

fn has_require(suite: &Suite) -> bool {
    let policy = &suite.policy;
    let has_own_directory = policy.has_access(Access::Require)
        && (policy.language() != LanguageSurface::Minimal || policy.is_sealed());
    has_own_directory || suite.has_libraries
}
