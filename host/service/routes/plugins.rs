//! Storing, reading, deleting and rolling back plugins.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use axum::Json;
use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::whole::Whole;
use super::{RUNS_LUA, Time, is_name, operation};
use crate::service::calls::{Job, Ran};
use crate::service::http::{Api, Context, Nothing, Refusal};
use crate::service::store::{Lifetime, PluginKey, Source, VersionSummary};

const PAGE: usize = 1000;
const MOST_FILES: usize = 1024;

pub fn add(api: &mut Api) {
    const ONE: &str = "/plugins/{name}";
    let summary = "Store a version, and switch to it if it loads";
    api.of_tenant(
        operation("put_plugin", Method::PUT, ONE, summary).refusals(RUNS_LUA),
        put,
    );
    let summary = "Switch to an earlier version if it loads";
    let back = operation(
        "roll_back_plugin",
        Method::POST,
        "/plugins/{name}/rollback",
        summary,
    );
    api.of_tenant(back.refusals(RUNS_LUA), roll_back);
    api.of_tenant(
        operation("list_plugins", Method::GET, "/plugins", "List the plugins"),
        list,
    );
    api.of_tenant(
        operation("get_plugin", Method::GET, ONE, "Read a plugin's files"),
        read,
    );
    let summary = "Delete a plugin and all of its versions";
    api.of_tenant(
        operation("delete_plugin", Method::DELETE, ONE, summary),
        delete,
    );
}

