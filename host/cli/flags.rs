//! The flags that make a policy.

use std::path::{Path, PathBuf};
use std::time::Duration;

use airsl_wasm::{
    Access, ChildEnvironment, Engine, EngineBuilder, HostPattern, KvGrant, Policy, PolicyLoader,
    Runtime, SecretSource, Streams, ToolPattern, units,
};
use clap::ValueEnum;

use crate::kv_server::{self, KvServer};
use crate::terminal::Failure;
use crate::tool_servers::ToolServers;

/// The flag that the library's messages advise for each setting.
pub const BY_SETTING: &[(&str, &str)] = &[
    ("capabilities.fs.read", "--allow-read"),
    ("capabilities.fs.write", "--allow-write"),
    ("capabilities.env.read", "--allow-env"),
    ("capabilities.proc.run", "--allow-exec"),
    ("capabilities.proc.child_env", "--child-env"),
    ("capabilities.http.hosts", "--allow-net"),
    ("capabilities.tools.call", "--allow-tool"),
    ("capabilities.kv", "--kv"),
    ("access", "--allow-access"),
    ("limits.memory", "--memory-limit"),
    ("limits.instructions", "--instruction-limit"),
    ("limits.fuel", "--fuel"),
    ("limits.timeout", "--timeout"),
    ("limits.output", "--output-limit"),
    ("limits.disk", "--disk-limit"),
    ("library", "--lib"),
    ("recording", "--record"),
    ("servers", "--servers"),
    ("tenant", "--tenant"),
    ("variable", "--var"),
];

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

pub fn variable(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected NAME=VALUE"),
    }
}

fn variable_prefix(text: &str) -> Result<String, &'static str> {
    match text.is_empty() || text.contains('*') {
        true => Err("give the start of the names, with no `*`, such as APP_"),
        false => Ok(text.into()),
    }
}

const PRESETS: [&str; 5] = ["trusted", "standard", "confined", "pure", "sealed"];

#[derive(Clone, Copy, ValueEnum)]
enum ChildVariables {
    /// The whole environment
    Inherit,
    /// Only granted variables, PATH and what the script sets
    Granted,
}

#[derive(clap::Args)]
pub struct PolicyFlags {
    /// A preset (trusted, standard, confined, pure, sealed) or a policy file [default: confined]
    #[arg(long, value_name = "NAME|FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    terms: TermFlags,
}

// All that makes a policy, except what it starts from. A doc comment would become the help text.
#[derive(clap::Args)]
pub struct TermFlags {
    #[command(flatten)]
    pub tenancy: TenancyFlags,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(clap::Args)]
pub struct TenancyFlags {
    /// The tenant: its policy is DIR/NAME.toml, and $TENANT is NAME
    #[arg(long, value_name = "NAME")]
    pub tenant: Option<String>,
    /// The directory of tenants' policies; its ceiling.toml applies
    #[arg(long, value_name = "DIR")]
    pub policy_dir: Option<PathBuf>,
    /// Refuse whatever exceeds this policy file
    #[arg(long, value_name = "FILE")]
    pub ceiling: Option<PathBuf>,
    /// Supply $NAME to policy files and manifests; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    pub variables: Vec<(String, String)>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Grants (each --allow flag may be repeated)")]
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
    /// The same for every variable whose name starts so, such as APP_
    #[arg(long, value_name = "PREFIX", value_parser = variable_prefix)]
    allow_env_prefix: Vec<String>,
    /// Allow running a program, which is itself not confined
    #[arg(long, value_name = "PROGRAM")]
    allow_exec: Vec<String>,
    /// Allow HTTP requests to a host, such as *.example.com:443, 10.0.0.0/8 or "GET api.example.com/v1"
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_net: Vec<HostPattern>,
    /// Allow calling a tool of --servers, such as github.get_issue or github.list_*
    #[arg(long, value_name = "SERVER.TOOL")]
    allow_tool: Vec<ToolPattern>,
    /// An mcpServers file, whose tools can then be granted
    #[arg(long, value_name = "FILE")]
    servers: Option<PathBuf>,
    /// Give back to a sealed policy: stdin, stdout, stderr, clock, cwd, require or zones
    #[arg(long, value_name = "NAME")]
    allow_access: Vec<Access>,
    /// Allow the kv module, kept in this SQLite file or postgres:// database
    #[arg(long, value_name = "FILE|URL")]
    kv: Option<PathBuf>,
    /// Which variables child processes get [default: inherit; under a policy file, granted]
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
    /// The policy, the ceiling and the servers, where they are named on the command line.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let named = self.policy.iter().chain(&self.terms.tenancy.ceiling);
        named
            .chain(&self.terms.grants.servers)
            .map(PathBuf::as_path)
    }

    /// Those files and the ones that `policy` names, none of which may take the command's output.
    pub fn inputs<'a>(&'a self, policy: Option<&'a Policy>) -> impl Iterator<Item = &'a Path> {
        let granted = policy.into_iter().flat_map(store_and_secrets);
        let store = self.terms.grants.kv.as_deref();
        self.files().chain(store).chain(granted)
    }

    pub fn kv_server(&self) -> airsl_wasm::Result<KvServer> {
        self.terms.kv_server()
    }

    pub fn tool_servers(&self) -> Result<ToolServers, Failure> {
        self.terms.tool_servers()
    }

    pub fn tenancy(&self) -> &TenancyFlags {
        &self.terms.tenancy
    }

    pub fn resolve(&self) -> Result<Policy, Failure> {
        self.resolve_or("confined")
    }

    pub fn resolve_or(&self, default_preset: &str) -> Result<Policy, Failure> {
        let tenancy = &self.terms.tenancy;
        let is_preset = |name: &Path| PRESETS.iter().any(|preset| name.as_os_str() == *preset);
        let source = match (tenancy.tenant_file()?, &self.policy) {
            (Some(_), Some(_)) => {
                return Err(Failure::usage(
                    "--policy cannot be used with --tenant and --policy-dir, which name the policy",
                ));
            }
            (Some(file), None) => file,
            (None, Some(file)) if !is_preset(file) => file.clone(),
            (None, _) if tenancy.tenant.is_some() => {
                return Err(Failure::usage(
                    "--tenant needs --policy-dir DIR, or a file as --policy",
                ));
            }
            (None, None) if tenancy.policy_dir.is_some() => {
                return Err(Failure::usage(
                    "--policy-dir needs --tenant NAME, or --policy",
                ));
            }
            (None, preset) => preset.clone().unwrap_or(default_preset.into()),
        };
        self.terms.load(&source)
    }
}

