//! The flags that make a policy.

use std::path::PathBuf;
use std::time::Duration;

use airsl_wasm::{ChildEnvironment, Engine, EngineBuilder, Policy, Runtime, Streams, units};
use clap::ValueEnum;

use crate::terminal::Failure;

/// A limit flag's value, where `None` is the word `none`.
#[derive(Clone, Copy)]
pub struct Limit<T>(Option<T>);

fn count(text: &str) -> airsl_wasm::Result<Limit<u64>> {
    // As in airsl, 0 is the tightest limit and not the absence of one.
    units::parse_count(text).map(|count| Limit(count.map(|count| count.max(1))))
}

fn memory(text: &str) -> airsl_wasm::Result<Limit<u64>> {
    units::parse_size(text).map(|bytes| Limit(bytes.map(|bytes| bytes.max(1))))
}

fn size(text: &str) -> airsl_wasm::Result<Limit<u64>> {
    units::parse_size(text).map(Limit)
}

fn duration(text: &str) -> airsl_wasm::Result<Limit<Duration>> {
    units::parse_duration(text).map(Limit)
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    Trusted,
    Confined,
    Pure,
}

#[derive(Clone, Copy, ValueEnum)]
enum ChildVariables {
    /// The whole environment
    Inherit,
    /// Only granted variables, PATH and what the script sets
    Granted,
}

#[derive(clap::Args)]
pub struct PolicyFlags {
    /// The preset to start from
    #[arg(long, value_name = "NAME", default_value = "confined")]
    policy: Preset,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Grants (each may be repeated)")]
pub struct GrantFlags {
    /// Allow reading a file or directory
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    /// Allow writing a file or directory
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<PathBuf>,
    /// Allow getting and setting an environment variable
    #[arg(long, value_name = "NAME")]
    allow_env: Vec<String>,
    /// Allow running a program, which is itself not confined
    #[arg(long, value_name = "PROGRAM")]
    allow_exec: Vec<String>,
    /// Which variables child processes get [default: inherit]
    #[arg(long, value_name = "WHICH")]
    child_env: Option<ChildVariables>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits (each may be `none`)")]
pub struct LimitFlags {
    /// Size of the Lua heap, such as 64MiB
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory_limit: Option<Limit<u64>>,
    /// Lua instructions, such as 100_000_000
    #[arg(long, value_name = "N", value_parser = count)]
    instruction_limit: Option<Limit<u64>>,
    /// All work, library calls included [default: 200 for each instruction]
    #[arg(long, value_name = "N", value_parser = count)]
    fuel: Option<Limit<u64>>,
    /// Wall-clock time, such as 2s
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Limit<Duration>>,
    /// Bytes written to stdout and stderr
    #[arg(long, value_name = "SIZE", value_parser = size)]
    output_limit: Option<Limit<u64>>,
    /// Bytes written to files
    #[arg(long, value_name = "SIZE", value_parser = size)]
    disk_limit: Option<Limit<u64>>,
}

impl PolicyFlags {
    pub fn resolve(&self) -> Result<Policy, Failure> {
        let preset = match self.policy {
            Preset::Trusted => Policy::trusted(),
            Preset::Confined => Policy::confined(),
            Preset::Pure => Policy::pure(),
        };
        Ok(self.limits.apply(self.grants.apply(preset)))
    }
}

impl GrantFlags {
    pub fn apply(&self, policy: Policy) -> Policy {
        let mut grants = policy.grants().clone();
        grants = self
            .allow_read
            .iter()
            .fold(grants, |grants, root| grants.allow_read(root));
        grants = self
            .allow_write
            .iter()
            .fold(grants, |grants, root| grants.allow_write(root));
        grants = self
            .allow_env
            .iter()
            .fold(grants, |grants, name| grants.allow_env(name));
        grants = self
            .allow_exec
            .iter()
            .fold(grants, |grants, program| grants.allow_exec(program));
        let children = match self.child_env {
            Some(ChildVariables::Inherit) => ChildEnvironment::Inherit,
            Some(ChildVariables::Granted) => ChildEnvironment::Granted,
            None => policy.child_environment(),
        };
        policy.with_grants(grants).with_child_environment(children)
    }
}

impl LimitFlags {
    pub fn apply(&self, policy: Policy) -> Policy {
        let mut limits = policy.limits();
        limits = self
            .memory_limit
            .map_or(limits, |Limit(bytes)| limits.with_memory(bytes));
        limits = self
            .instruction_limit
            .map_or(limits, |Limit(count)| limits.with_instructions(count));
        limits = self
            .fuel
            .map_or(limits, |Limit(fuel)| limits.with_fuel(fuel));
        limits = self
            .timeout
            .map_or(limits, |Limit(time)| limits.with_timeout(time));
        limits = self
            .output_limit
            .map_or(limits, |Limit(bytes)| limits.with_output(bytes));
        limits = self
            .disk_limit
            .map_or(limits, |Limit(bytes)| limits.with_disk(bytes));
        policy.with_limits(limits)
    }
}

/// An engine on the process's own streams, for a command that runs one script at a time.
pub fn engine(policy: Policy) -> airsl_wasm::Result<EngineBuilder> {
    let runtime = Runtime::builder().pooling(false).build()?;
    Ok(Engine::builder()
        .policy(policy)
        .runtime(&runtime)
        .streams(Streams::Inherited))
}
