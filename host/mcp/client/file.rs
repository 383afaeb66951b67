//! The `mcpServers` file. It is shared with other programs, so keys that they add are passed over.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use url::Url;

use super::masks::Masks;

const MAX_FILE_BYTES: u64 = 16 << 20;
/// All that a server gets of the host's environment, unless the file asks for more.
pub const INHERITED: [&str; 8] = [
    "HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER",
];

#[derive(Deserialize)]
#[serde(expecting = "an object with the key `mcpServers`")]
struct ServersFile {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: BTreeMap<String, Written>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Written {
    #[serde(rename = "type")]
    transport: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: BTreeMap<String, String>,
    disabled: bool,
}

/// One server of the file.
pub struct Entry {
    /// Or why it cannot be used, which matters only to a script that calls it.
    pub launch: Result<Launch, String>,
    pub masks: Masks,
    /// The host's variables that its credentials come from.
    pub variables: Vec<String>,
}

#[derive(Clone)]
pub enum Launch {
    Program {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
        directory: Option<PathBuf>,
    },
    Http {
        url: Url,
        headers: HashMap<HeaderName, HeaderValue>,
    },
}

/// The servers that are not disabled, by the names that scripts and grants use.
pub fn read(path: &Path) -> Result<BTreeMap<String, Entry>, String> {
    let mut entries = BTreeMap::new();
    let directory = path.parent().unwrap_or(Path::new(""));
    for (name, written) in parse(path)?.servers {
        if written.disabled {
            continue;
        }
        if written.command.is_some() == written.url.is_some() {
            return Err(format!("`{name}` needs either `command` or `url`"));
        }
        // In a grant, a dot ends the server's name and a star starts a pattern.
        let name = name.replace(['.', '*'], "_");
        let mut filler = Filler::default();
        let entry = Entry {
            launch: filler.launch(&written, directory),
            masks: Masks::new(filler.secrets),
            variables: filler.variables,
        };
        if entries.insert(name.clone(), entry).is_some() {
            return Err(format!("two servers would have the name `{name}`"));
        }
    }
    Ok(entries)
}

fn parse(path: &Path) -> Result<ServersFile, String> {
    let mut text = String::new();
    let length = File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|cause| cause.to_string())?;
    if length as u64 > MAX_FILE_BYTES {
        return Err("the file is larger than 16 MiB".into());
    }
    let mut reader = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let file = serde_path_to_error::deserialize(&mut reader).map_err(|cause| cause.to_string())?;
    reader.end().map_err(|cause| cause.to_string())?;
    Ok(file)
}

/// Fills in one server's `${NAME}`s, and notes what must be kept from scripts.
#[derive(Default)]
struct Filler {
    secrets: Vec<String>,
    variables: Vec<String>,
}

impl Filler {
    fn launch(&mut self, written: &Written, directory: &Path) -> Result<Launch, String> {
        if written.transport.as_deref() == Some("sse") {
            return Err("it uses the old SSE transport; give its streamable HTTP address".into());
        }
        if let Some(url) = &written.url {
            return self.http(url, &written.headers);
        }
        let mut env = BTreeMap::new();
        for (name, value) in &written.env {
            let value = self.fill(value)?;
            if !INHERITED.contains(&name.as_str()) {
                self.secrets.push(value.clone());
            }
            env.insert(name.clone(), value);
        }
        let args = written.args.iter().map(|arg| self.fill(arg));
        let args = args.collect::<Result<_, _>>()?;
        let cwd = written.cwd.as_ref().map(|cwd| self.fill(cwd)).transpose()?;
        Ok(Launch::Program {
            command: self.fill(written.command.as_deref().unwrap_or_default())?,
            directory: cwd.map(|cwd| directory.join(cwd)),
            args,
            env,
        })
    }

    fn http(&mut self, url: &str, written: &BTreeMap<String, String>) -> Result<Launch, String> {
        let url = Url::parse(&self.fill(url)?)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or("its `url` is not an http:// or https:// address")?;
        // Some services put the key in the address.
        self.secrets.push(url.to_string());
        self.secrets.extend(url.password().map(String::from));
        let query = url.query_pairs().map(|(_, value)| value.into_owned());
        self.secrets.extend(query);
        let mut headers = HashMap::new();
        for (name, value) in written {
            let text = self.fill(value)?;
            let (header, mut value) = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(text.trim()).ok())
                .ok_or_else(|| format!("its header `{name}` is not valid"))?;
            value.set_sensitive(true);
            headers.insert(header, value);
            // The part after `Bearer` may come back by itself.
            let token = text.split_once(' ').map(|(_, token)| token.to_owned());
            self.secrets.extend(token.into_iter().chain([text]));
        }
        Ok(Launch::Http { url, headers })
    }

    /// Takes `${NAME}`, `${env:NAME}` and `${NAME:-default}`.
    fn fill(&mut self, mut text: &str) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, after)) = text.split_once("${")
            && let Some((reference, rest)) = after.split_once('}')
        {
            let (name, default) = match reference.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (reference, None),
            };
            filled += before;
            filled += &self.variable(name.strip_prefix("env:").unwrap_or(name), default)?;
            text = rest;
        }
        Ok(filled + text)
    }

    fn variable(&mut self, name: &str, default: Option<&str>) -> Result<String, String> {
        let value = std::env::var(name).ok();
        if !INHERITED.contains(&name) {
            self.variables.push(name.into());
            self.secrets.extend(value.clone());
        }
        value
            .filter(|value| !value.is_empty() || default.is_none())
            .or(default.map(String::from))
            .ok_or_else(|| format!("it needs the variable `{name}`, which is not set"))
    }
}
