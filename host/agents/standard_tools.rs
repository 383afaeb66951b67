//! The built-in tools that ship with the product.

use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{DRIVER, mistake};
use super::message::{list, typed};
use super::turn::render_todos;
use super::{RunContext, TodoItem, Tool, ToolSpec, async_trait, lock};
use crate::{Call, HostResult, Script};

/// More than this would not fit a model's context.
const MAX_RESULT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(super) enum FileTool {
    Read,
    Write,
    List,
}

#[derive(Deserialize)]
struct FileArguments {
    path: Option<String>,
    content: Option<String>,
}

#[async_trait]
impl Tool for FileTool {
    fn spec(&self) -> ToolSpec {
        let (name, description, required): (_, _, &[&str]) = match self {
            Self::Read => ("file_read", "Read a text file.", &["path"]),
            Self::Write => (
                "file_write",
                "Create or replace a text file.",
                &["path", "content"],
            ),
            Self::List => (
                "file_list",
                "List a folder. The names of folders end in a slash.",
                &[],
            ),
        };
        let mut properties =
            json!({ "path": { "type": "string", "description": "Relative to the workspace." } });
        if let Self::Write = self {
            properties["content"] = json!({ "type": "string" });
        }
        ToolSpec::new(
            name,
            description,
            json!({ "type": "object", "properties": properties, "required": required }),
        )
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let FileArguments { path, content } = typed(args)?;
        let path = run.workspace().join(path.unwrap_or_default());
        let script = Script::from_source(include_str!("lua/file_tools.lua"))
            .with_name(self.spec().name)
            .with_args([
                self.spec().name,
                path.to_string_lossy().into(),
                content.unwrap_or_default(),
            ]);
        // The disk limit covers the whole run, or many small calls would get round it.
        let policy = run.host.0.policy.clone();
        let (limits, written) = (policy.limits(), lock(&run.ledger).disk_bytes);
        let limits = limits.with_disk(limits.disk().map(|bytes| bytes.saturating_sub(written)));
        let engine = run
            .host
            .engine(policy.with_limits(limits))
            .build_async()
            .await?;
        let ran = engine
            .run_async(Call::<String>::eval_to(&script).with_cancel(&run.cancel))
            .await;
        let mut ledger = lock(&run.ledger);
        ledger.disk_bytes += ran.usage.disk_bytes;
        ledger.tool_fuel += ran.usage.fuel;
        match ran.result {
            Ok(text) if text.len() > MAX_RESULT_BYTES => Err(format!(
                "the result is {} bytes, over the limit of {MAX_RESULT_BYTES}",
                text.len()
            )
            .into()),
            Ok(text) => Ok(text),
            Err(error) => {
                let error = error.without_script(DRIVER);
                let message = mistake(&error).map_or_else(|| error.to_string(), str::to_owned);
                Err(message.lines().next().unwrap_or_default().into())
            }
        }
    }
}

pub(super) struct Todo;

#[derive(Deserialize)]
struct TodoArguments {
    #[serde(deserialize_with = "list")]
    items: Vec<TodoItem>,
}

#[async_trait]
impl Tool for Todo {
    fn spec(&self) -> ToolSpec {
        let item = json!({
            "type": "object",
            "properties": {
                "text": { "type": "string" },
                "status": { "type": "string", "enum": ["pending", "in_progress", "done", "skipped"] },
            },
            "required": ["text"],
        });
        let properties = json!({ "items": { "type": "array", "items": item } });
        ToolSpec::new(
            "todo",
            "Replace your to-do list. Send the whole list each time.",
            json!({ "type": "object", "properties": properties, "required": ["items"] }),
        )
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        let TodoArguments { items } = typed(args)?;
        let text = if items.is_empty() {
            "The list is empty.".into()
        } else {
            render_todos(&items)
        };
        run.set_todos(items);
        Ok(text)
    }
}
