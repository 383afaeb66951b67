//! What `pre_turn` and `on_end_turn` are given, and what they answer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The `state` argument of `pre_turn` and `on_end_turn`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TurnState {
    /// Tool rounds done, and refusals to finish.
    pub iteration: u64,
    /// How many the run may have. Lua also sees the difference, as `remaining`.
    pub max_iterations: u64,
    /// Whole seconds since the run began.
    pub elapsed_seconds: u64,
    /// Calls by the model in this run, for each tool that has any.
    pub tool_counts: BTreeMap<String, u64>,
    /// The size of the latest request.
    pub last_input_tokens: u64,
    /// The model's capacity.
    pub context_window: u64,
    /// `None` without a to-do list.
    pub todo_summary: Option<TodoSummary>,
    /// The list as text, unless there is none or it is empty.
    pub todo_text: Option<String>,
    /// How many `pre_turn` results have set `temporal_fired`.
    pub temporal_fire_count: u64,
    /// Whether any has set `context_pressure_fired`.
    pub context_pressure_fired: bool,
}

impl TurnState {
    /// Sets both to-do fields from a list.
    pub fn set_todos(&mut self, items: &[TodoItem]) {
        let is_open =
            |item: &&TodoItem| matches!(item.status, TodoStatus::Pending | TodoStatus::InProgress);
        let (total, incomplete) = (items.len(), items.iter().filter(is_open).count());
        self.todo_summary = Some(TodoSummary {
            total,
            completed: total - incomplete,
            incomplete,
        });
        self.todo_text = (total > 0).then(|| render_todos(items));
    }
}

/// The counts of a to-do list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TodoSummary {
    /// All items.
    pub total: usize,
    /// Done or skipped.
    pub completed: usize,
    /// The rest.
    pub incomplete: usize,
}

/// One line of a run's to-do list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TodoItem {
    #[serde(alias = "text")]
    title: String,
    description: Option<String>,
    #[serde(default)]
    pub(super) status: TodoStatus,
    pub(super) note: Option<String>,
}

impl TodoItem {
    /// An item with this text and status.
    pub fn new(text: impl Into<String>, status: TodoStatus) -> Self {
        Self {
            title: text.into(),
            description: None,
            status,
            note: None,
        }
    }
}

/// How far a [`TodoItem`] has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TodoStatus {
    /// Not begun.
    #[default]
    Pending,
    /// Begun.
    InProgress,
    /// Finished.
    Done,
    /// Given up, which counts as completed.
    Skipped,
}

pub(super) fn render_todos(items: &[TodoItem]) -> String {
    let line = |(item, number): (&TodoItem, usize)| {
        let status = match item.status {
            TodoStatus::Pending => "pending",
            TodoStatus::InProgress => "in_progress",
            TodoStatus::Done => "done",
            TodoStatus::Skipped => "skipped",
        };
        let mut line = format!("{number}. [{status}] {}", item.title);
        if let Some(description) = item.description.as_ref().filter(|text| !text.is_empty()) {
            line += &format!(": {description}");
        }
        if let Some(note) = item.note.as_ref().filter(|text| !text.is_empty()) {
            line += &format!(" ({note})");
        }
        line
    };
    items
        .iter()
        .zip(1..)
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

/// A system message that a hook adds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Nudge {
    /// Exactly what joins the history.
    pub text: String,
    /// Counted in [`TurnState::temporal_fire_count`].
    pub temporal_fired: bool,
    /// Kept in [`TurnState::context_pressure_fired`].
    pub context_pressure_fired: bool,
}
