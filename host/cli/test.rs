//! `airsl-wasm test`.

use std::path::{Path, PathBuf};

use airsl_wasm::{Call, EngineBuilder, Error, Script};

use crate::flags::{self, PolicyFlags};
use crate::terminal::{Failure, Finished, one_line, say, say_details};
use crate::{discover, signals};

#[derive(clap::Args)]
pub struct Args {
    /// A test file, or a directory to search
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Run only the tests whose name, or whose file's path, contains TEXT
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// A further directory for `require`; may be repeated
    #[arg(long, value_name = "DIR")]
    lib: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlags,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    /// What failed, and why.
    failures: Vec<(String, String)>,
}

fn is_test_file(name: &str) -> bool {
    name.ends_with("_test.lua") || (name.starts_with("test_") && name.ends_with(".lua"))
}

pub fn main(args: &Args) -> Finished {
    let policy = args.policy.resolve()?;
    let files = discover::files(&args.path, is_test_file)?;
    if files.is_empty() {
        let place = args.path.display();
        return Err(Failure::new(format!(
            "no test files found under `{place}`: name them *_test.lua or test_*.lua"
        )));
    }
    signals::end_children_too(&policy)?;
    let builder = args
        .lib
        .iter()
        .fold(flags::engine(policy)?, |builder, directory| {
            builder.library(directory)
        });
    let builder = args.policy.kv_server()?.attach(builder);
    let builder = args.policy.tool_servers()?.attach(builder);
    let mut tally = Tally::default();
    for file in &files {
        run_file(
            builder.clone(),
            file,
            args.filter.as_deref().unwrap_or_default(),
            &mut tally,
        )?;
    }
    let failed = tally.failures.len();
    say(format!(
        "\n{} passed, {failed} failed ({} files)",
        tally.passed,
        files.len()
    ))?;
    say_details(&tally.failures)?;
    match &args.filter {
        Some(filter) if tally.passed + failed == 0 => {
            Err(Failure::new(format!("no test matches `{filter}`")))
        }
        _ => Ok(u8::from(failed > 0).into()),
    }
}

/// The file's loading, its tests and its finalizers share one budget.
fn run_file(
    builder: EngineBuilder,
    file: &Path,
    filter: &str,
    tally: &mut Tally,
) -> Result<(), Failure> {
    let path = file.display().to_string();
    say(one_line(&path))?;
    let engine = builder.build()?;
    let names =
        match Script::from_file(file).and_then(|script| engine.run(Call::load(&script)).result) {
            Ok(Some(names)) => names,
            unusable => {
                let reason = unusable.err().map(|error| error.to_string());
                tally.failures.push((
                    path,
                    reason.unwrap_or("a test file must return a table of named functions".into()),
                ));
                return Ok(());
            }
        };
    for name in names
        .iter()
        .filter(|name| name.contains(filter) || path.contains(filter))
    {
        let result = engine
            .run(Call::procedure(name, ()).with_same_budget())
            .result;
        say(format!(
            "  {:<6}{}",
            if result.is_ok() { "ok" } else { "FAIL" },
            one_line(name)
        ))?;
        match result {
            Ok(()) => tally.passed += 1,
            Err(error) => tally
                .failures
                .push((format!("{path}: {name}"), error.to_string())),
        }
    }
    match engine.run(Call::close().with_same_budget()).result {
        // A test was stopped, which has been counted.
        Ok(()) | Err(Error::Config(_)) => {}
        Err(error) => tally.failures.push((path, error.to_string())),
    }
    Ok(())
}
