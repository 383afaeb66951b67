//! A tenant's latest calls, and the recordings of those that failed.

use axum::Json;
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

use super::{Time, operation};
use crate::Usage;
use crate::plumbing::reactor::off_executor;
use crate::service::calls::{PastCall, Ran};
use crate::service::http::{Api, Context, Nothing, Refusal, Reply};

pub fn add(api: &mut Api) {
    let summary = "The latest calls on this replica";
    api.of_tenant(
        operation("list_calls", Method::GET, "/calls", summary),
        list,
    );
    let (path, summary) = (
        "/calls/{id}/recording",
        "A failed call, as a file for `airsl-wasm replay`",
    );
    api.of_tenant(
        operation("get_recording", Method::GET, path, summary),
        recording,
    );
}

#[derive(Serialize, JsonSchema)]
struct CallList {
    /// Newest first: up to 100, or as many as have 128 KiB of text. Each text is cut to 4 KiB.
    calls: Vec<ListedCall>,
}

#[derive(Serialize, JsonSchema)]
struct ListedCall {
    id: String,
    ended: Time,
    /// Null for a script that was run once.
    plugin: Option<String>,
    stdout: String,
    stderr: String,
    error: Option<ListedError>,
    #[schemars(schema_with = "Ran::usage_schema")]
    usage: Usage,
    has_recording: bool,
}

#[derive(Serialize, JsonSchema)]
struct ListedError {
    kind: &'static str,
    message: String,
}

impl From<&PastCall> for ListedCall {
    fn from(call: &PastCall) -> Self {
        Self {
            id: call.label.id.to_string(),
            ended: Time(humantime::format_rfc3339_millis(call.ended).to_string()),
            plugin: call.label.plugin.clone(),
            stdout: call.stdout.clone(),
            stderr: call.stderr.clone(),
            error: call
                .error
                .clone()
                .map(|(kind, message)| ListedError { kind, message }),
            usage: call.usage.clone(),
            has_recording: call.recording.is_some(),
        }
    }
}

async fn list(context: Context, _: Nothing) -> Result<Json<CallList>, Refusal> {
    let calls = context.tenant.history.select(|call| Some(call.into()));
    Ok(Json(CallList { calls }))
}

struct Download(Vec<u8>);

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}

impl Reply for Download {
    const MEDIA_TYPE: &str = "application/octet-stream";

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "binary" })
    }
}

async fn recording(context: Context, _: Nothing) -> Result<Download, Refusal> {
    let id = context.item.parse().ok();
    let of_call = |call: &PastCall| call.recording.clone().filter(|_| Some(call.label.id) == id);
    let file = context.tenant.history.select(of_call).pop();
    let file = file.ok_or_else(|| Refusal::not_found("recording"))?;
    let read = off_executor(move || std::fs::read(&*file));
    let bytes = read.await.map_err(Refusal::internal)?;
    bytes.map(Download).map_err(Refusal::internal)
}
