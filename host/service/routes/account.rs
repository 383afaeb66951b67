//! A tenant's balance of fuel.

use axum::Json;
use axum::http::{HeaderValue, Method};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::operation;
use super::whole::Whole;
use crate::service::http::{Access, Api, Context, Nothing, Operation, Refusal};

const KEY_HEADER: &str = "Idempotency-Key";

pub fn add(api: &mut Api) {
    api.of_tenant(
        operation(
            "get_account",
            Method::GET,
            "/account",
            "Read the balance of fuel",
        ),
        read,
    );
    let summary = "Add fuel, which opens the account if there is none";
    let operation = Operation {
        headers: &[(
            KEY_HEADER,
            "A refill with a key that is known adds nothing.",
        )],
        ..operation("refill", Method::POST, "/account", summary)
    };
    api.of_tenant(operation.access(Access::Operator).refusals(&[409]), refill);
}

#[derive(Serialize, JsonSchema)]
struct Account {
    /// Null if the tenant has no account, and so no cap.
    balance: Option<u64>,
}

async fn read(context: Context, _: Nothing) -> Result<Json<Account>, Refusal> {
    context.state.settle().await?;
    let balance = context
        .state
        .store
        .balance(context.tenant.name.clone())
        .await?;
    Ok(Json(Account { balance }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Refill {
    /// The fuel to add.
    refill: Whole<0>,
}

fn idempotency_key(header: &HeaderValue) -> Result<String, Refusal> {
    let is_valid = |key: &&str| {
        (1..=255).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic())
    };
    let key = header.to_str().ok().filter(is_valid).map(Into::into);
    let rule = "an Idempotency-Key is 1 to 255 characters of printable ASCII, with no spaces";
    key.ok_or_else(|| Refusal::invalid(rule))
}

async fn refill(context: Context, request: Refill) -> Result<Json<Account>, Refusal> {
    let key = context
        .headers
        .get(KEY_HEADER)
        .map(idempotency_key)
        .transpose()?;
    let (state, tenant) = (&context.state, context.tenant.name.clone());
    state.settle().await?;
    let balance = context
        .change(state.store.refill(tenant, request.refill.0, key))
        .await?;
    Ok(Json(Account {
        balance: Some(balance),
    }))
}
