//! Making, listing and revoking a tenant's tokens.

use axum::Json;
use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Time, is_name, operation};
use crate::service::auth;
use crate::service::http::{Access, Api, Context, Nothing, Refusal};
use crate::service::store::{StoredToken, now};

pub fn add(api: &mut Api) {
    let operation =
        |id, method, path, summary| operation(id, method, path, summary).access(Access::Operator);
    let summary = "Make a token for this tenant alone";
    api.of_tenant(
        operation("create_token", Method::POST, "/tokens", summary),
        create,
    );
    api.of_tenant(
        operation("list_tokens", Method::GET, "/tokens", "List the tokens"),
        list,
    );
    api.of_tenant(
        operation(
            "revoke_token",
            Method::DELETE,
            "/tokens/{id}",
            "Revoke a token",
        ),
        revoke,
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    /// A note on what it is for.
    #[serde(default)]
    #[schemars(length(max = 200), pattern(r"^[^\x00]*$"))]
    label: String,
}

#[derive(Serialize, JsonSchema)]
struct ListedToken {
    id: String,
    label: String,
    created: Time,
}

impl From<StoredToken> for ListedToken {
    fn from(StoredToken { id, label, created }: StoredToken) -> Self {
        let created = Time::from_unix(created);
        Self { id, label, created }
    }
}

#[derive(Serialize, JsonSchema)]
struct NewToken {
    /// It is shown this once.
    token: String,
    #[serde(flatten)]
    listed: ListedToken,
}

async fn create(
    context: Context,
    TokenRequest { label }: TokenRequest,
) -> Result<Json<NewToken>, Refusal> {
    if label.chars().count() > 200 || label.contains('\0') {
        return Err(Refusal::invalid(
            "a label is up to 200 characters, with no NUL",
        ));
    }
    let (token, tenant) = (auth::new_token(), context.tenant.name.clone());
    let stored = StoredToken {
        id: Uuid::now_v7().to_string(),
        label,
        created: now(),
    };
    let store = &context.state.store;
    store
        .add_token(tenant, auth::hash(&token), stored.clone())
        .await?;
    let listed = stored.into();
    Ok(Json(NewToken { token, listed }))
}

#[derive(Serialize, JsonSchema)]
struct TokenList {
    tokens: Vec<ListedToken>,
}

async fn list(context: Context, _: Nothing) -> Result<Json<TokenList>, Refusal> {
    let stored = context
        .state
        .store
        .tokens(context.tenant.name.clone())
        .await?;
    let tokens = stored.into_iter().map(Into::into).collect();
    Ok(Json(TokenList { tokens }))
}

#[derive(Serialize, JsonSchema)]
struct Revoked {
    revoked: String,
}

async fn revoke(context: Context, _: Nothing) -> Result<Json<Revoked>, Refusal> {
    let (tenant, id) = (context.tenant.name.clone(), context.item.clone());
    if !is_name(&id)
        || !context
            .change(context.state.store.revoke_token(tenant, id))
            .await?
    {
        return Err(Refusal::not_found("token"));
    }
    let revoked = context.item;
    Ok(Json(Revoked { revoked }))
}
