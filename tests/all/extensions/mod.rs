//! Manifests, negotiation, the extension host and the `ext` commands.

mod commands;
mod host;
mod manifests;
mod serve;

use std::path::PathBuf;

use crate::support::Scratch;

const COUNTER: &str = "local n = 0
    airsstack.ext.on('tick', function(p)
      n = n + 1
      while p.spin do end
      return n
    end)";

/// Writes the extension `name` into the directory of that name.
fn write_extension(scratch: &Scratch, name: &str, manifest: &str, entry: &str) -> PathBuf {
    let identity =
        format!("[extension]\nname = '{name}'\nversion = '1'\nentry = 'main.lua'\napi = 1\n");
    scratch.write(&format!("{name}/extension.toml"), identity + manifest);
    scratch.write(&format!("{name}/main.lua"), entry);
    scratch.path(name)
}
