//! Running a script once, and calling a plugin.

use axum::Json;
use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{RUNS_LUA, operation, plugins};
use crate::service::calls::{Job, Purpose, Ran};
use crate::service::http::{Api, Context, Refusal, fits};
use crate::{Breach, Call, Error, Outcome, Run, Script, Variadic};

/// A policy that allows little printing still allows a result of this size.
const LEAST_RESULT_LIMIT: u64 = 1 << 20;

pub fn add(api: &mut Api) {
    let summary = "Run a script once under the tenant's policy";
    api.of_tenant(
        operation("run", Method::POST, "/run", summary).refusals(RUNS_LUA),
        run,
    );
    let summary = "Call a plugin's function, or its handler of an event";
    let path = "/plugins/{name}/call";
    api.of_tenant(
        operation("call_plugin", Method::POST, path, summary).refusals(RUNS_LUA),
        call,
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunRequest {
    /// Lua. What it returns is the result.
    #[schemars(example = &"return 6 * 7")]
    source: String,
    /// `arg[1]` onwards.
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    stdin: String,
}

/// Either `function` with its `args`, or `event` with its `payload`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = [
    { "required": ["function"], "properties": { "function": { "type": "string" }, "event": { "type": "null" }, "payload": { "type": "null" } } },
    { "required": ["event"], "properties": { "event": { "type": "string" }, "function": { "type": "null" }, "args": { "type": "null" } } },
]))]
struct CallRequest {
    /// A key of the table that the plugin returned, or else a dotted path from its globals.
    function: Option<String>,
    args: Option<Vec<Value>>,
    /// The name given to `ext.on`. With no handler the result is null.
    event: Option<String>,
    /// Default: an empty object.
    payload: Option<Value>,
}

#[derive(Serialize, JsonSchema)]
struct Success {
    /// The first value that was returned. It may be 1 MiB as JSON, or the output limit if that is more.
    result: Value,
    #[serde(flatten)]
    ran: Ran,
}

async fn conclude(mut job: Job, mut run: Run<Value>) -> Result<Json<Success>, Refusal> {
    if matches!(run.result, Err(Error::Exit(0))) {
        run.result = Ok(Value::Null);
    }
    let output = run.usage.limits.output();
    let most = output.unwrap_or(0).max(LEAST_RESULT_LIMIT);
    if run.result.as_ref().is_ok_and(|result| !fits(result, most)) {
        let summary = format!("the result is more than {most} bytes of JSON");
        let breach = Breach::new(summary, String::new()).of_limit("limits.output", false);
        (run.result, run.usage.outcome) = (Err(Error::OutputLimit(breach)), Outcome::Output);
    }
    let (result, ran) = job.conclude(Purpose::Call, run).await?;
    Ok(Json(Success { result, ran }))
}

async fn run(context: Context, request: RunRequest) -> Result<Json<Success>, Refusal> {
    let script = Script::from_source(request.source).with_args(request.args);
    let call = Call::eval_to(&script).with_stdin(request.stdin);
    Job::submit(
        &context.state,
        &context.tenant,
        None,
        |mut job| async move {
            let engine = job
                .builder(true)
                .build_async()
                .await
                .map_err(Refusal::internal)?;
            let call = job.harness()(call);
            let run = job.meter(0, engine.run_async(call)).await;
            drop(engine);
            conclude(job, run).await
        },
    )
    .await
}

async fn call(context: Context, request: CallRequest) -> Result<Json<Success>, Refusal> {
    let key = plugins::key(&context)?;
    let call = match (
        request.function,
        request.args,
        request.event,
        request.payload,
    ) {
        (Some(name), args, None, None) => Call::function(&name, Variadic(args.unwrap_or_default())),
        (None, None, Some(name), payload) => {
            Call::event(&name, &payload.unwrap_or_else(|| json!({})))
        }
        _ => {
            let rule = "give either `function` and its `args`, or `event` and its `payload`";
            return Err(Refusal::invalid(rule));
        }
    };
    let Context {
        state,
        tenant,
        item,
        ..
    } = &context;
    Job::submit(state, tenant, Some(item), |mut job| async move {
        let run = job.call_plugin(&key, call).await?;
        conclude(job, run).await
    })
    .await
}
