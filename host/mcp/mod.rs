//! The Model Context Protocol, from both ends.
//!
//! A [`Server`] lets a model run Lua. [`Servers`] are other programs' tools, which scripts call
//! through `airsstack.tools` where their policy grants it.
//!
//! ```no_run
//! use airsl_wasm::mcp::Servers;
//! use airsl_wasm::{Engine, GrantSet, Policy, Script};
//!
//! let servers = Servers::load("mcp.json")?;
//! let grants = GrantSet::none().allow_tool("github.list_*".parse()?);
//! let builder = Engine::builder().policy(Policy::standard().with_grants(grants));
//! let engine = servers.attach(builder).build()?;
//! let script = Script::from_source("return #airsstack.tools.github.list_issues{repo = 'x'}");
//! println!("{} issues", engine.eval_to::<i64>(&script).result?);
//! servers.close();
//! # Ok::<(), airsl_wasm::Error>(())
//! ```

mod client;
pub(crate) mod server;

pub use self::client::{GrantedTool, Servers};
pub use self::server::{Server, Settings};

/// What this program calls itself to the other end.
fn identity() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("airsl-wasm", crate::VERSION)
}
