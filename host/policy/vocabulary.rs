//! The keys of policy files and manifests. The comments here are the JSON Schema's descriptions.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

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
    pub concurrency: Option<Amount>,
    /// Calls that wait for their turn. Default: 64.
    pub queue: Option<Amount>,
    /// Stored plugins. Default: 1000.
    pub plugins: Option<Amount>,
    /// The files of one version. Default: "1MiB".
    pub plugin_size: Option<Amount>,
    /// Versions that are kept of each plugin. Default: 10.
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
    pub unrestricted: Option<bool>,
    pub fs: Files,
    pub env: Environment,
    pub proc: Programs,
    pub http: Http,
    pub kv: Option<Storage>,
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
    /// HOST or HOST:PORT, such as api.example.com or *.example.com:443.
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
    pub variable: String,
    /// Text to put before the secret, such as "Bearer ".
    #[serde(default)]
    pub prefix: String,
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
    pub quota: Option<Amount>,
}

/// The budget of one call. Each limit may be "none".
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Limits {
    /// The size of the Lua heap, such as "64MiB".
    pub memory: Option<Amount>,
    /// Lua VM instructions.
    pub instructions: Option<Amount>,
    /// All work, library calls included. Default: 200 for each instruction.
    pub fuel: Option<Amount>,
    /// Wall-clock time, such as "30s".
    pub timeout: Option<Amount>,
    /// Bytes written to stdout and stderr.
    pub output: Option<Amount>,
    /// Bytes written to files.
    pub disk: Option<Amount>,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub(crate) enum Amount {
    Number(u64),
    Text(String),
}

// The derived form would report only that no variant matched.
impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Amount;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(r#"a whole number, or text such as "64MiB", "30s" or "none""#)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Amount, E> {
                Ok(Amount::Number(number))
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Amount, E> {
                u64::try_from(number)
                    .map(Amount::Number)
                    .map_err(|_| E::invalid_value(de::Unexpected::Signed(number), &self))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Amount, E> {
                Ok(Amount::Text(text.into()))
            }
        }

        input.deserialize_any(Visitor)
    }
}
