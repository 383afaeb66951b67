//! The table that `agent.lua` returns, as data.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::ToolSpec;
use super::message::{is_empty_object, list, typed};

const REASONING_EFFORTS: [&str; 6] = ["none", "minimal", "low", "medium", "high", "xhigh"];

/// An agent's settings. It serializes as `agent show` prints it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AgentConfig {
    /// What it calls itself, which need not be its folder's name.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// A model alias; `None` is the host's default.
    pub model: Option<String>,
    /// `none`, `minimal`, `low`, `medium`, `high` or `xhigh`.
    pub reasoning_effort: Option<String>,
    /// The most tool rounds that it asks for.
    pub max_iterations: u64,
    /// Built-in tools to offer the model.
    pub tools: Vec<String>,
    /// Skills to offer the model.
    pub skills: Vec<String>,
    /// In the order of their list, or else by name.
    pub custom_tools: Vec<CustomTool>,
    /// `None` stands for the default settings.
    pub compaction: Option<Compaction>,
    /// Whether it has that hook.
    pub has_build: bool,
    /// Whether it has that hook.
    pub has_pre_turn: bool,
    /// Whether it has that hook.
    pub has_on_end_turn: bool,
    /// Whether it has that hook.
    pub has_post_completion: bool,
    /// Whether it has that hook.
    pub has_on_resume: bool,
    /// Whether it has that hook.
    pub has_should_trigger: bool,
}

/// How the history that the model is sent is shortened.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Compaction {
    /// The share of the context window at which to start. Default: 0.9.
    pub threshold: f64,
    /// How much of a masked tool result to keep. Default: 100.
    pub mask_preview_chars: u64,
    /// For whatever writes the summary.
    pub instructions: Option<String>,
    /// How many recent messages to keep whole. Default: 6.
    pub keep_window: Option<u64>,
}

impl Compaction {
    fn is_valid(&self) -> bool {
        self.threshold > 0.0 && self.threshold <= 1.0
    }

    /// The default stands in for a threshold that is not a fraction.
    pub(super) fn usable_threshold(&self) -> f64 {
        match self.is_valid() {
            true => self.threshold,
            false => Self::default().threshold,
        }
    }
}

impl Default for Compaction {
    fn default() -> Self {
        Self {
            threshold: 0.9,
            mask_preview_chars: 100,
            instructions: None,
            keep_window: None,
        }
    }
}

/// A tool whose handler is a Lua function.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CustomTool {
    /// What the model is told.
    #[serde(flatten)]
    pub spec: ToolSpec,
    /// Whether calling it ends the run.
    pub terminal: bool,
}

impl AgentConfig {
    pub(super) fn parse(table: Value) -> Result<Self, String> {
        let FromLua(mut config) = typed(table)?;
        config
            .reasoning_effort
            .take_if(|effort| !REASONING_EFFORTS.contains(&effort.as_str()));
        Ok(config)
    }

    pub(super) fn custom_tool(&self, name: &str) -> Option<&CustomTool> {
        self.custom_tools.iter().find(|tool| tool.spec.name == name)
    }

    /// What a run can go on without, or only some servers refuse.
    pub(super) fn flaws(&self, host_has_tool: impl Fn(&str) -> bool) -> Vec<String> {
        let mut flaws = Vec::new();
        for name in &self.tools {
            if !host_has_tool(name) && self.custom_tool(name).is_none() {
                flaws.push(match name.as_str() {
                    "web_search" => {
                        "this host has no built-in tool `web_search`, since it has no search URL"
                            .into()
                    }
                    _ => format!("this host has no built-in tool `{name}`"),
                });
            }
        }
        let built_in = self
            .tools
            .iter()
            .filter(|name| self.custom_tool(name).is_none());
        let custom = self.custom_tools.iter().map(|tool| &tool.spec.name);
        for name in built_in.filter(|name| host_has_tool(name)).chain(custom) {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            if !(1..=64).contains(&name.len()) || !name.bytes().all(is_allowed) {
                flaws.push(format!(
                    "servers refuse the tool name `{name}`: use 1 to 64 ASCII letters, digits, `_` and `-`"
                ));
            }
        }
        if !self.compaction.as_ref().is_none_or(Compaction::is_valid) {
            flaws.push("`compaction.threshold` must be a fraction above 0, such as 0.9".into());
        }
        flaws
    }

    /// What keeps it from running.
    pub(super) fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for (field, text) in [("name", &self.name), ("description", &self.description)] {
            if text.trim().is_empty() {
                problems.push(format!("`{field}` is empty"));
            }
        }
        if !self.has_build {
            problems.push("there is no `build` function".into());
        }
        for ToolSpec {
            name,
            description,
            parameters,
        } in self.custom_tools.iter().map(|tool| &tool.spec)
        {
            if description.trim().is_empty() {
                problems.push(format!("custom tool `{name}` has an empty description"));
            }
            if !parameters.is_object()
                || parameters.get("type").is_some_and(|kind| kind != "object")
            {
                problems.push(format!(
                    "the `parameters` of custom tool `{name}` are not an object schema"
                ));
            }
        }
        problems
    }
}

