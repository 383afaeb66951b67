//! The tools, as the protocol sees them.

use std::pin::pin;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::report::{self, Report};
use super::{Settings, description, reference};
use crate::{Call, CancelToken, Manifest, Policy, Script};

const RUN_LUA: &str = "run_lua";
const LUA_REFERENCE: &str = "lua_reference";

/// Where the Lua runs. An `Err` is the report of a call that was refused.
pub trait Workshop: Send + Sync + 'static {
    fn policy(&self) -> &Policy;

    fn settings(&self) -> &Settings;

    fn run(
        &self,
        script: Script,
        session: Option<String>,
        cancel: &CancelToken,
    ) -> impl Future<Output = Result<Report, Report>> + Send;

    fn event_tools(&self) -> impl Future<Output = Result<Vec<EventTool>, String>> + Send;

    fn dispatch(
        &self,
        tool: &EventTool,
        call: Call<Value>,
        cancel: &CancelToken,
    ) -> impl Future<Output = Result<Report, Report>> + Send;
}

/// An event that a manifest declares.
#[derive(Clone)]
pub struct EventTool {
    /// The extension, or the plugin.
    pub owner: String,
    event: String,
    tool: Tool,
}

impl EventTool {
    pub fn all_of(owner: &str, manifest: &Manifest) -> Vec<Self> {
        let events = manifest.events.iter();
        let tools = events.map(|(event, declared)| {
            let description = declared.description.clone();
            let description =
                description.unwrap_or_else(|| format!("Sends `{event}` to `{owner}`."));
            let input = of_an_object(declared.input.clone().unwrap_or_default());
            let mut tool = Tool::new(format!("{owner}__{event}"), description, input);
            tool.output_schema = declared.output.clone().map(of_an_object).map(Into::into);
            Self {
                owner: owner.into(),
                event: event.clone(),
                tool,
            }
        });
        tools.collect()
    }

    fn check(&self, arguments: &JsonObject) -> Result<(), Report> {
        let required = self.tool.input_schema.get("required");
        let required = required.and_then(Value::as_array).into_iter().flatten();
        let mut required = required.filter_map(Value::as_str);
        match required.find(|name| !arguments.contains_key(*name)) {
            Some(name) => Err(invalid(format!("missing field `{name}`"))),
            None => Ok(()),
        }
    }
}

fn of_an_object(mut schema: JsonObject) -> JsonObject {
    schema.insert("type".into(), "object".into());
    schema
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RunLua {
    source: String,
    session: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LuaReference {
    topic: Option<String>,
}

/// A model sees a tool's error and can mend its call. It may never see an error of the protocol.
fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T, Report> {
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(invalid)
}

fn invalid(cause: impl std::fmt::Display) -> Report {
    Report::refusal("invalid_request", format!("bad arguments: {cause}"))
}

pub struct Handler<W>(pub W);

impl<W: Workshop> Handler<W> {
    fn own_tools(&self) -> [Tool; 2] {
        let (policy, settings) = (self.0.policy(), self.0.settings());
        let mut servers = settings.servers.iter();
        let has_tools = servers.any(|servers| servers.reachable(policy.grants()).next().is_some());
        let object = |schema: Value| of_an_object(schema.as_object().cloned().unwrap_or_default());
        let session = format!(
            "Calls with the same name share their globals, until it has been idle for {}.",
            humantime::format_duration(settings.session_timeout)
        );
        let run_lua = json!({
            "properties": {
                "source": { "type": "string", "description": "The script." },
                "session": { "type": "string", "description": session },
            },
            "required": ["source"],
        });
        let topic = "A module such as `json`, or a function such as `json.decode`. Leave it out for a list.";
        let reference =
            json!({ "properties": { "topic": { "type": "string", "description": topic } } });
        let about_run_lua = description::of_run_lua(policy, has_tools);
        let about_reference = "Gives the functions and types that run_lua's scripts can use.";
        [
            Tool::new(RUN_LUA, about_run_lua, object(run_lua)),
            Tool::new(LUA_REFERENCE, about_reference, object(reference))
                .with_annotations(ToolAnnotations::new().read_only(true)),
        ]
    }

    async fn run_lua(&self, arguments: JsonObject, cancel: &CancelToken) -> Result<Report, Report> {
        let RunLua { source, session } = parse(arguments)?;
        // Some models fill in every optional argument.
        let session = session.filter(|name| !name.is_empty());
        self.0
            .run(Script::from_source(source), session, cancel)
            .await
    }

    async fn lua_reference(&self, arguments: JsonObject) -> Result<CallToolResult, Report> {
        let LuaReference { topic } = parse(arguments)?;
        let (servers, grants) = (self.0.settings().servers.as_ref(), self.0.policy().grants());
        let found = reference::look_up(&topic.unwrap_or_default(), servers, grants).await;
        let is_error = found.is_err();
        Ok(report::result(
            is_error,
            found.unwrap_or_else(|text| text),
            None,
        ))
    }

    async fn call(
        &self,
        request: CallToolRequestParams,
        cancel: &CancelToken,
    ) -> Result<CallToolResult, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let (policy, most_bytes) = (self.0.policy(), self.0.settings().max_result_bytes);
        let finish = |report: Report| report.into_result(policy, most_bytes);
        let name = match &*request.name {
            RUN_LUA => {
                return Ok(self
                    .run_lua(arguments, cancel)
                    .await
                    .map_or_else(finish, finish));
            }
            LUA_REFERENCE => return Ok(self.lua_reference(arguments).await.unwrap_or_else(finish)),
            other => other,
        };
        let tools = self.event_tools().await?;
        let tool = tools.iter().find(|event| event.tool.name == name);
        let unknown = || ErrorData::invalid_params(format!("there is no tool `{name}`"), None);
        let tool = tool.ok_or_else(unknown)?;
        let sent = async {
            tool.check(&arguments)?;
            let call = Call::event(&tool.event, &arguments);
            self.0.dispatch(tool, call, cancel).await
        };
        let (Ok(report) | Err(report)) = sent.await;
        Ok(report.into_event_result(most_bytes))
    }

    async fn event_tools(&self) -> Result<Vec<EventTool>, ErrorData> {
        let tools = self.0.event_tools().await;
        tools.map_err(|cause| ErrorData::internal_error(cause, None))
    }
}

impl<W: Workshop> ServerHandler for Handler<W> {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        ServerConfig::new(capabilities).with_server_info(crate::mcp::identity())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let events = self
            .event_tools()
            .await?
            .into_iter()
            .map(|event| event.tool);
        let tools = self.own_tools().into_iter().chain(events).collect();
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let cancel = CancelToken::new();
        let mut call = pin!(self.call(request, &cancel));
        // A cancelled run is still driven to its end, so that it is recorded.
        let result = match context.ct.run_until_cancelled(&mut call).await {
            Some(result) => result,
            None => {
                cancel.cancel();
                call.await
            }
        };
        result.map(CallToolResponse::Complete)
    }
}
