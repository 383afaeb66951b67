//! Policy files, tenants, ceilings and the `policy` commands.

mod bad_files;
mod ceiling;
mod commands;
mod files;
mod learn;
mod property;
mod schema;
mod secrets;
mod shipped;
mod tenants;

use crate::support::Scratch;

/// Writes a policy file of the current version.
fn write_policy(scratch: &Scratch, name: &str, body: &str) {
    scratch.write(name, format!("version = 1\n{body}\n"));
}
