//! The keys of policy files and manifests. The comments here are the JSON Schema's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::amount::{self, Amount};
use super::{Access, ChildEnvironment, LanguageSurface, LuaFeature};

/// What a Lua script may see, reach and use.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "airsl-wasm policy")]
pub(super) struct PolicyFile {
    /// The version of this format.
    #[schemars(required, range(min = 1, max = 1))]
    pub version: Option<u32>,
    /// A preset (trusted, standard, confined, pure, sealed) or another policy file. Default: confined.
    pub extends: Option<String>,
    /// Which of Lua's own libraries the script sees.
    pub language: Option<Language>,
    #[serde(default)]
    pub lua: Features,
    /// Withholds every kind of access, and fixes the random numbers. Only `true` is valid.
    #[schemars(extend("const" = true))]
    pub sealed: Option<bool>,
    /// What a sealed policy gives back.
    #[serde(default)]
    pub access: Vec<AccessName>,
    #[serde(default)]
    pub capabilities: Capabilities,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub service: Service,
}

/// The tenant's share of `airsl-wasm serve`. Each limit may be "none".
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct Service {
    /// Calls that run at once on one replica. Default: 16.
    #[schemars(schema_with = "amount::positive_count")]
    pub concurrency: Option<Amount>,
    /// Calls that wait for their turn. Default: 64.
    #[schemars(schema_with = "amount::count")]
    pub queue: Option<Amount>,
    /// Stored plugins. Default: 1000.
    #[schemars(schema_with = "amount::count")]
    pub plugins: Option<Amount>,
    /// The files of one version. Default: "1MiB".
    #[schemars(schema_with = "amount::positive_size")]
    pub plugin_size: Option<Amount>,
    /// Versions that are kept of each plugin. Default: 10.
    #[schemars(schema_with = "amount::positive_count")]
    pub versions: Option<Amount>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Language {
    Minimal,
    Restricted,
    Full,
}

impl From<Language> for LanguageSurface {
    fn from(language: Language) -> Self {
        match language {
            Language::Minimal => Self::Minimal,
            Language::Restricted => Self::Restricted,
            Language::Full => Self::Full,
        }
    }
}

/// The parts of standard Lua. The `standard` preset has them all, and the others none.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Features {
    /// The debug library, and precompiled chunks.
    debug: Option<bool>,
    /// Lua's own search of package.path, over the module roots. It needs the full language.
    search_path: Option<bool>,
    /// The habits of the lua program, such as nil from os.getenv for what is not granted.
    standalone: Option<bool>,
    /// The module lfs.
    lfs: Option<bool>,
    /// The modules cjson and cjson.safe.
    cjson: Option<bool>,
}

impl Features {
    /// Each feature that the file turns on or off.
    pub fn stated(&self) -> impl Iterator<Item = (LuaFeature, bool)> + use<> {
        let all = [
            (LuaFeature::Debug, self.debug),
            (LuaFeature::SearchPath, self.search_path),
            (LuaFeature::Standalone, self.standalone),
            (LuaFeature::Lfs, self.lfs),
            (LuaFeature::Cjson, self.cjson),
        ];
        all.into_iter()
            .filter_map(|(feature, on)| Some((feature, on?)))
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum AccessName {
    Stdin,
    Stdout,
    Stderr,
    Clock,
    Cwd,
    Require,
    Zones,
}

impl From<AccessName> for Access {
    fn from(name: AccessName) -> Self {
        match name {
            AccessName::Stdin => Self::Stdin,
            AccessName::Stdout => Self::Stdout,
            AccessName::Stderr => Self::Stderr,
            AccessName::Clock => Self::Clock,
            AccessName::Cwd => Self::Cwd,
            AccessName::Require => Self::Require,
            AccessName::Zones => Self::Zones,
        }
    }
}

/// Grants, which are added to those of the policy that this one extends.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Capabilities {
    /// Every file, variable, program and host. Only `true` is valid.
    #[schemars(extend("const" = true))]
    pub unrestricted: Option<bool>,
    pub fs: Files,
    pub env: Environment,
    pub proc: Programs,
    pub http: Http,
    pub tools: Tools,
    pub kv: Option<Storage>,
    /// Keys, by name, that hash.sign and hash.verify may use and the script never sees.
    pub secrets: BTreeMap<String, SigningKey>,
}

/// Files and directories. Relative paths start at this file's directory.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Files {
    /// Roots that may be read.
    pub read: Vec<String>,
    /// Roots that may be written. Writing does not imply reading.
    pub write: Vec<String>,
}

/// Environment variables.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Environment {
    /// Names that may be read, and set in the script's overlay.
    pub read: Vec<String>,
    /// The same for every name that starts with one of these, such as "APP_".
    pub prefixes: Vec<String>,
}

/// Child processes, which are not themselves confined.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Programs {
    /// Programs, spelt exactly as the script spells them.
    pub run: Vec<String>,
    /// Which of the host's variables a child gets. Default: granted.
    pub child_env: Option<ChildVariables>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ChildVariables {
    Granted,
    Inherit,
}

impl From<ChildVariables> for ChildEnvironment {
    fn from(which: ChildVariables) -> Self {
        match which {
            ChildVariables::Granted => Self::Granted,
            ChildVariables::Inherit => Self::Inherit,
        }
    }
}

/// HTTP requests.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Http {
    /// [METHODS ]HOST[:PORT][/PATH], such as "*.example.com:443", "10.0.0.0/8" or "GET api.example.com/v1".
    pub hosts: Vec<String>,
    /// Headers that the host adds, and the script never sees.
    pub secrets: Vec<Secret>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Secret {
    /// The requests that get the header. This grants no host by itself.
    pub host: String,
    /// The header's name.
    pub header: String,
    /// The host's environment variable that holds the secret. It must not be in env.read.
    pub variable: Option<String>,
    /// Or else the file that holds it, outside every granted root.
    pub file: Option<String>,
    /// Text to put before the secret, such as "Bearer ".
    #[serde(default)]
    pub prefix: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct SigningKey {
    /// The host's environment variable that holds the key. It must not be in env.read.
    pub variable: Option<String>,
    /// Or else the file that holds it, outside every granted root.
    pub file: Option<String>,
}

/// The tools of the host's MCP servers, which are not themselves confined.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Tools {
    /// SERVER.TOOL, where a * at the end stands for any rest, such as "github.list_*".
    pub call: Vec<String>,
}

/// The key-value store.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Storage {
    /// The SQLite file.
    pub file: Option<String>,
    /// Default: the tenant's name, or "default".
    pub namespace: Option<String>,
    /// Bytes of keys and values, or "none". Default: 16MiB.
    #[schemars(schema_with = "amount::size")]
    pub quota: Option<Amount>,
}

/// The budget of one call. Each limit may be "none".
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Limits {
    /// The size of the Lua heap, such as "64MiB".
    #[schemars(schema_with = "amount::positive_size")]
    pub memory: Option<Amount>,
    /// Lua VM instructions.
    #[schemars(schema_with = "amount::positive_count")]
    pub instructions: Option<Amount>,
    /// All work, library calls included. Default: 200 for each instruction.
    #[schemars(schema_with = "amount::positive_count")]
    pub fuel: Option<Amount>,
    /// Wall-clock time, such as "30s".
    #[schemars(schema_with = "amount::time")]
    pub timeout: Option<Amount>,
    /// Bytes written to stdout and stderr.
    #[schemars(schema_with = "amount::size")]
    pub output: Option<Amount>,
    /// Bytes written to files.
    #[schemars(schema_with = "amount::size")]
    pub disk: Option<Amount>,
}