fn store_and_secrets(policy: &Policy) -> impl Iterator<Item = &Path> {
    let grants = policy.grants();
    let store = grants.kv().and_then(|kv| kv.file.as_ref());
    let headers = grants.secret_headers().flat_map(|header| &header.file);
    let keys = grants.signing_keys().filter_map(|(_, key)| match key {
        SecretSource::File(file) => Some(file),
        _ => None,
    });
    headers.chain(keys).chain(store).map(PathBuf::as_path)
}

impl TenancyFlags {
    pub fn loader(&self) -> PolicyLoader {
        let mut loader = PolicyLoader::new();
        loader = self
            .variables
            .iter()
            .fold(loader, |loader, (name, value)| loader.var(name, value));
        loader = self.tenant.iter().fold(loader, PolicyLoader::tenant);
        loader = self.policy_dir.iter().fold(loader, PolicyLoader::directory);
        self.ceiling.iter().fold(loader, PolicyLoader::ceiling)
    }

    /// The tenant's policy file, if both a tenant and a directory were named.
    pub fn tenant_file(&self) -> Result<Option<PathBuf>, Failure> {
        (self.tenant.is_some() && self.policy_dir.is_some())
            .then(|| self.loader().tenant_file().map_err(Failure::usage))
            .transpose()
    }
}

impl TermFlags {
    pub fn kv_server(&self) -> airsl_wasm::Result<KvServer> {
        KvServer::new(self.grants.kv.as_deref())
    }

    pub fn tool_servers(&self) -> Result<ToolServers, Failure> {
        ToolServers::load(self.grants.servers.as_deref())
    }

    /// A preset or a file with the flags on top, all under the ceilings.
    pub fn load(&self, source: &Path) -> Result<Policy, Failure> {
        // A bad URL is a fault of the command line, as a bad policy is.
        self.kv_server().map_err(Failure::usage)?;
        self.tool_servers()?;
        let tenant = self.tenancy.tenant.as_deref();
        let overrides = |policy| self.limits.apply(self.grants.apply(policy, tenant));
        let loaded = self.tenancy.loader().load_with(source, overrides);
        Ok(loaded.map_err(Failure::usage)?.into_policy())
    }
}

impl GrantFlags {
    fn apply(&self, policy: Policy, tenant: Option<&str>) -> Policy {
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
            .allow_env_prefix
            .iter()
            .fold(grants, |grants, prefix| grants.allow_env_prefix(prefix));
        grants = self
            .allow_exec
            .iter()
            .fold(grants, |grants, program| grants.allow_exec(program));
        grants = self
            .allow_net
            .iter()
            .cloned()
            .fold(grants, |grants, hosts| grants.allow_net(hosts));
        grants = self
            .allow_tool
            .iter()
            .cloned()
            .fold(grants, |grants, tools| grants.allow_tool(tools));
        if let Some(file) = &self.kv {
            let kv = grants.kv().cloned();
            let mut kv = kv.unwrap_or_else(|| KvGrant::new(tenant.unwrap_or("default")));
            match kv_server::as_url(file) {
                Some(_) => kv.file = None,
                None => kv = kv.in_file(file),
            }
            grants = grants.allow_kv(kv);
        }
        let children = match self.child_env {
            Some(ChildVariables::Inherit) => ChildEnvironment::Inherit,
            Some(ChildVariables::Granted) => ChildEnvironment::Granted,
            None => policy.child_environment(),
        };
        let policy = self
            .allow_access
            .iter()
            .copied()
            .fold(policy, Policy::with_access);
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
    let runtime = Runtime::builder()
        .pooling(false)
        .canonical_nans(policy.is_sealed())
        .build()?;
    Ok(Engine::builder()
        .policy(policy)
        .runtime(&runtime)
        .streams(Streams::Inherited))
}
