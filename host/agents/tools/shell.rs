//! `shell`.

use serde::Deserialize;
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

use super::{Gated, MAX_RESULT_BYTES, cut, spec, typed_as};
use crate::HostResult;
use crate::agents::message::typed;
use crate::agents::{RunContext, Tool, ToolSpec, async_trait};

const DEFAULT_TIMEOUT_MS: f64 = 30_000.0;
const MAX_TIMEOUT_MS: f64 = 3_600_000.0;

pub struct Shell;

#[derive(Deserialize)]
struct Arguments {
    command: String,
    timeout_ms: Option<f64>,
    directory: Option<String>,
    background: Option<bool>,
}

#[derive(Deserialize)]
struct Output {
    status: i64,
    stdout: ByteBuf,
    stderr: ByteBuf,
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> ToolSpec {
        spec(
            "shell",
            "Run a command with sh, and give its exit code and output.",
            json!({
                "command": { "type": "string" },
                "timeout_ms": typed_as("integer", "When to kill it, which loses its output. Default: 30000."),
                "directory": typed_as("string", "Where to run it. Default: the workspace."),
                "background": typed_as("boolean", "Allows it an hour. The call still waits for its end."),
            }),
            &["command"],
        )
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let args: Arguments = typed(args)?;
        let timeout_ms = match args.background {
            Some(true) => MAX_TIMEOUT_MS,
            _ => args.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS),
        };
        if !(1.0..=MAX_TIMEOUT_MS).contains(&timeout_ms) {
            return Err(format!("`timeout_ms` must be from 1 to {MAX_TIMEOUT_MS}").into());
        }
        let mut gated = Gated::open(run).await?;
        let directory = gated.path(&args.directory.unwrap_or_default());
        let options = json!({ "cwd": directory, "timeout": timeout_ms / 1000.0 });
        let argv = vec!["sh", "-c", &args.command];
        let output: Output = gated.call("airsstack.proc.run", (argv, options)).await?;
        // Agents written for Ghost parse this layout.
        let mut text = format!("Exit code: {}\n", output.status);
        for (name, bytes) in [("stdout", output.stdout), ("stderr", output.stderr)] {
            if !bytes.is_empty() {
                let shown = cut(&String::from_utf8_lossy(&bytes), MAX_RESULT_BYTES);
                text += &format!("\n--- {name} ---\n{shown}");
            }
        }
        Ok(text)
    }
}
