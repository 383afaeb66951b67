//! The flags that make an agent host.

use std::path::PathBuf;
use std::time::Duration;

use airsl_wasm::agents::{AgentHost, AgentHostBuilder, ChatCompletions};
use airsl_wasm::{ChildEnvironment, Policy, Runtime};

use super::transcript::{self, Detail};
use crate::flags::PolicyFlags;
use crate::output_file::AuditFile;
use crate::terminal::Failure;

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// Where a host keeps its data in the workspace, by default.
const STORES: [&str; 2] = [
    ".agent-data/state.sqlite",
    ".agent-data/conversations.sqlite",
];

#[derive(clap::Args)]
#[command(next_help_heading = "Options")]
pub struct HostFlags {
    /// The folder that holds agents/ and skills/
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
    /// Append a JSON line to FILE for each use of authority
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
    /// The SearXNG server that web_search asks; its host needs --allow-net too
    #[arg(long, value_name = "URL")]
    search_url: Option<String>,
    /// Also post each notification to URL, as JSON
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    #[command(flatten)]
    policy: PolicyFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub struct ModelFlags {
    /// The base URL of an OpenAI-compatible API, which usually ends in /v1
    #[arg(long, value_name = "URL")]
    model_url: Option<String>,
    /// The model to ask for
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The environment variable that holds the API key
    #[arg(long, value_name = "VARIABLE")]
    model_key_env: Option<String>,
    /// Use MODEL for agents whose `model` is ALIAS; may be repeated
    #[arg(long, value_name = "ALIAS=MODEL", value_parser = pair)]
    model_alias: Vec<(String, String)>,
    /// How long one attempt at a request may take
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    model_timeout: Duration,
    /// How often to try a request again
    #[arg(long, value_name = "N", default_value_t = 3)]
    model_retries: u32,
    /// The model's capacity, for `context_pressure` and for compacting before the server refuses
    #[arg(long, value_name = "TOKENS")]
    context_window: Option<u64>,
    /// The most iterations that any agent gets
    #[arg(long, value_name = "N", default_value_t = 500)]
    max_iterations: u64,
}

impl HostFlags {
    /// A host with no model.
    pub fn open(&self) -> Result<AgentHost, Failure> {
        self.builder(self.policy.resolve()?, Detail::Turns)?
            .build()
            .map_err(Failure::usage)
    }

    pub fn open_with(&self, flags: &ModelFlags, detail: Detail) -> Result<AgentHost, Failure> {
        let (mut policy, mut model) = (self.policy.resolve()?, flags.client()?);
        if let Some(variable) = &flags.model_key_env {
            model = model.with_key(&read_key(variable, &policy)?);
            policy = policy.with_child_environment(ChildEnvironment::Granted);
        }
        let builder = self
            .builder(policy, detail)?
            .model(model)
            .max_iterations(flags.max_iterations);
        builder.build().map_err(Failure::usage)
    }

    fn builder(&self, policy: Policy, detail: Detail) -> Result<AgentHostBuilder, Failure> {
        let stores = STORES.map(|store| self.workspace.join(store));
        let stores = stores.iter().map(PathBuf::as_path);
        let inputs: Vec<_> = self.policy.inputs(Some(&policy)).chain(stores).collect();
        let audit = AuditFile::open(self.audit.as_deref(), &inputs)?;
        let runtime = Runtime::builder().pooling(false).build()?;
        let mut builder = AgentHost::builder(&self.workspace, policy.clone())
            .standard_tools()
            .observer(move |event| transcript::show(event, detail));
        if let Some(url) = &self.search_url {
            builder = builder.web_search(url).map_err(Failure::usage)?;
        }
        if let Some(url) = &self.webhook {
            builder = builder.webhook(url).map_err(Failure::usage)?;
        }
        let kv_server = self.policy.kv_server()?;
        let tools = self.policy.tool_servers()?;
        let configure = move |engine| {
            // A broad read grant would otherwise cover this process's environment, and the key in it.
            let engine = kv_server
                .attach(tools.attach(engine))
                .runtime(&runtime)
                .protect("/proc");
            audit.attach(engine)
        };
        #[cfg(feature = "mcp")]
        let builder = crate::mcp::agents::add_tools(builder, tools, policy, &configure)?;
        Ok(builder.engines(configure))
    }
}

impl ModelFlags {
    fn client(&self) -> Result<ChatCompletions, Failure> {
        let (Some(url), Some(model)) = (&self.model_url, &self.model) else {
            return Err(Failure::usage(
                "running an agent needs --model-url URL and --model NAME",
            ));
        };
        let client = ChatCompletions::new(url, model)
            .map_err(Failure::usage)?
            .with_timeout(self.model_timeout)
            .with_retries(self.model_retries)
            .with_context_window(self.context_window.unwrap_or_default());
        Ok(self
            .model_alias
            .iter()
            .fold(client, |client, (alias, model)| {
                client.with_alias(alias, model)
            }))
    }
}

fn read_key(variable: &str, policy: &Policy) -> Result<String, Failure> {
    let grants = policy.grants();
    if grants.can_use_variable(variable) {
        return Err(Failure::usage(format!(
            "the policy lets agents read `{variable}`, which holds the model's key; use a policy that does not grant it"
        )));
    }
    // The name is not repeated, in case the key itself was given by mistake.
    let key = std::env::var(variable)
        .ok()
        .filter(|key| !key.trim().is_empty());
    key.ok_or_else(|| Failure::usage("the variable that --model-key-env names is not set"))
}