pub(super) fn key(context: &Context) -> Result<PluginKey, Refusal> {
    if !is_name(&context.item) {
        return Err(Refusal::invalid(
            "a plugin's name is up to 64 letters, digits, `-` and `_`, starting with a letter or digit",
        ));
    }
    Ok(PluginKey {
        tenant: context.tenant.name.clone(),
        name: context.item.clone(),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PutRequest {
    /// Text by relative path. `main.lua` is run, unless an `extension.toml` names another entry.
    #[schemars(example = serde_json::json!({ "main.lua": "return { add = function(a, b) return a + b end }" }))]
    files: BTreeMap<String, String>,
    #[serde(default)]
    lifetime: Lifetime,
}

/// The version that now serves, and what its entry script printed and used.
#[derive(Serialize, JsonSchema)]
struct Switched {
    name: String,
    version: u64,
    #[serde(flatten)]
    ran: Ran,
}

async fn put(context: Context, request: PutRequest) -> Result<Json<Switched>, Refusal> {
    let (key, limits) = (key(&context)?, context.tenant.admission.limits());
    let PutRequest { files, lifetime } = request;
    let source = Source { files, lifetime };
    if let Some(most) = limits.plugin_size().filter(|most| source.bytes() > *most) {
        return Err(Refusal::too_large(format!(
            "a plugin may have {most} bytes of files (service.plugin_size in the tenant's policy)"
        )));
    }
    if source.files.len() > MOST_FILES {
        return Err(Refusal::too_large(format!(
            "a plugin may have {MOST_FILES} files"
        )));
    }
    let [plugins, versions] =
        [limits.plugins(), limits.versions()].map(|most| most.unwrap_or(u64::MAX));
    let Context {
        state,
        tenant,
        item: name,
        ..
    } = context;
    // Loading runs the plugin, which could change things before it was refused.
    state.store.check_room(key.clone(), plugins).await?;
    let shared = Arc::clone(&state);
    let commit = move |key, source| async move {
        let added = shared.store.add_version(key, source, plugins, versions);
        added.await.map(Some)
    };
    let switch = |job: Job| job.switch(key, source, commit);
    let (version, ran) = Job::submit(&state, &tenant, Some(&name), switch).await?;
    Ok(Json(Switched { name, version, ran }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RollbackRequest {
    /// Any version that is kept. Default: the one that served when the present one was stored.
    version: Option<Whole<1>>,
}

async fn roll_back(context: Context, request: RollbackRequest) -> Result<Json<Switched>, Refusal> {
    let key = key(&context)?;
    let Context {
        state,
        tenant,
        item: name,
        ..
    } = context;
    let shared = Arc::clone(&state);
    let switch = move |job: Job| async move {
        let replaced = shared.store.replaced(key.clone()).await?;
        let replaced = replaced.ok_or_else(|| Refusal::not_found("plugin"))?;
        let version = request.version.map_or(replaced, |version| version.0);
        let source = shared.store.source(key.clone(), version).await?;
        let source = source.ok_or_else(|| Refusal::not_found("version"))?;
        let commit = |key, source| shared.store.switch_version(key, version, source);
        job.switch(key, source, commit).await
    };
    let (version, ran) = Job::submit(&state, &tenant, Some(&name), switch).await?;
    Ok(Json(Switched { name, version, ran }))
}

#[derive(Serialize, JsonSchema)]
struct Version {
    version: u64,
    created: Time,
    /// Of its files and their names.
    bytes: u64,
    lifetime: Lifetime,
}

impl From<VersionSummary> for Version {
    fn from(stored: VersionSummary) -> Self {
        Self {
            version: stored.version,
            created: Time::from_unix(stored.created),
            bytes: stored.bytes,
            lifetime: stored.lifetime,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListQuery {
    /// The `next` of the page before.
    #[schemars(pattern("^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"))]
    after: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct PluginList {
    /// Up to 1,000, by name, each with the version that serves.
    plugins: Vec<ListedPlugin>,
    /// Set if there may be more.
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct ListedPlugin {
    name: String,
    #[serde(flatten)]
    serving: Version,
}

async fn list(context: Context, query: ListQuery) -> Result<Json<PluginList>, Refusal> {
    if query.after.as_deref().is_some_and(|name| !is_name(name)) {
        return Err(Refusal::invalid("`after` is not a plugin's name"));
    }
    let (tenant, after) = (context.tenant.name.clone(), query.after.unwrap_or_default());
    let stored = context
        .state
        .store
        .plugins(tenant, after, PAGE as u64)
        .await?;
    let next = stored.get(PAGE - 1).map(|(name, _)| name.clone());
    let plugins = stored.into_iter().map(|(name, serving)| ListedPlugin {
        name,
        serving: serving.into(),
    });
    let plugins = plugins.collect();
    Ok(Json(PluginList { plugins, next }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadQuery {
    /// Default: the one that serves.
    #[schemars(range(max = u64::MAX))]
    version: Option<NonZeroU64>,
}

#[derive(Serialize, JsonSchema)]
struct StoredPlugin {
    name: String,
    /// The version whose files these are.
    version: u64,
    lifetime: Lifetime,
    files: BTreeMap<String, String>,
    /// The version that serves.
    current: u64,
    /// Those that are kept, newest first.
    versions: Vec<Version>,
}

async fn read(context: Context, query: ReadQuery) -> Result<Json<StoredPlugin>, Refusal> {
    let (key, store) = (key(&context)?, &context.state.store);
    let current = store.current(key.clone()).await?;
    let current = current.ok_or_else(|| Refusal::not_found("plugin"))?.version;
    let version = query.version.map_or(current, NonZeroU64::get);
    let source = store.source(key.clone(), version).await?;
    let Source { files, lifetime } = source.ok_or_else(|| Refusal::not_found("version"))?;
    let versions = store.versions(key).await?.into_iter().map(Into::into);
    Ok(Json(StoredPlugin {
        name: context.item,
        version,
        lifetime,
        files,
        current,
        versions: versions.collect(),
    }))
}

#[derive(Serialize, JsonSchema)]
struct Deleted {
    deleted: String,
}

async fn delete(context: Context, _: Nothing) -> Result<Json<Deleted>, Refusal> {
    let (key, state) = (key(&context)?, &context.state);
    if !context
        .change(state.store.delete_plugin(key.clone()))
        .await?
    {
        return Err(Refusal::not_found("plugin"));
    }
    state.plugins.remove(&key);
    Ok(Json(Deleted { deleted: key.name }))
}
