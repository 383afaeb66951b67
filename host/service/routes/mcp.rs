//! The tenant's MCP server, over streamable HTTP.
//!
//! No request depends on an earlier one, so any replica can answer it. Only Lua sessions and
//! cancellations need to reach the same one.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderValue, Method, Request};
use axum::response::{IntoResponse, Response};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use uuid::Uuid;

use super::operation;
use crate::mcp::server::Handler;
use crate::service::http::{Api, Context, Refusal};
use crate::service::mcp::TenantWorkshop;

/// Clients before protocol 2026-07-28 send back what they are given here.
const CLIENT_HEADER: &str = "mcp-session-id";

pub fn add(api: &mut Api) {
    let summary = "Speak the Model Context Protocol";
    api.of_tenant_unlisted(operation("mcp", Method::POST, "/mcp", summary), exchange);
}

async fn exchange(context: Context, message: Value) -> Result<Response, Refusal> {
    let Context {
        state,
        tenant,
        headers,
        ..
    } = context;
    // Those clients cancel in a request of its own, by an id that is unique only among their own.
    let client = headers.get(CLIENT_HEADER).and_then(|id| id.to_str().ok());
    let call_named = |id: &Value| client.map(|client| format!("{} {client} {id}", tenant.name));
    let method = message["method"].as_str().unwrap_or_default();
    if method == "notifications/cancelled"
        && let Some(call) = call_named(&message["params"]["requestId"])
    {
        state.mcp.cancel(&call);
    }
    let call = call_named(&message["id"]).filter(|_| method == "tools/call");
    let running = state.mcp.begin(call);

    let workshop = TenantWorkshop::new(&state, &tenant, &running.cancel)?;
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        // The token keeps out a page that has rebound a name, and the body has been measured.
        .disable_allowed_hosts()
        .enforce_origin_validation()
        .with_max_request_body_bytes(usize::MAX);
    let handler = move || Ok(Handler(workshop.clone()));
    let service =
        StreamableHttpService::new(handler, Arc::new(NeverSessionManager::default()), config);
    let mut request = Request::new(Body::from(message.to_string()));
    (*request.method_mut(), *request.headers_mut()) = (Method::POST, headers);
    let mut response = service.handle(request).await.into_response();
    if method == "initialize" {
        let id = HeaderValue::try_from(Uuid::now_v7().to_string()).map_err(Refusal::internal)?;
        response.headers_mut().insert(CLIENT_HEADER, id);
    }
    Ok(response)
}
