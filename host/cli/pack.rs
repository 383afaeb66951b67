//! `airsl-wasm pack`.

use std::path::PathBuf;
use std::process::ExitCode;

use airsl_wasm::portable::Pack;
use airsl_wasm::{GrantSet, Policy, ResourceLimits, Script};

use crate::component::write;
use crate::flags::PolicyFlags;
use crate::outputs::refuse_inputs;
use crate::terminal::{Failure, Finished};

#[derive(clap::Args)]
pub struct Args {
    /// The script; every module in and below its directory is packed with it
    script: PathBuf,
    /// Where to write the component
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// A further directory of modules to pack; may be repeated
    #[arg(long, value_name = "DIR")]
    lib: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlags,
}

pub fn main(args: &Args) -> Finished {
    let policy = args.policy.resolve()?;
    let pack = Pack::new(Script::from_file(&args.script)?);
    let pack = args.lib.iter().fold(pack, Pack::library);
    let inputs: Vec<_> = args
        .policy
        .inputs(Some(&policy))
        .chain([&*args.script])
        .collect();
    refuse_inputs(&args.output, &inputs)?;
    write(&args.output, &pack.build(&policy)?)?;
    let left_out = left_out(&policy);
    if !left_out.is_empty() {
        let warning = format!(
            "not packed: {}; set these in the WASI runtime",
            left_out.join(", ")
        );
        Failure::new(warning).report();
    }
    Ok(ExitCode::SUCCESS)
}

/// What the policy asks for that only a host can enforce.
fn left_out(policy: &Policy) -> Vec<&'static str> {
    let (grants, limits) = (policy.grants(), policy.limits());
    let usual_fuel = ResourceLimits::none()
        .with_instructions(limits.instructions())
        .fuel();
    let asked = [
        (
            "the grants",
            !grants.is_unrestricted() && *grants != GrantSet::none(),
        ),
        (
            "the fuel limit",
            limits.fuel().is_some_and(|fuel| Some(fuel) != usual_fuel),
        ),
        ("the timeout", limits.timeout().is_some()),
        ("the output limit", limits.output().is_some()),
        ("the disk limit", limits.disk().is_some()),
    ];
    asked
        .into_iter()
        .filter_map(|(what, asked)| asked.then_some(what))
        .collect()
}
