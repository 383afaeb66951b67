//! What a run reports while it goes.

use super::{Finished, Message, ToolCall, ToolResult};

/// Something that happened. Its text comes from a script or a model, and is not yet
/// [`printable`](crate::printable).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Event<'a> {
    /// The name that the agent runs under, or `crontab` for the schedule itself.
    pub agent: &'a str,
    /// What happened.
    pub kind: EventKind<'a>,
}

/// The kinds of [`Event`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum EventKind<'a> {
    /// A run began, or was resumed, in the conversation with this id.
    Started(&'a str),
    /// The model replied.
    Reply(&'a Message),
    /// A tool that the model asked for is about to run.
    ToolCall(&'a ToolCall),
    /// It has run.
    ToolResult(&'a ToolResult),
    /// A hook added this system message.
    Nudge(&'a str),
    /// What the model is sent was shortened.
    #[non_exhaustive]
    Compacted {
        /// The size of the messages before.
        from_bytes: usize,
        /// Their size now.
        to_bytes: usize,
    },
    /// Lua code printed this.
    Printed(&'a str),
    /// A system message was stored, to be shown to the user without starting a model turn.
    #[non_exhaustive]
    NotifyOnly {
        /// The conversation that it was sent to.
        session_id: &'a str,
        /// The message.
        content: &'a str,
    },
    /// The schedule was replaced by one with this many entries.
    ScheduleReloaded(usize),
    /// Something failed, and the work goes on without it.
    Warning(&'a str),
    /// The run ended well. Its children, if any, come next.
    Finished(&'a Finished),
}
