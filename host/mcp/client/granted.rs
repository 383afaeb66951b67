//! Tools for callers that are not scripts, such as an agent's model.

use std::sync::Arc;

use serde_json::Value;

use super::Servers;
use crate::plumbing::reactor;
use crate::{Call, EngineBuilder, Error, HostResult, Lifetime, Plugin, Result, Script};

/// Going through a sandbox puts these calls under the same gate as any script's.
const CALLER: &str = "return { call = function(server, tool, arguments)
  local ok, answer = pcall(airsstack.tools[server][tool], arguments)
  -- With no position, since the caller has no such script.
  if not ok then error(answer.message or answer, 0) end
  return answer
end }";

/// One tool that a policy grants. Each call is checked, bounded and audited as a script's is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GrantedTool {
    /// The name of its server.
    pub server: String,
    /// Its name on that server.
    pub name: String,
    /// What its server says that it does.
    pub description: String,
    /// A JSON Schema of its arguments.
    pub input_schema: Value,
    caller: Arc<Plugin>,
}

impl Servers {
    /// Every tool that the builder's policy grants. This starts their servers, and blocks until then.
    ///
    /// The builder's limits and audit apply to each call.
    pub fn granted(&self, builder: EngineBuilder) -> Result<Vec<GrantedTool>> {
        let (builder, script) = (self.attach(builder), Script::from_source(CALLER));
        let caller = Plugin::load(builder.keep_nulls(true), &script, Lifetime::Isolated);
        let caller = Arc::new(caller.result?);
        let grants = caller.policy().grants();
        let lists = self.reachable(grants).map(|server| async move {
            let tools = self.describe(server, grants).await;
            let failed =
                |cause| Error::Config(format!("cannot use the server `{server}`: {cause}"));
            Ok::<_, Error>((server, tools.map_err(failed)?))
        });
        let lists = reactor::run_with_tokio(futures::future::try_join_all(lists))
            .map_err(|cause| Error::Sandbox(cause.to_string()))??;
        let mut granted = Vec::new();
        for (server, tools) in lists {
            granted.extend(tools.into_iter().map(|tool| GrantedTool {
                server: server.into(),
                input_schema: tool.schema_as_json_value(),
                name: tool.name.into(),
                description: tool.description.unwrap_or_default().into(),
                caller: Arc::clone(&caller),
            }));
        }
        Ok(granted)
    }
}

impl GrantedTool {
    /// Calls it with an object of arguments, and gives its answer as text or as JSON.
    pub async fn call(&self, arguments: &Value) -> HostResult<String> {
        let call = Call::function("call", (&self.server, &self.name, arguments));
        match self.caller.run_async(call).await.result {
            Ok(Value::String(text)) => Ok(text),
            Ok(other) => Ok(other.to_string()),
            Err(error) => Err(error.report().message.into()),
        }
    }
}
