//! `todo`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{spec, typed_as};
use crate::HostResult;
use crate::agents::message::{list, typed};
use crate::agents::turn::render_todos;
use crate::agents::{RunContext, TodoItem, TodoStatus, Tool, ToolSpec, async_trait, lock};

pub struct Todo;

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    #[default]
    Plan,
    Add,
    Update,
    BatchUpdate,
    Clear,
}

#[derive(Deserialize)]
struct Chosen {
    action: Option<Action>,
}

#[derive(Deserialize)]
struct Plan {
    #[serde(deserialize_with = "list")]
    items: Vec<TodoItem>,
}

#[derive(Deserialize)]
struct Batch {
    #[serde(deserialize_with = "list")]
    updates: Vec<Update>,
}

#[derive(Deserialize)]
struct Update {
    index: usize,
    status: TodoStatus,
    note: Option<String>,
}

impl Update {
    fn apply(self, items: &mut [TodoItem]) -> Result<(), String> {
        let (index, length) = (self.index, items.len());
        let item = index.checked_sub(1).and_then(|at| items.get_mut(at));
        let item = item.ok_or(format!("there is no item {index}; the list has {length}"))?;
        item.status = self.status;
        item.note = self.note.or(item.note.take());
        Ok(())
    }
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": properties, "required": required })
}

#[async_trait]
impl Tool for Todo {
    fn spec(&self) -> ToolSpec {
        let text = json!({ "type": "string" });
        let index = typed_as("integer", "The item's number, from 1.");
        let status =
            json!({ "type": "string", "enum": ["pending", "in_progress", "done", "skipped"] });
        let item = object(json!({ "title": text, "description": text }), &["title"]);
        let update = object(
            json!({ "index": index, "status": status, "note": text }),
            &["index", "status"],
        );
        spec(
            "todo",
            "Keep your to-do list. `plan`, the default, replaces it with `items`. `add` takes `title` \
             and `description`. `update` takes `index`, `status` and `note`, and `batch_update` \
             takes several as `updates`. `clear` removes the list.",
            json!({
                "action": { "type": "string", "enum": ["plan", "add", "update", "batch_update", "clear"] },
                "items": { "type": "array", "items": item },
                "title": text,
                "description": text,
                "index": index,
                "status": status,
                "note": text,
                "updates": { "type": "array", "items": update },
            }),
            &[],
        )
    }

    async fn call(&self, run: &RunContext, args: Value) -> HostResult<String> {
        // A copy, so that a batch with one bad update changes nothing.
        let mut items = lock(&run.ledger).todos.clone().unwrap_or_default();
        match typed::<Chosen>(args.clone())?.action.unwrap_or_default() {
            Action::Plan => items = typed::<Plan>(args)?.items,
            Action::Add => items.push(typed(args)?),
            Action::Update => typed::<Update>(args)?.apply(&mut items)?,
            Action::BatchUpdate => {
                for update in typed::<Batch>(args)?.updates {
                    update.apply(&mut items)?;
                }
            }
            Action::Clear => {
                lock(&run.ledger).todos = None;
                return Ok("There is no list now.".into());
            }
        }
        let text = match items.is_empty() {
            true => "The list is empty.".into(),
            false => render_todos(&items),
        };
        if text.len() > super::MAX_RESULT_BYTES {
            return Err("the list would be larger than 1 MiB".into());
        }
        run.set_todos(items);
        Ok(text)
    }
}
