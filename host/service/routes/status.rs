//! The probes, the metrics and the API's own description.

use std::sync::{Arc, OnceLock};

use axum::Json;
use axum::http::{Method, header};
use axum::response::{IntoResponse, Response};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::Value;

use super::operation;
use crate::service::State;
use crate::service::http::{Access, Api, Refusal, Reply};

/// `document` is filled in once every operation has been added.
pub fn add(api: &mut Api, document: Arc<OnceLock<Value>>) {
    let get = |id, path, summary| operation(id, Method::GET, path, summary);
    let health = get("health", "/healthz", "Whether the process answers");
    api.of_service(health.access(Access::Open), |_| Ok(OK));
    let readiness = get("readiness", "/readyz", "Whether the store answers too");
    api.of_service(readiness.access(Access::Open).refusals(&[503]), ready);
    let metrics = get("metrics", "/metrics", "Metrics for Prometheus");
    api.of_service(metrics.access(Access::Operator), |state| {
        state.scrape().map(Scrape).map_err(Refusal::internal)
    });
    api.of_service(
        get("openapi", "/openapi.json", "This document"),
        move |_| Ok(Json(document.get().cloned().unwrap_or_default())),
    );
}

#[derive(Serialize, JsonSchema)]
struct Status {
    status: &'static str,
}

const OK: Json<Status> = Json(Status { status: "ok" });

fn ready(state: &State) -> Result<Json<Status>, Refusal> {
    if state.health.is_good() && state.freshness.is_in_touch() {
        return Ok(OK);
    }
    Err(Refusal::unavailable(
        "store",
        "the service's store is unavailable",
    ))
}

struct Scrape(String);

impl IntoResponse for Scrape {
    fn into_response(self) -> Response {
        let format = format!("{}; version=1.0.0; charset=utf-8", Self::MEDIA_TYPE);
        ([(header::CONTENT_TYPE, format)], self.0).into_response()
    }
}

impl Reply for Scrape {
    const MEDIA_TYPE: &str = "application/openmetrics-text";

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<String>()
    }
}
