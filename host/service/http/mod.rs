//! HTTP itself: connections, bodies, refusals, and the table that makes both routes and their document.

mod api;
mod body;
mod listener;
mod openapi;
mod refusal;
mod size;

pub use self::api::{Access, Api, Context, Nothing, Operation, Reply};
pub use self::listener::Listener;
pub use self::refusal::{Problem, Refusal};
pub use self::size::fits;
