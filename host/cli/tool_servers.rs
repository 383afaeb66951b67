//! `--servers`: the MCP servers whose tools a policy can grant.

use std::path::Path;

use airsl_wasm::EngineBuilder;

use crate::terminal::Failure;

/// A process has one command line, and `main` has to end the servers whichever command used them.
#[cfg(feature = "mcp")]
static SERVERS: std::sync::OnceLock<airsl_wasm::mcp::Servers> = std::sync::OnceLock::new();

/// Proof that the file, if one was named, has been read.
#[derive(Clone, Copy)]
pub struct ToolServers(());

#[cfg(feature = "mcp")]
impl ToolServers {
    pub fn load(file: Option<&Path>) -> Result<Self, Failure> {
        if let Some(file) = file.filter(|_| SERVERS.get().is_none()) {
            let servers = airsl_wasm::mcp::Servers::load(file).map_err(Failure::usage)?;
            SERVERS.get_or_init(|| servers);
        }
        Ok(Self(()))
    }

    pub fn get(self) -> Option<airsl_wasm::mcp::Servers> {
        SERVERS.get().cloned()
    }

    pub fn attach(self, builder: EngineBuilder) -> EngineBuilder {
        match SERVERS.get() {
            Some(servers) => servers.attach(builder),
            None => builder,
        }
    }

    pub fn close() {
        if let Some(servers) = SERVERS.get() {
            servers.close();
        }
    }
}

#[cfg(not(feature = "mcp"))]
impl ToolServers {
    pub fn load(file: Option<&Path>) -> Result<Self, Failure> {
        match file {
            Some(_) => Err(Failure::usage(
                "--servers needs a build with the `mcp` feature",
            )),
            None => Ok(Self(())),
        }
    }

    pub fn attach(self, builder: EngineBuilder) -> EngineBuilder {
        builder
    }

    pub fn close() {}
}
