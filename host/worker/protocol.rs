//! The messages, as they are on the wire.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};

use crate::{Script, Usage, Value};

/// The client's name for an engine, a plugin or an account.
pub(super) type Handle = u64;

/// A frame with this id belongs to no request, and is answered only if it fails.
pub(super) const NO_REQUEST: u64 = 0;

/// What the client sends.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Incoming {
    Open(Box<Open>),
    Eval(RunScript),
    Execute(RunScript),
    Load(RunScript),
    Call(RunNamed),
    Dispatch(RunNamed),
    Save { handle: Handle, path: PathBuf },
    Refill { handle: Handle, fuel: u64 },
    Close { handle: Handle },
    // The rest are about the request whose id they have.
    Cancel,
    Charge { fuel: u64 },
    Return,
    Raise { message: String },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Open {
    pub handle: Handle,
    pub parent: Option<u64>,
    pub plugin: Option<PluginCode>,
    /// What relative paths start from.
    #[serde(default)]
    pub cwd: PathBuf,
    /// A preset, a file, or a map shaped like a file.
    pub policy: Option<Value>,
    pub tenant: Option<String>,
    pub policy_dir: Option<PathBuf>,
    pub ceiling: Option<PathBuf>,
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    #[serde(default)]
    pub functions: Vec<String>,
    #[serde(default)]
    pub events: Vec<String>,
    #[serde(default)]
    pub libraries: Vec<PathBuf>,
    pub account: Option<Handle>,
    #[serde(default)]
    pub keep_nulls: bool,
    #[serde(default)]
    pub output: bool,
    #[serde(default)]
    pub audit: bool,
    #[serde(default)]
    pub record: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PluginCode {
    pub source: Option<ByteBuf>,
    pub name: Option<String>,
    pub extension: Option<PathBuf>,
    #[serde(default)]
    pub lifetime: PluginLifetime,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub(super) enum PluginLifetime {
    #[default]
    Stateful,
    Isolated,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunScript {
    pub handle: Handle,
    pub parent: Option<u64>,
    pub source: ByteBuf,
    pub name: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub stdin: ByteBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunNamed {
    pub handle: Handle,
    pub parent: Option<u64>,
    pub name: String,
}

pub(super) fn script(source: &[u8], name: Option<&str>) -> Script {
    name.into_iter()
        .fold(Script::from_source(source), Script::with_name)
}

/// What the worker sends.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Outgoing<'a> {
    Hello {
        protocol: u32,
        version: &'static str,
    },
    Host {
        name: &'a str,
    },
    Output {
        stream: &'static str,
        bytes: &'a Bytes,
    },
    Audit {
        /// Since the Unix epoch.
        time_ms: u64,
        operation: &'a str,
        target: &'a str,
        allowed: bool,
    },
    Done(&'a Done),
}

/// The last frame of a request.
#[derive(Default, Serialize)]
pub(super) struct Done {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Fault>,
    /// Why the results after the first were left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Vec::is_empty", with = "serde_bytes")]
    pub stdout: Vec<u8>,
    #[serde(skip_serializing_if = "Vec::is_empty", with = "serde_bytes")]
    pub stderr: Vec<u8>,
}

#[derive(Default, Serialize)]
pub(super) struct Fault {
    pub kind: &'static str,
    pub message: String,
    pub traceback: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// What the script exited with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
}
