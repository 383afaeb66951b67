//! The OpenAPI document, made from the operations and their Rust types.

use axum::http::StatusCode;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::refusal::Failure;
use super::{Access, Operation, Reply};

/// Of a tenant, a plugin, a token's id and a call's id.
const NAME_PATTERN: &str = "^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$";

pub struct Document {
    paths: Value,
    /// A type's schema can differ between reading and writing it.
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
}

impl Document {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12();
        let inputs = settings
            .clone()
            .with(|settings| settings.inline_subschemas = true);
        let outputs =
            settings.with(|settings| settings.definitions_path = "/components/schemas".into());
        Self {
            paths: json!({}),
            inputs: inputs.into_generator(),
            outputs: outputs.for_serialize().into_generator(),
        }
    }

    pub fn add<I: JsonSchema, O: Reply>(&mut self, path: &str, operation: &Operation) {
        let input = self.inputs.subschema_for::<I>().to_value();
        let mut entry = json!({
            "operationId": operation.id,
            "summary": operation.summary,
            "parameters": parameters(path, operation, &input),
            "responses": self.responses::<O>(path, operation),
        });
        if operation.has_body() {
            let is_required = input.get("required").or(input.get("oneOf")).is_some();
            let content = json!({ "application/json": { "schema": input } });
            entry["requestBody"] = json!({ "required": is_required, "content": content });
        }
        match operation.access {
            Access::Open => entry["security"] = json!([]),
            Access::Operator => entry["description"] = "Needs the operator's token.".into(),
            Access::Tenant => {}
        }
        self.paths[path][operation.method.as_str().to_lowercase()] = entry;
    }

    fn responses<O: Reply>(&mut self, path: &str, operation: &Operation) -> Value {
        let success = json!({ O::MEDIA_TYPE: { "schema": O::schema(&mut self.outputs) } });
        let mut responses = json!({ "200": { "description": "OK", "content": success } });
        let groups: [(bool, &[u16]); 4] = [
            (true, operation.refusals),
            (operation.access != Access::Open, &[401, 403, 500, 503]),
            (path.contains('{'), &[400, 404]),
            (operation.has_body(), &[408, 413, 429]),
        ];
        let failure = self.outputs.subschema_for::<Failure>();
        for status in groups
            .into_iter()
            .filter(|group| group.0)
            .flat_map(|group| group.1)
        {
            let reason = StatusCode::from_u16(*status)
                .ok()
                .and_then(|status| status.canonical_reason());
            let response = &mut responses[status.to_string()];
            *response = json!({ "description": reason, "content": { "application/json": { "schema": failure } } });
            if matches!(status, 429 | 503) {
                response["headers"]["Retry-After"] = json!({ "schema": { "type": "integer" } });
            }
        }
        responses
    }

    pub fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": { "title": "airsl-wasm service", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": self.outputs.take_definitions(true),
            },
        })
    }
}

fn parameters(path: &str, operation: &Operation, input: &Value) -> Vec<Value> {
    let names = path
        .split('/')
        .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| {
        let schema = json!({ "type": "string", "pattern": NAME_PATTERN });
        json!({ "name": name, "in": "path", "required": true, "schema": schema })
    });
    let fields = input["properties"]
        .as_object()
        .filter(|_| !operation.has_body());
    let in_query = fields
        .into_iter()
        .flat_map(Map::iter)
        .map(|(name, schema)| {
            let mut schema = schema.clone();
            // A query has no null: an optional field is left out.
            if let Some(kind) = schema["type"].get(0) {
                schema["type"] = kind.clone();
            }
            json!({ "name": name, "in": "query", "schema": schema })
        });
    let in_headers = operation.headers.iter().map(|(name, description)| {
        let schema = json!({ "type": "string", "pattern": "^[!-~]{1,255}$" });
        json!({ "name": name, "in": "header", "description": description, "schema": schema })
    });
    in_path.chain(in_query).chain(in_headers).collect()
}
