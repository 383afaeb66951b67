//! How a job ends: its bill, its place in the history, and what its client is told.

use std::sync::Arc;
use std::time::SystemTime;

use axum::http::StatusCode;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use tempfile::TempPath;

use super::Job;
use super::history::{PastCall, excerpt};
use crate::plumbing::reactor::off_executor;
use crate::service::http::{Problem, Refusal};
use crate::service::store::LOAD;
use crate::{Error, Run, Usage};

#[derive(Clone, Copy)]
pub enum Purpose {
    Call,
    /// Trying a version before switching to it.
    Load,
}

/// What a piece of Lua printed and used.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Ran {
    /// Names it in the list of calls and in the audit.
    id: String,
    /// Bytes that are not UTF-8 are replaced.
    stdout: String,
    stderr: String,
    #[schemars(schema_with = "Ran::usage_schema")]
    usage: Usage,
}

impl Ran {
    pub fn usage_schema(_: &mut SchemaGenerator) -> Schema {
        let count = json_schema!({ "type": "integer", "minimum": 0 });
        json_schema!({
            "type": "object",
            "description": "As `run --report` writes it. `fuel` is what was billed.",
            "required": ["outcome", "fuel", "instructions", "peak_memory_bytes", "wall_ms", "limits"],
            "properties": {
                "outcome": { "type": "string" },
                "fuel": count, "instructions": count, "peak_memory_bytes": count,
                "output_bytes": count, "disk_bytes": count, "host_calls": count,
                "wall_ms": { "type": "number" },
                "limits": { "type": "object", "additionalProperties": { "type": ["integer", "null"] } },
            },
        })
    }
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
}

impl Job {
    /// Bills the job, and gives the run's value or the answer that reports its failure.
    pub async fn conclude<T>(
        &mut self,
        purpose: Purpose,
        run: Run<T>,
    ) -> Result<(T, Ran), Refusal> {
        let Run {
            result,
            mut usage,
            stdout,
            stderr,
            ..
        } = run;
        usage.fuel = self.owed;
        let entry = match purpose {
            Purpose::Call => usage.outcome.to_string(),
            Purpose::Load => LOAD.into(),
        };
        self.bill_up_to(self.owed, &entry, 1);
        self.state
            .metrics
            .count_call(&self.tenant.name, entry, &usage);
        let label = &self.label;
        tracing::debug!(
            tenant = label.tenant, plugin = label.plugin, call = %label.id,
            outcome = %usage.outcome, fuel = usage.fuel, "a call ended"
        );
        let ran = Ran {
            id: label.id.to_string(),
            stdout: text(stdout),
            stderr: text(stderr),
            usage,
        };
        let result = result.map_err(|error| self.explain(&error));
        let problem = result.as_ref().err().map(Refusal::problem);
        let recording = match problem {
            Some(_) => self.save_recording().await,
            None => None,
        };
        self.tenant.history.add(PastCall {
            label: Arc::clone(&self.label),
            ended: SystemTime::now(),
            usage: ran.usage.clone(),
            stdout: excerpt(&ran.stdout),
            stderr: excerpt(&ran.stderr),
            error: problem.map(|problem| (problem.kind, excerpt(&problem.message))),
            recording,
        });
        match result {
            Ok(value) => Ok((value, ran)),
            Err(refusal) => Err(refusal.after(ran)),
        }
    }

    fn explain(&mut self, error: &Error) -> Refusal {
        if let Some(interruption) = self.interruption.take() {
            return interruption;
        }
        let status = match error {
            Error::AccountEmpty(_) => StatusCode::PAYMENT_REQUIRED,
            // With the client gone there is nobody to tell, so this is the service's own doing.
            Error::Cancelled(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Sandbox(_) | Error::Busy(_) => return Refusal::internal(error),
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Refusal::of(status, Problem::from(error))
    }

    async fn save_recording(&self) -> Option<Arc<TempPath>> {
        let recording = self.recorder.as_ref()?.recording().ok()?;
        let directory = self.state.settings.recording_directory.clone()?;
        let prefix = format!("{}-{}", self.label.tenant, self.label.id);
        let save = move || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            let mut name = tempfile::Builder::new();
            let file = name
                .prefix(&prefix)
                .rand_bytes(0)
                .suffix(".rec")
                .tempfile_in(directory)?;
            let path = file.into_temp_path();
            recording.save(&path)?;
            Ok(Arc::new(path))
        };
        let saved = off_executor(save).await.ok()?;
        saved
            .inspect_err(|cause| tracing::error!(%cause, "a recording was not saved"))
            .ok()
    }
}
