//! The only way in which a built-in tool reaches files, programs or the network.

use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use crate::agents::error::mistake;
use crate::agents::{RunContext, lock};
use crate::{Arguments, Call, Engine, HostResult, Script};

const NAME: &str = "tool";

/// A sandbox under the host's policy. All that is done through it shares one call's budget.
pub(in crate::agents) struct Gated<'a> {
    engine: Engine,
    run: &'a RunContext,
    /// What the run's ledger has been told of so far.
    fuel: u64,
    disk_bytes: u64,
}

impl<'a> Gated<'a> {
    pub async fn open(run: &'a RunContext) -> HostResult<Self> {
        // The disk limit covers the whole run, or many small calls would get round it.
        let policy = run.host.0.policy.clone();
        let (limits, written) = (policy.limits(), lock(&run.ledger).disk_bytes);
        let limits = limits.with_disk(limits.disk().map(|bytes| bytes.saturating_sub(written)));
        let engine = run.host.engine(policy.with_limits(limits));
        let mut gated = Self {
            engine: engine.build_async().await?,
            run,
            fuel: 0,
            disk_bytes: 0,
        };
        let script = Script::from_source(include_str!("../lua/gated.lua")).with_name(NAME);
        gated.make(Call::load(&script)).await?;
        Ok(gated)
    }

    /// Calls a function of `gated.lua`, or one of `airsstack` by its dotted path.
    pub async fn call<T: DeserializeOwned>(
        &mut self,
        function: &str,
        args: impl Arguments,
    ) -> HostResult<T> {
        self.make(Call::function(function, args).with_same_budget())
            .await
    }

    async fn make<T: DeserializeOwned>(&mut self, call: Call<T>) -> HostResult<T> {
        let call = call.with_cancel(&self.run.cancel);
        let ran = self.engine.run_async(call).await;
        let mut ledger = lock(&self.run.ledger);
        ledger.tool_fuel += ran.usage.fuel.saturating_sub(self.fuel);
        ledger.disk_bytes += ran.usage.disk_bytes.saturating_sub(self.disk_bytes);
        (self.fuel, self.disk_bytes) = (ran.usage.fuel, ran.usage.disk_bytes);
        ran.result.map_err(|error| {
            let error = error.without_script(NAME);
            let message = mistake(&error).map_or_else(|| error.to_string(), str::to_owned);
            message.lines().next().unwrap_or_default().into()
        })
    }

    /// The absolute form of a path that may be relative to the workspace.
    pub fn path(&self, path: &str) -> String {
        self.run.workspace().join(path).to_string_lossy().into()
    }

    pub async fn read(&mut self, path: &str) -> HostResult<String> {
        self.call("airsstack.fs.read", (self.path(path),)).await
    }

    /// A file's text with no byte-order mark, or `None` if it cannot be read.
    pub async fn try_read(&mut self, path: &str) -> HostResult<Option<String>> {
        let bytes: Option<ByteBuf> = self.call("try_read", (self.path(path),)).await?;
        Ok(bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    }

    pub async fn write(&mut self, path: &str, text: &str) -> HostResult<()> {
        self.call("write", (self.path(path), text)).await
    }

    /// Replaces a file whole or not at all, so that a breached limit loses nothing.
    pub async fn replace(&mut self, path: &str, text: &str) -> HostResult<()> {
        self.call("airsstack.fs.atomic_write", (self.path(path), text))
            .await
    }

    /// The names in a folder. Those of folders end in a slash.
    pub async fn list(&mut self, folder: &str) -> HostResult<Vec<String>> {
        self.call("list", (self.path(folder),)).await
    }

    /// The Markdown files below a folder, less hidden ones. Each path starts with `folder`.
    pub async fn markdown_below(&mut self, folder: &str) -> HostResult<Vec<String>> {
        let found: Vec<String> = self.call("markdown_below", (self.path(folder),)).await?;
        let visible = found
            .iter()
            .filter(|path| !path.split('/').any(|part| part.starts_with('.')));
        Ok(visible.map(|path| format!("{folder}/{path}")).collect())
    }
}
