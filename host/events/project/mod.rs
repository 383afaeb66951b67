//! A project's YAML files: its agents and its routes.

mod files;
mod numbers;
mod optional;
mod retry;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use self::files::{agent_files, at, or_empty, read_yaml};
use self::optional::ExtensionEntry;
pub(super) use self::optional::PolicyChoice;
use self::retry::RetrySpec;
use super::error::invalid;
use super::extensions::event_of;
use super::names::{check_capability, check_id};
use super::{Error, ErrorKind, Event, Pattern, Result, Target};

const DEFAULT_CAPACITY: u32 = 256;

#[derive(Default, Deserialize)]
struct ProjectFile {
    config: Option<Locations>,
    extensions: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Locations {
    agent_dir: Option<PathBuf>,
    route_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RouteFile {
    routes: Vec<RouteEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RouteEntry {
    pattern: String,
    delivery: Sharing,
    agents: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sharing {
    Fanout,
    Compete,
}

#[derive(Deserialize)]
struct AgentFile {
    id: String,
    enabled: bool,
    script: PathBuf,
    #[serde(deserialize_with = "or_empty")]
    subscriptions: Vec<String>,
    #[serde(deserialize_with = "or_empty")]
    permissions: PermissionsEntry,
    parent: Option<String>,
    children: Option<Vec<String>>,
    script_version: Option<String>,
    inbox: Option<Inbox>,
    timeout: Option<Timeouts>,
}

#[derive(Default, Deserialize)]
struct PermissionsEntry {
    emit: Option<Vec<String>>,
    tools: Option<Vec<String>>,
    adapters: Option<Adapters>,
}

#[derive(Default, Deserialize)]
struct Adapters {
    capabilities: Option<Vec<String>>,
    providers: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Inbox {
    #[serde(default, deserialize_with = "numbers::count")]
    capacity: Option<u32>,
    #[serde(rename = "overflow")]
    _overflow: Option<Overflow>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Overflow {
    DeadLetter,
}

#[derive(Default, Deserialize)]
struct Timeouts {
    #[serde(default, deserialize_with = "numbers::milliseconds")]
    event_ms: Option<u64>,
    #[serde(default, deserialize_with = "numbers::milliseconds")]
    tool_ms: Option<u64>,
}

/// An `agent.yaml`, checked.
#[derive(Clone, Debug)]
pub(super) struct AgentSpec {
    pub id: String,
    pub enabled: bool,
    pub script: PathBuf,
    pub script_version: Option<String>,
    pub may_emit: Vec<Pattern>,
    pub tools: Vec<String>,
    pub capacity: usize,
    pub event_timeout: Option<Duration>,
    pub tool_timeout: Option<Duration>,
    pub policy: PolicyChoice,
    pub retry: Option<RetrySpec>,
    file: PathBuf,
    /// The agents that it names, each after the field that does so.
    relatives: Vec<(String, String)>,
}

impl AgentSpec {
    /// Lays `error` at one of its fields.
    pub fn fault(&self, field: &str, error: Error) -> Error {
        at(&self.file, field)(error)
    }
}

/// An entry of `extensions` in `eva.yaml`, checked.
#[derive(Clone, Debug)]
pub(super) struct ExtensionSpec {
    pub directory: PathBuf,
    pub provides: Vec<String>,
    file: PathBuf,
    field: String,
}

impl ExtensionSpec {
    pub fn fault(&self, error: Error) -> Error {
        at(&self.file, &self.field)(error)
    }
}

/// The agents and routes under a directory, checked.
#[derive(Clone, Debug)]
pub struct Project {
    pub(super) root: PathBuf,
    pub(super) agents: BTreeMap<String, AgentSpec>,
    pub(super) extensions: Vec<ExtensionSpec>,
    /// The files and directories that it is made of.
    pub(super) paths: Vec<PathBuf>,
    routes: Vec<(Pattern, Vec<String>)>,
    warnings: Vec<String>,
}

impl Project {
    /// Reads `config/eva.yaml`, the agents and the routes. An error names its file and field.
    pub fn load(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        let main = root.join("config/eva.yaml");
        let file: Option<ProjectFile> = match main.symlink_metadata() {
            Ok(_) => read_yaml(&main)?,
            Err(_) => None,
        };
        let ProjectFile { config, extensions } = file.unwrap_or_default();
        let Locations {
            agent_dir,
            route_file,
        } = config.unwrap_or_default();
        let agent_dir = root.join(agent_dir.unwrap_or("config/agents".into()));
        let route_file = root.join(route_file.unwrap_or("config/routes/topics.yaml".into()));
        let mut project = Self {
            root: root.into(),
            agents: BTreeMap::new(),
            extensions: Vec::new(),
            paths: vec![main.clone(), agent_dir.clone(), route_file.clone()],
            routes: Vec::new(),
            warnings: Vec::new(),
        };
        let misnamed = main.with_extension("yml");
        if !main.exists() && misnamed.exists() {
            let warning = format!("{} is not read: name it eva.yaml", misnamed.display());
            project.warnings.push(warning);
        }
        // Until the end, the project's warnings are only those that may explain a missing agent.
        let mut ignored = Vec::new();
        project.load_agents(&agent_dir, &mut ignored)?;
        project.load_routes(&route_file)?;
        if extensions.is_some() {
            project.load_extensions(&main, optional::extensions(&main, &mut ignored))?;
        }
        project.warnings.extend(ignored);
        Ok(project)
    }

    /// What was passed over but may have been meant, such as a file named `agent.yml`.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The ids of its agents, enabled or not, sorted.
    pub fn agent_ids(&self) -> impl Iterator<Item = &str> {
        self.agents.keys().map(String::as_str)
    }

    /// The agents that `event` goes to, in order. One that two rules name is there twice.
    pub fn route<'a>(&'a self, event: &'a Event) -> Vec<&'a str> {
        if let Target::Agent(id) = &event.target {
            return vec![id];
        }
        let rules = self.routes.iter();
        rules
            .filter(|(pattern, _)| pattern.matches(&event.topic))
            .flat_map(|(_, agents)| agents.iter().map(String::as_str))
            .collect()
    }

    fn load_agents(&mut self, directory: &Path, ignored: &mut Vec<String>) -> Result<()> {
        let (files, misnamed) = agent_files(directory)?;
        let warning =
            |path: &PathBuf| format!("{} is not read: name it agent.yaml", path.display());
        self.warnings.extend(misnamed.iter().map(warning));
        for path in files {
            let agent = load_agent(&path, ignored)?;
            self.paths.extend([path, agent.script.clone()]);
            if let Some(first) = self.agents.get(&agent.id) {
                let (id, first) = (&agent.id, first.file.display());
                let clash = format!("the agent `{id}` is also defined in {first}");
                return Err(at(&agent.file, "id")(ErrorKind::Conflict.because(clash)));
            }
            self.agents.insert(agent.id.clone(), agent);
        }
        for agent in self.agents.values() {
            for (field, id) in &agent.relatives {
                self.check_known(id).map_err(at(&agent.file, field))?;
            }
        }
        Ok(())
    }

    fn load_extensions(&mut self, file: &Path, entries: Vec<ExtensionEntry>) -> Result<()> {
        let mut provided = BTreeSet::new();
        for (index, ExtensionEntry { path, provides }) in entries.into_iter().enumerate() {
            let field = format!("extensions[{index}]");
            check_each(
                file,
                &format!("{field}.provides"),
                &provides,
                check_provided,
            )?;
            let spec = ExtensionSpec {
                directory: self.root.join(path),
                provides,
                file: file.into(),
                field,
            };
            if let Some(name) = spec
                .provides
                .iter()
                .find(|name| !provided.insert((*name).clone()))
            {
                let clash = format!("the capability `{name}` is provided twice");
                return Err(spec.fault(ErrorKind::Conflict.because(clash)));
            }
            self.paths.push(spec.directory.clone());
            self.extensions.push(spec);
        }
        Ok(())
    }

    fn check_known(&self, id: &str) -> Result<()> {
        check_id("agent", id)?;
        if !self.agents.contains_key(id) {
            let hint = self.warnings.first().map(|warning| format!(" ({warning})"));
            let message = format!("there is no agent `{id}`{}", hint.unwrap_or_default());
            return Err(ErrorKind::NotFound.because(message));
        }
        Ok(())
    }

    fn load_routes(&mut self, path: &Path) -> Result<()> {
        let RouteFile { routes } = read_yaml(path)?;
        if routes.is_empty() {
            return Err(at(path, "routes")(invalid("list at least one route")));
        }
        for (index, mut route) in routes.into_iter().enumerate() {
            let field = format!("routes[{index}].pattern");
            let pattern = route.pattern.parse().map_err(at(path, &field))?;
            let field = format!("routes[{index}].agents");
            if route.agents.is_empty() {
                return Err(at(path, &field)(invalid("list at least one agent")));
            }
            check_each(path, &field, &route.agents, |id| self.check_known(id))?;
            if matches!(route.delivery, Sharing::Compete) {
                route.agents.truncate(1);
            }
            self.routes.push((pattern, route.agents));
        }
        Ok(())
    }
}

fn check_provided(name: &str) -> Result<()> {
    check_capability(name)?;
    let event = event_of(name);
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    if event.len() <= 64 && event.starts_with(char::is_lowercase) && event.chars().all(is_allowed) {
        return Ok(());
    }
    Err(invalid(format!(
        "`{event}` names the extension's handler: use up to 64 of a-z, 0-9 and _, starting with a letter"
    )))
}

fn load_agent(path: &Path, ignored: &mut Vec<String>) -> Result<AgentSpec> {
    let file: AgentFile = read_yaml(path)?;
    check_id("agent", &file.id).map_err(at(path, "id"))?;
    let script = path.with_file_name("").join(&file.script);
    if !script.is_file() {
        let missing = format!("there is no file {}", script.display());
        return Err(at(path, "script")(ErrorKind::NotFound.because(missing)));
    }
    check_each(
        path,
        "subscriptions",
        &file.subscriptions,
        str::parse::<Pattern>,
    )?;
    let PermissionsEntry {
        emit,
        tools,
        adapters,
    } = file.permissions;
    let adapters = adapters.unwrap_or_default();
    let names = adapters.capabilities.unwrap_or_default();
    check_each(
        path,
        "permissions.adapters.capabilities",
        &names,
        check_capability,
    )?;
    let ids = adapters.providers.unwrap_or_default();
    check_each(path, "permissions.adapters.providers", &ids, |id| {
        check_id("adapter", id)
    })?;

    let parent = file.parent.map(|id| ("parent".into(), id));
    let children = file.children.into_iter().flatten().enumerate();
    let children = children.map(|(index, id)| (format!("children[{index}]"), id));
    let capacity = file.inbox.and_then(|inbox| inbox.capacity);
    let timeouts = file.timeout.unwrap_or_default();
    Ok(AgentSpec {
        id: file.id,
        enabled: file.enabled,
        script,
        script_version: file.script_version,
        may_emit: check_each(
            path,
            "permissions.emit",
            &emit.unwrap_or_default(),
            str::parse,
        )?,
        tools: tools.unwrap_or_default(),
        capacity: capacity.unwrap_or(DEFAULT_CAPACITY) as usize,
        event_timeout: timeouts.event_ms.map(Duration::from_millis),
        tool_timeout: timeouts.tool_ms.map(Duration::from_millis),
        policy: optional::policy(path, ignored),
        retry: optional::retry(path, ignored),
        file: path.into(),
        relatives: parent.into_iter().chain(children).collect(),
    })
}

fn check_each<T>(
    path: &Path,
    field: &str,
    items: &[String],
    check: impl Fn(&str) -> Result<T>,
) -> Result<Vec<T>> {
    let checked = |(index, item): (usize, &String)| {
        check(item).map_err(|error| at(path, &format!("{field}[{index}]"))(error))
    };
    items.iter().enumerate().map(checked).collect()
}
