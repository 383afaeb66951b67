//! One server, whether or not it is running, and what its answers become.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use rmcp::model::{CallToolRequestParams, CallToolResult, Tool};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::{Connection, MAX_MESSAGE_BYTES};
use super::file::{Entry, Launch};
use super::masks::Masks;
use crate::ToolCall;
use crate::mcp::empty_lists;
use crate::plumbing::{lock, reactor};

/// For starting, and for listing. A first start often downloads the server.
const PATIENCE: Duration = Duration::from_secs(60);
/// A script that retries in a loop must not start a process each time round.
const PAUSE_AFTER_FAILED_START: Duration = Duration::from_secs(2);

type Start = Shared<BoxFuture<'static, Result<Arc<Connection>, (Instant, String)>>>;

pub struct Remote {
    launch: Result<Launch, String>,
    masks: Masks,
    /// The latest. It goes on when its caller gives up, so that the next may find the server ready.
    start: Mutex<Option<Start>>,
    closed: CancellationToken,
    children: TaskTracker,
}

impl Remote {
    pub fn new(entry: Entry, children: &TaskTracker) -> Self {
        Self {
            launch: entry.launch,
            masks: entry.masks,
            start: Mutex::default(),
            closed: CancellationToken::new(),
            children: children.clone(),
        }
    }

    pub fn close(&self) {
        self.closed.cancel();
        lock(&self.start).take();
    }

    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let failed = |reason| format!("the server did not start: {reason}");
        let start = self.latest_start().map_err(failed)?;
        start.await.map_err(|(_, reason)| failed(reason))
    }

    fn latest_start(&self) -> Result<Start, String> {
        let mut latest = lock(&self.start);
        let stands = |start: &&Start| match (*start).clone().now_or_never() {
            None => true,
            Some(Ok(connection)) => !connection.is_broken(),
            Some(Err((when, _))) => when.elapsed() < PAUSE_AFTER_FAILED_START,
        };
        if let Some(start) = latest.as_ref().filter(stands) {
            return Ok(start.clone());
        }
        let (launch, closed) = (self.launch.clone()?, self.closed.clone());
        let children = self.children.clone();
        let reactor = reactor::handle().map_err(|cause| cause.to_string())?;
        let task = reactor.spawn(async move {
            let opening = Connection::establish(&launch, closed.clone(), &children);
            let opened = closed.run_until_cancelled(patiently(opening)).await;
            let opened = opened.unwrap_or_else(|| Err("the host is closing".into()));
            opened
                .map(Arc::new)
                .map_err(|reason| (Instant::now(), reason))
        });
        let start = task
            .map(|ended| ended.unwrap_or_else(|cause| Err((Instant::now(), cause.to_string()))));
        Ok(latest.insert(start.boxed().shared()).clone())
    }

    pub async fn tools(&self) -> Result<Vec<Tool>, String> {
        let listed = async { patiently(self.connection().await?.list()).await };
        let tools = listed.await.map_err(|reason| self.masks.text(reason))?;
        let masked = |tool: Tool| {
            // The name has to match its grant.
            let mut masked = self.masks.value(json!(tool));
            masked["name"] = tool.name.into();
            serde_json::from_value(masked)
        };
        let masked: Result<_, _> = tools.into_iter().map(masked).collect();
        masked.map_err(|_| "the server's list of tools holds one of its secrets".into())
    }

    pub async fn call(&self, call: ToolCall) -> Result<Value, String> {
        let is_raw = call.is_raw;
        let answer = self.exchange(call).await.and_then(|result| match is_raw {
            true => Ok(json!(result)),
            false => value_of(result),
        });
        match answer {
            Ok(value) => Ok(self.masks.value(value)),
            Err(reason) => Err(self.masks.text(reason)),
        }
    }

    async fn exchange(&self, mut call: ToolCall) -> Result<CallToolResult, String> {
        // A server may drop a longer line unanswered, or die of it, and it serves other scripts too.
        if serde_json::to_vec(&call.arguments).is_ok_and(|text| text.len() > MAX_MESSAGE_BYTES) {
            return Err("the arguments are larger than 16 MiB".into());
        }
        let connection = self.connection().await?;
        if let Some(tool) = connection.tools.iter().find(|tool| tool.name == call.tool) {
            empty_lists::mend(&mut call.arguments, &tool.input_schema);
        }
        let request = CallToolRequestParams::new(call.tool).with_arguments(call.arguments);
        let result = connection.client.call_tool(request).await;
        result.map_err(|error| connection.failed(error))
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.close();
    }
}

async fn patiently<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let ended = tokio::time::timeout(PATIENCE, work).await;
    ended.unwrap_or_else(|_| Err(format!("no answer came in {}s", PATIENCE.as_secs())))
}

/// The structured content; or else the text, decoded if it is a JSON object or list; or else the blocks.
fn value_of(result: CallToolResult) -> Result<Value, String> {
    let blocks = result.content.iter();
    let texts: Vec<_> = blocks
        .filter_map(|block| Some(block.as_text()?.text.as_str()))
        .collect();
    if result.is_error == Some(true) {
        return Err(match (texts.join("\n"), result.structured_content) {
            (text, _) if !text.is_empty() => text,
            (_, Some(value)) => value.to_string(),
            (_, None) => "the tool failed, and gave no reason".into(),
        });
    }
    if let Some(value) = result.structured_content {
        return Ok(value);
    }
    if texts.len() < result.content.len() {
        return Ok(json!(result.content));
    }
    let decoded = |text: &&str| match serde_json::from_str(text) {
        Ok(table @ (Value::Object(_) | Value::Array(_))) => table,
        _ => Value::from(*text),
    };
    Ok(match texts[..] {
        [] => "".into(),
        [text] => decoded(&text),
        // The official SDKs send a list as one block for each item.
        _ => texts.iter().map(decoded).collect(),
    })
}
