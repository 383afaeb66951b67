//! The table of operations. Adding one to it makes its route, its checks and its documentation.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, Request};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Refusal;
use super::body::Holding;
use super::openapi::Document;
use crate::service::State;
use crate::service::auth::Caller;
use crate::service::tenants::Tenant;

/// Whose token an operation takes. The operator's is good for all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// None is needed.
    Open,
    /// Any tenant's. Under `/v1/tenants/{tenant}`, that tenant's.
    Tenant,
    Operator,
}

#[derive(Clone)]
pub struct Operation {
    pub id: &'static str,
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    pub summary: &'static str,
    /// Its statuses besides those that any operation can give.
    pub refusals: &'static [u16],
    /// The headers that it reads, each with a description.
    pub headers: &'static [(&'static str, &'static str)],
}

impl Operation {
    fn tenant_path(&self) -> String {
        format!("/v1/tenants/{{tenant}}{}", self.path)
    }

    /// The input of the others is their query.
    pub(super) fn has_body(&self) -> bool {
        matches!(self.method, Method::POST | Method::PUT)
    }
}

/// The input of an operation that takes none.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// A success, which can describe itself.
pub trait Reply: IntoResponse {
    const MEDIA_TYPE: &str;

    fn schema(generator: &mut SchemaGenerator) -> Schema;
}

impl<T: Serialize + JsonSchema> Reply for Json<T> {
    const MEDIA_TYPE: &str = "application/json";

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// A request about one tenant, from a caller who may make it.
pub struct Context {
    pub state: Arc<State>,
    pub tenant: Arc<Tenant>,
    /// The path's `{name}` or `{id}`, or else empty.
    pub item: String,
    pub headers: HeaderMap,
}

#[derive(Deserialize)]
struct Place {
    tenant: String,
    #[serde(default, alias = "name", alias = "id")]
    item: String,
}

pub struct Api {
    state: Arc<State>,
    router: Router,
    document: Document,
}

impl Api {
    pub fn new(state: &Arc<State>) -> Self {
        Self {
            state: Arc::clone(state),
            router: Router::new(),
            document: Document::new(),
        }
    }

    /// Adds an operation under `/v1/tenants/{tenant}`.
    pub fn of_tenant<I, O, F>(&mut self, operation: Operation, handler: fn(Context, I) -> F)
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        O: Reply,
        F: Future<Output = Result<O, Refusal>> + Send + 'static,
    {
        self.document
            .add::<I, O>(&operation.tenant_path(), &operation);
        self.of_tenant_unlisted(operation, handler);
    }

    /// As [`of_tenant`](Self::of_tenant), for another protocol, which the OpenAPI document leaves out.
    pub fn of_tenant_unlisted<I, O, F>(
        &mut self,
        operation: Operation,
        handler: fn(Context, I) -> F,
    ) where
        I: DeserializeOwned + Send + 'static,
        O: IntoResponse,
        F: Future<Output = Result<O, Refusal>> + Send + 'static,
    {
        let path = operation.tenant_path();
        let (access, has_body) = (operation.access, operation.has_body());
        self.route(&path, &operation, move |state, request| async move {
            let (mut head, body) = request.into_parts();
            let caller = caller(&state, &head.headers).await?;
            let place = Path::<Place>::from_request_parts(&mut head, &()).await;
            let Path(place) = place.map_err(|_| Refusal::not_found("route"))?;
            let tenant = authorize(&state, caller, access, &place.tenant, has_body).await?;
            let mut holding = Holding::new(&tenant.request_bytes);
            let input = if has_body {
                holding.read(body, state.settings.max_body_bytes).await?
            } else {
                let query = Query::try_from_uri(&head.uri);
                query
                    .map_err(|cause| Refusal::invalid(cause.body_text()))?
                    .0
            };
            let context = Context {
                state,
                tenant: Arc::clone(&tenant),
                item: place.item,
                headers: head.headers,
            };
            handler(context, input).await.map(O::into_response)
        });
    }

    /// Adds an operation about the service as a whole.
    pub fn of_service<O: Reply>(
        &mut self,
        operation: Operation,
        handler: impl Fn(&State) -> Result<O, Refusal> + Clone + Send + Sync + 'static,
    ) {
        let access = operation.access;
        self.document.add::<Nothing, O>(operation.path, &operation);
        self.route(operation.path, &operation, move |state, request| {
            let (handler, (head, _)) = (handler.clone(), request.into_parts());
            async move {
                if access != Access::Open {
                    require(&caller(&state, &head.headers).await?, access)?;
                }
                handler(&state).map(O::into_response)
            }
        });
    }

    fn route<F>(
        &mut self,
        path: &str,
        operation: &Operation,
        handler: impl Fn(Arc<State>, Request) -> F + Clone + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<Response, Refusal>> + Send + 'static,
    {
        let (state, id) = (Arc::clone(&self.state), operation.id);
        let counted = move |request: Request| async move {
            let response = handler(Arc::clone(&state), request).await.into_response();
            state.metrics.count_request(id, response.status().as_str());
            response
        };
        let method = MethodFilter::try_from(operation.method.clone()).expect("a standard method");
        self.router = std::mem::take(&mut self.router).route(path, on(method, counted));
    }

    /// The router, and the OpenAPI document of its operations.
    pub fn finish(self) -> (Router, serde_json::Value) {
        // Without a token, nothing is told of which routes there are.
        let refuse = |refusal: fn() -> Refusal| {
            let state = Arc::clone(&self.state);
            move |headers: HeaderMap| async move {
                caller(&state, &headers).await.err().unwrap_or_else(refusal)
            }
        };
        let wrong_method = refuse(|| {
            let message = "this route does not take that method";
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "invalid_request", message)
        });
        let wrong_path = refuse(|| Refusal::not_found("route"));
        let router = self
            .router
            .method_not_allowed_fallback(wrong_method)
            .fallback(wrong_path);
        // Giving it a state now prepares each route once, and not for every request.
        (router.with_state(()), self.document.finish())
    }
}

async fn caller(state: &State, headers: &HeaderMap) -> Result<Caller, Refusal> {
    let credentials = headers.get(header::AUTHORIZATION);
    match credentials.and_then(|value| value.to_str().ok()?.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            state.authenticate(token.trim()).await
        }
        _ => Err(Refusal::unauthorized()),
    }
}

fn require(caller: &Caller, access: Access) -> Result<(), Refusal> {
    match (caller, access) {
        (Caller::Tenant(_), Access::Operator) => {
            Err(Refusal::forbidden("only the operator may do this"))
        }
        _ => Ok(()),
    }
}

async fn authorize(
    state: &State,
    caller: Caller,
    access: Access,
    name: &str,
    has_body: bool,
) -> Result<Arc<Tenant>, Refusal> {
    require(&caller, access)?;
    let tenant = match caller {
        // What a removed tenant has left can be read and deleted, but not added to.
        Caller::Operator if !has_body => {
            let tenant = state.tenant_on_record(name).await?;
            return tenant.ok_or_else(|| Refusal::not_found("tenant"));
        }
        Caller::Operator => state.tenants.get(name),
        Caller::Tenant(own) if own.name == name => Some(own),
        // Nothing is looked up, so neither the answer nor its timing says whether that tenant exists.
        Caller::Tenant(_) => return Err(Refusal::forbidden("this token is for another tenant")),
    };
    let tenant = tenant.filter(|tenant| tenant.exists());
    tenant.ok_or_else(|| Refusal::not_found("tenant"))
}
