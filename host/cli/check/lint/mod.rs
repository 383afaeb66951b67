//! `check --lint`: the mistakes that can be seen before a run.
//!
//! `syntax` reads a file into plain facts, and `project` follows its `require`s. `names`, `requires`
//! and `refusals` judge those facts. What exists and what is refused they ask of `sandbox`, which
//! has real engines under the policy and runs none of the user's code.

mod directives;
mod finding;
mod names;
mod project;
mod refusals;
mod report;
mod requires;
mod sandbox;
mod spelling;
mod syntax;

use std::path::PathBuf;

use self::finding::{Finding, Rule};
use self::names::Names;
use self::project::{File, Project};
use self::report::Report;
use self::sandbox::Sandbox;
use crate::flags::PolicyFlags;
use crate::terminal::{Failure, Finished};

#[derive(clap::Args)]
#[group(id = "linting")]
pub struct Flags {
    /// Write the findings as one JSON object
    #[arg(long)]
    json: bool,
    /// A further directory for `require`; may be repeated
    #[arg(long, value_name = "DIR")]
    lib: Vec<PathBuf>,
    /// A global or field that the host adds, such as `config` or `airsstack.stock`; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = directives::dotted_name)]
    global: Vec<String>,
    /// A module that the host supplies to `require`; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    module: Vec<String>,
    /// Leave out the findings of this rule; may be repeated
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    ignore: Vec<Rule>,
    #[command(flatten)]
    policy: PolicyFlags,
}

pub fn main(paths: &[PathBuf], flags: &Flags) -> Finished {
    if let Some(missing) = flags.lib.iter().find(|directory| !directory.is_dir()) {
        let missing = missing.display();
        return Err(Failure::usage(format!(
            "--lib `{missing}` is not a directory"
        )));
    }
    let sandbox = Sandbox::new(flags)?;
    let project = Project::read(paths, &sandbox)?;
    let names = Names::new(&sandbox)?;
    let mut report = Report::new(flags.json);
    for file in project.checked() {
        let mut findings = judge(file, &project, &names, &sandbox, flags)?;
        findings.retain(|finding| {
            let line = file.source.line_at(finding.span.start);
            !flags.ignore.contains(&finding.rule) && !file.directives.ignores(finding.rule, line)
        });
        report.add(file, findings)?;
    }
    report.finish()
}

fn judge(
    file: &File,
    project: &Project,
    names: &Names,
    sandbox: &Sandbox,
    flags: &Flags,
) -> Result<Vec<Finding>, Failure> {
    let around = project.surroundings(file, flags);
    let mut findings = file.problems.clone();
    findings.extend(names.judge(&file.facts, &around));
    // A call of something that is missing has been reported, and one of the script's own is unknown.
    let calls = file.facts.calls.iter();
    for call in calls.filter(|call| names.is_the_sandboxs(&call.function, &around)) {
        findings.extend(requires::judge(call, file, project, &around, sandbox));
        findings.extend(refusals::judge(call, &file.facts, &around, sandbox)?);
    }
    Ok(findings)
}
