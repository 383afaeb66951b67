//! A store's URL, and connecting to the servers that it names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_nats::{Client, ConnectOptions};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use url::Url;

use super::requests::{REQUEST_TIMEOUT, unavailable};
use crate::events::error::invalid;
use crate::events::{Error, ErrorKind, Result};
use crate::plumbing::tls;

const DEFAULT_NAME: &str = "airsl";
/// A server that has vanished without closing the connection is left after three of these.
const PING_INTERVAL: Duration = Duration::from_secs(2);

/// `nats|tls://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]…][/NAME][?OPTION=VALUE&…]`.
///
/// No message repeats the URL, which may hold a password.
#[derive(Default)]
pub struct Address {
    pub name: String,
    /// For the streams that have yet to be made. 0 leaves it to the server, which makes one.
    pub replicas: usize,
    /// Each as `HOST:PORT`.
    servers: Vec<String>,
    is_encrypted: bool,
    /// A user and a password, or a token alone.
    login: Option<(String, Option<String>)>,
    creds: Option<PathBuf>,
    ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
}

fn percent_decoded(text: &str) -> String {
    let text = text
        .replace('+', "%2B")
        .replace('&', "%26")
        .replace('=', "%3D");
    let mut pairs = url::form_urlencoded::parse(text.as_bytes());
    pairs
        .next()
        .map(|(text, _)| text.into_owned())
        .unwrap_or_default()
}

/// One URL for each server, whether the list repeats the scheme or not.
fn urls(list: &str) -> Vec<String> {
    let list = list.replace(",nats://", "\nnats://");
    let list = list.replace(",tls://", "\ntls://");
    let mut urls = Vec::new();
    for url in list.lines() {
        // A password may hold a comma.
        let hosts_start = url.rfind('@').or(url.find("//").map(|at| at + 1));
        let (start, hosts) = url.split_at(hosts_start.map_or(0, |at| at + 1));
        urls.extend(hosts.split(',').map(|host| format!("{start}{host}")));
    }
    urls
}

fn bad_file(option: &str, path: &Path, cause: impl std::fmt::Display) -> Error {
    invalid(format!(
        "the store's `{option}` file {}: {cause}",
        path.display()
    ))
}

fn certificates(option: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match read.map_err(|cause| bad_file(option, path, cause))? {
        none if none.is_empty() => Err(bad_file(option, path, "it holds no PEM certificate")),
        found => Ok(found),
    }
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let (list, query) = text.split_once('?').unwrap_or((text, ""));
        let mut address = Self::default();
        urls(list).iter().try_for_each(|url| address.add(url))?;
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            address.set(name, percent_decoded(value))?;
        }
        if address.name.is_empty() {
            address.name = DEFAULT_NAME.into();
        }
        let name = &address.name;
        if name.len() > 64 || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(invalid(
                "a store's name is up to 64 ASCII letters, digits and `-`",
            ));
        }
        if address.cert.is_some() != address.key.is_some() {
            return Err(invalid("the store's `cert` and `key` go together"));
        }
        address.is_encrypted |= address.ca.is_some() || address.cert.is_some();
        Ok(address)
    }

    fn add(&mut self, url: &str) -> Result<()> {
        let url = Url::parse(url).map_err(|cause| invalid(format!("the store's URL: {cause}")))?;
        if !matches!(url.scheme(), "nats" | "tls") {
            return Err(ErrorKind::Unsupported.because(format!(
                "a store is a file, nats://… or tls://…, not {}://…",
                url.scheme()
            )));
        }
        self.is_encrypted |= url.scheme() == "tls";
        let host = url.host_str().filter(|host| !host.is_empty());
        let host = host.ok_or_else(|| invalid("the store's URL names no host"))?;
        self.servers
            .push(format!("{host}:{}", url.port().unwrap_or(4222)));
        if !url.username().is_empty() {
            let password = url.password().map(percent_decoded);
            self.login = Some((percent_decoded(url.username()), password));
        }
        match url.path().trim_matches('/') {
            "" => {}
            name if self.name.is_empty() || self.name == name => self.name = name.into(),
            _ => return Err(invalid("the store's URL has two different names")),
        }
        Ok(())
    }

    fn set(&mut self, option: &str, value: String) -> Result<()> {
        match option {
            "creds" => self.creds = Some(value.into()),
            "ca" => self.ca = Some(value.into()),
            "cert" => self.cert = Some(value.into()),
            "key" => self.key = Some(value.into()),
            "replicas" => {
                let count = value.parse().ok().filter(|count| (1..=5).contains(count));
                self.replicas = count.ok_or_else(|| invalid("`replicas` is from 1 to 5"))?;
            }
            _ => {
                return Err(invalid(
                    "the options of a store's URL are creds, ca, cert, key and replicas",
                ));
            }
        }
        Ok(())
    }

    /// Where the means to log in can be read.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        // It shows this process's command line.
        let processes = self.login.as_ref().map(|_| PathBuf::from("/proc"));
        let files = self.creds.iter().chain(&self.key).cloned();
        files.chain(processes).collect()
    }

    fn tls_config(&self) -> Result<ClientConfig> {
        let failed = |cause| invalid(format!("TLS: {cause}"));
        let versions = ClientConfig::builder_with_provider(tls::provider());
        let versions = versions
            .with_safe_default_protocol_versions()
            .map_err(failed)?;
        let trust = match &self.ca {
            Some(path) => {
                let mut roots = RootCertStore::empty();
                for root in certificates("ca", path)? {
                    roots
                        .add(root)
                        .map_err(|cause| bad_file("ca", path, cause))?;
                }
                versions.with_root_certificates(roots)
            }
            None => versions.with_platform_verifier().map_err(failed)?,
        };
        let Some((cert, key)) = self.cert.as_ref().zip(self.key.as_ref()) else {
            return Ok(trust.with_no_client_auth());
        };
        let secret = PrivateKeyDer::from_pem_file(key);
        let secret = secret.map_err(|cause| bad_file("key", key, cause))?;
        trust
            .with_client_auth_cert(certificates("cert", cert)?, secret)
            .map_err(failed)
    }

    pub async fn connect(&self) -> Result<Client> {
        let mut options = match self.login.clone() {
            None => ConnectOptions::new(),
            Some((token, None)) => ConnectOptions::with_token(token),
            Some((user, Some(password))) => ConnectOptions::with_user_and_password(user, password),
        };
        if let Some(path) = &self.creds {
            let read = options.credentials_file(path).await;
            options = read.map_err(|cause| bad_file("creds", path, cause))?;
        }
        let mut scheme = "nats";
        if self.is_encrypted {
            scheme = "tls";
            options = options
                .require_tls(true)
                .tls_client_config(self.tls_config()?);
        }
        let with_scheme = |server| format!("{scheme}://{server}");
        let servers: Vec<_> = self.servers.iter().map(with_scheme).collect();
        let options = options
            .name("airsl-wasm")
            .ping_interval(PING_INTERVAL)
            .request_timeout(Some(REQUEST_TIMEOUT));
        let client = options.connect(&servers).await;
        client.map_err(|cause| unavailable(cause).within(&servers.join(",")))
    }
}
