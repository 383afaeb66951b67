//! The host's side of `ctx`. Each function takes its run from the call, never from Lua.

use std::collections::BTreeMap;
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use super::message::{empty_object, fit_for_lua};
use super::{EventKind, Message, Role, RunContext, lock};
use crate::{HostContext, HostModule, HostResult};

const MAX_DEPTH: u32 = 1;
const MAX_SPAWNS: usize = 32;
const MAX_SPAWN_BYTES: usize = 1 << 20;
const MAX_NOTIFICATIONS: usize = 256;
const MAX_NOTIFICATION_BYTES: usize = 256 << 10;
/// A method may wait on a disk, so it is priced at about a third of a millisecond of computing.
const METHOD_FUEL: u64 = 1_000_000;

/// A failure crosses as data, so that the driver can raise it as a plain string.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Reply<T> {
    Value(T),
    Error(String),
}

struct Methods(HostModule);

impl Methods {
    fn add<A, R, F>(
        self,
        name: &str,
        body: impl Fn(RunContext, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        R: Serialize,
        F: Future<Output = HostResult<R>> + Send + 'static,
    {
        Self(
            self.0
                .async_function(name, move |call: HostContext, args: A| {
                    let started = call
                        .data::<RunContext>()
                        .map(|run| (run.clone(), body(run.clone(), args)));
                    async move {
                        call.charge(METHOD_FUEL)?;
                        let (run, work) = started.ok_or("there is no `ctx` while a file loads")?;
                        lock(&run.ledger).tool_fuel = 0;
                        let result = work.await;
                        call.charge(lock(&run.ledger).tool_fuel)?;
                        Ok(result
                            .map_or_else(|cause| Reply::Error(cause.to_string()), Reply::Value))
                    }
                }),
        )
    }
}

pub(super) fn module() -> HostModule {
    Methods(HostModule::new("ghost"))
        .add("get", |run, key: String| async move {
            Ok(run.saved().get(key).await?.map(ByteBuf::from))
        })
        .add("set", |run, (key, value): (String, ByteBuf)| async move {
            run.saved().set(key, value.into_vec()).await
        })
        .add("delete", |run, key: String| async move {
            run.saved().delete(key).await
        })
        .add("spawn_agent", spawn_agent)
        .add("call_tool", call_tool)
        .add("list_messages", list_messages)
        .add("count_messages_since", count_messages_since)
        .add("list_interface_sessions", |run, _: Value| async move {
            run.host.conversations()?.interface_sessions().await
        })
        .add("send_to_session", send_to_session)
        .add("notify_active_sessions", notify_active_sessions)
        .add("added_method", added_method)
        .0
}

async fn spawn_agent(
    run: RunContext,
    (name, args): (String, Option<BTreeMap<String, String>>),
) -> HostResult<()> {
    let args = args.unwrap_or_default();
    if name.len()
        + args
            .iter()
            .map(|(key, value)| key.len() + value.len())
            .sum::<usize>()
        > MAX_SPAWN_BYTES
    {
        return Err(format!("the arguments are larger than {MAX_SPAWN_BYTES} bytes").into());
    }
    if run.session.depth >= MAX_DEPTH {
        run.warn(format!(
            "`{name}` is not started: a spawned agent cannot spawn another"
        ));
        return Ok(());
    }
    let mut ledger = lock(&run.ledger);
    if ledger.spawns.len() >= MAX_SPAWNS {
        return Err(format!("a run may spawn at most {MAX_SPAWNS} agents").into());
    }
    ledger.spawns.push((name, args));
    Ok(())
}

/// `None` tells the driver to call its handler, whose arguments have been checked.
async fn call_tool(
    run: RunContext,
    (name, args, has_handler): (String, Option<Value>, bool),
) -> HostResult<Option<String>> {
    let args = args.unwrap_or_else(empty_object);
    if !has_handler || run.host.outranks_custom_tool(&name) {
        return Ok(Some(run.call_built_in(&name, args).await?));
    }
    let ledger = lock(&run.ledger);
    let spec = ledger.custom_tools.iter().find(|spec| spec.name == name);
    spec.map_or(Ok(()), |spec| spec.check(&args))?;
    Ok(None)
}

async fn list_messages(run: RunContext, id: String) -> HostResult<Vec<Value>> {
    let messages = run.host.conversations()?.messages(&id).await?.into_iter().map(|stored| {
        let created_at = DateTime::<Utc>::from(stored.created_at).to_rfc3339_opts(SecondsFormat::Micros, true);
        json!({ "role": stored.message.role, "content": stored.message.content, "created_at": created_at })
    });
    Ok(messages.collect())
}

pub(super) fn parse_time(text: &str) -> HostResult<SystemTime> {
    let time = DateTime::parse_from_rfc3339(text).map_err(|cause| {
        format!("the time must be RFC 3339, such as 2030-01-31T09:00:00Z: {cause}")
    })?;
    Ok(time.into())
}

async fn count_messages_since(run: RunContext, (id, time): (String, String)) -> HostResult<u64> {
    let time = parse_time(&time)?;
    run.host.conversations()?.count_since(&id, time).await
}

fn admit_notification(run: &RunContext, content: &str) -> HostResult<()> {
    let mut ledger = lock(&run.ledger);
    if content.len() > MAX_NOTIFICATION_BYTES || ledger.notifications >= MAX_NOTIFICATIONS {
        return Err(format!(
            "a run may send {MAX_NOTIFICATIONS} messages of up to {MAX_NOTIFICATION_BYTES} bytes"
        )
        .into());
    }
    ledger.notifications += 1;
    Ok(())
}

async fn deliver(run: &RunContext, session_id: &str, content: &str) -> HostResult<()> {
    let message = [Message::new(Role::System, content)];
    run.host
        .conversations()?
        .append(session_id, &message, run.host.now())
        .await?;
    run.emit(EventKind::NotifyOnly {
        session_id,
        content,
    });
    Ok(())
}

async fn post(run: &RunContext, recipients: &[String], content: &str) {
    if let Some(webhook) = &run.host.0.webhook
        && let Err(cause) = webhook.post(run, recipients, content).await
    {
        run.warn(format!("the webhook did not take a notification: {cause}"));
    }
}

async fn send_to_session(run: RunContext, (id, content): (String, String)) -> HostResult<()> {
    admit_notification(&run, &content)?;
    deliver(&run, &id, &content).await?;
    post(&run, &[id], &content).await;
    Ok(())
}

async fn notify_active_sessions(run: RunContext, content: String) -> HostResult<()> {
    admit_notification(&run, &content)?;
    let mut recipients = Vec::new();
    for id in run.host.active_sessions().await? {
        match deliver(&run, &id, &content).await {
            Ok(()) => recipients.push(id),
            Err(cause) => run.warn(format!("cannot notify `{id}`: {cause}")),
        }
    }
    post(&run, &recipients, &content).await;
    Ok(())
}

async fn added_method(run: RunContext, (name, args): (String, Vec<Value>)) -> HostResult<Value> {
    let method = run
        .host
        .0
        .methods
        .get(&name)
        .ok_or("this host does not provide that method")?;
    method.call(&run, args).await.map(fit_for_lua)
}