/// Reads what the driver gives, which is not the form that the public types serialize to.
#[derive(Deserialize)]
#[serde(transparent)]
struct FromLua(#[serde(with = "ConfigTable")] AgentConfig);

#[derive(Deserialize)]
#[serde(remote = "AgentConfig")]
struct ConfigTable {
    name: String,
    description: String,
    model: Option<String>,
    reasoning_effort: Option<String>,
    #[serde(default = "default_max_iterations")]
    max_iterations: u64,
    #[serde(default, deserialize_with = "list")]
    tools: Vec<String>,
    #[serde(default, deserialize_with = "list")]
    skills: Vec<String>,
    #[serde(deserialize_with = "custom_tools")]
    custom_tools: Vec<CustomTool>,
    #[serde(default, deserialize_with = "compaction")]
    compaction: Option<Compaction>,
    has_build: bool,
    has_pre_turn: bool,
    has_on_end_turn: bool,
    has_post_completion: bool,
    has_on_resume: bool,
    has_should_trigger: bool,
}

fn default_max_iterations() -> u64 {
    50
}

#[derive(Deserialize)]
#[serde(expecting = "a table")]
struct CompactionTable {
    threshold: Option<f64>,
    mask_preview_chars: Option<u64>,
    instructions: Option<String>,
    keep_window: Option<u64>,
}

fn compaction<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Compaction>, D::Error> {
    let (table, usual) = (
        Option::<CompactionTable>::deserialize(input)?,
        Compaction::default(),
    );
    Ok(table.map(|table| Compaction {
        threshold: table.threshold.unwrap_or(usual.threshold),
        mask_preview_chars: table.mask_preview_chars.unwrap_or(usual.mask_preview_chars),
        instructions: table.instructions,
        keep_window: table.keep_window,
    }))
}

#[derive(Deserialize)]
struct Definition {
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: Value,
    #[serde(default)]
    terminal: bool,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    #[serde(rename = "type")]
    kind: Option<Value>,
    description: Option<String>,
    items: Option<Value>,
    #[serde(rename = "enum")]
    choices: Option<Value>,
    #[serde(default)]
    required: bool,
}

fn custom_tools<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<CustomTool>, D::Error> {
    let mut tables: Vec<Value> = list(input)?;
    let name_of = |table: &Value| table["name"].as_str().unwrap_or_default().to_owned();
    tables.sort_by_cached_key(|table| (table["position"].as_i64(), name_of(table)));
    let mut seen = BTreeSet::new();
    let parse = |table: Value| {
        let name = name_of(&table);
        if !seen.insert(name.clone()) {
            return Err(format!("two tools are named `{name}`"));
        }
        let blame = |cause| format!("`{name}`: {cause}");
        let definition: Definition = typed(table).map_err(blame)?;
        let parameters = schema(definition.parameters).map_err(blame)?;
        let spec = ToolSpec::new(name, definition.description, parameters);
        Ok(CustomTool {
            spec,
            terminal: definition.terminal,
        })
    };
    tables
        .into_iter()
        .map(parse)
        .collect::<Result<_, _>>()
        .map_err(serde::de::Error::custom)
}

fn schema(mut parameters: Value) -> Result<Value, String> {
    if parameters.is_null() || is_empty_object(&parameters) {
        parameters = json!([]);
    }
    if !parameters
        .as_array()
        .is_some_and(|entries| entries.iter().all(Value::is_object))
    {
        restore_empty_lists(&mut parameters);
        return Ok(parameters);
    }
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for parameter in
        typed::<Vec<Parameter>>(parameters).map_err(|cause| format!("parameters{cause}"))?
    {
        let fields = [
            ("type", parameter.kind),
            ("description", parameter.description.map(Value::from)),
            ("items", parameter.items),
            ("enum", parameter.choices),
        ];
        let property = fields
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect();
        if properties
            .insert(parameter.name.clone(), property)
            .is_some()
        {
            return Err(format!("two parameters are named `{}`", parameter.name));
        }
        required.extend(parameter.required.then_some(parameter.name));
    }
    let mut schema = json!({ "type": "object", "properties": properties, "required": required });
    restore_empty_lists(&mut schema);
    Ok(schema)
}

/// Lua's `required = {}` arrives as an object, for which servers refuse the whole request.
fn restore_empty_lists(schema: &mut Value) {
    if let Value::Array(schemas) = schema {
        schemas.iter_mut().for_each(restore_empty_lists);
    }
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match keyword.as_str() {
            "required" | "enum" | "examples" if is_empty_object(value) => *value = json!([]),
            "properties" | "patternProperties" | "$defs" | "definitions" => {
                value
                    .as_object_mut()
                    .into_iter()
                    .flat_map(Map::values_mut)
                    .for_each(restore_empty_lists);
            }
            "items"
            | "prefixItems"
            | "additionalProperties"
            | "anyOf"
            | "oneOf"
            | "allOf"
            | "not" => {
                restore_empty_lists(value);
            }
            _ => {}
        }
    }
}
