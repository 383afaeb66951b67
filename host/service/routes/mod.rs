//! The operations of the API. The comments on their types are the OpenAPI document's descriptions.

mod account;
mod calls;
mod mcp;
mod plugins;
mod run;
mod status;
mod tokens;
mod usage;
mod whole;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::http::Method;
use schemars::JsonSchema;
use serde::Serialize;

use super::State;
use super::http::{Access, Api, Context, Operation, Refusal};
use super::store::Fault;

/// The statuses of an operation that runs Lua.
const RUNS_LUA: &[u16] = &[402, 422];

pub fn router(state: &Arc<State>) -> Router {
    let mut api = Api::new(state);
    let document = Arc::new(OnceLock::new());
    run::add(&mut api);
    plugins::add(&mut api);
    mcp::add(&mut api);
    account::add(&mut api);
    usage::add(&mut api);
    calls::add(&mut api);
    tokens::add(&mut api);
    status::add(&mut api, Arc::clone(&document));
    let (router, finished) = api.finish();
    document.get_or_init(|| finished);
    router
}

/// An operation that a tenant may use, with nothing unusual about it.
fn operation(
    id: &'static str,
    method: Method,
    path: &'static str,
    summary: &'static str,
) -> Operation {
    Operation {
        id,
        method,
        path,
        summary,
        access: Access::Tenant,
        refusals: &[],
        headers: &[],
    }
}

impl Operation {
    fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    fn refusals(self, refusals: &'static [u16]) -> Self {
        Self { refusals, ..self }
    }
}

/// A time in RFC 3339.
#[derive(Serialize, JsonSchema)]
#[schemars(inline, extend("format" = "date-time"))]
struct Time(String);

impl Time {
    fn from_unix(seconds: u64) -> Self {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        Self(humantime::format_rfc3339_seconds(time).to_string())
    }
}

/// Whether `text` can be a name or an id. Nothing else is put to the store.
pub fn is_name(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

impl Context {
    /// Awaits a write to the tenant's rows, and makes it count on this replica at once.
    async fn change<T>(&self, write: impl Future<Output = Result<T, Fault>>) -> Result<T, Refusal> {
        let written = write.await;
        self.state.freshness.outdate(&self.tenant);
        Ok(written?)
    }
}
