//! Who a bearer token belongs to.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use super::freshness::Stamp;
use super::http::Refusal;
use super::store::TokenHash;
use super::tenants::Tenant;
use super::{State, lock};

/// Lets scanners for leaked secrets know a token, and spares the store a look for other text.
const PREFIX: &str = "airsl_";
const RANDOM_BYTES: usize = 32;

pub enum Caller {
    Operator,
    Tenant(Arc<Tenant>),
}

pub struct Tokens {
    operator: TokenHash,
    known: Mutex<HashMap<TokenHash, (Arc<Tenant>, Stamp)>>,
}

pub fn new_token() -> String {
    format!(
        "{PREFIX}{}",
        hex::encode(rand::random::<[u8; RANDOM_BYTES]>())
    )
}

/// Tokens are compared by hash, so the time that a comparison takes says nothing about them.
pub fn hash(token: &str) -> TokenHash {
    Sha256::digest(token).into()
}

impl Tokens {
    /// Reads the operator's token from `file`, which is created if it is missing.
    pub fn open(file: &Path) -> io::Result<Self> {
        if !file.try_exists()? {
            create(file)?;
        }
        let text = std::fs::read_to_string(file)?;
        let token = text.trim_start_matches('\u{feff}').trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let rule = "it must hold one token, of printable ASCII with no spaces";
            return Err(io::Error::other(rule));
        }
        Ok(Self {
            operator: hash(token),
            known: Mutex::default(),
        })
    }
}

/// The file appears whole and with mode 0600. Of two replicas that race, the first one's stays.
fn create(file: &Path) -> io::Result<()> {
    let file = std::path::absolute(file)?;
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    writeln!(draft, "{}", new_token())?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(&file) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => Ok(()),
    }
}

impl State {
    pub async fn authenticate(&self, token: &str) -> Result<Caller, Refusal> {
        let hash = hash(token);
        if hash == self.tokens.operator {
            return Ok(Caller::Operator);
        }
        let known = lock(&self.tokens.known).get(&hash).cloned();
        match known {
            Some((tenant, _)) if !tenant.exists() => return Err(Refusal::unauthorized()),
            Some((tenant, stamp)) if self.freshness.holds(&tenant, stamp) => {
                return Ok(Caller::Tenant(tenant));
            }
            _ if token.strip_prefix(PREFIX).map(str::len) != Some(2 * RANDOM_BYTES) => {
                return Err(Refusal::unauthorized());
            }
            _ => {}
        }
        let stamp = self.freshness.stamp();
        let owner = self.store.tenant_of_token(hash).await?;
        let tenant = owner.and_then(|name| self.tenants.get(&name));
        let mut known = lock(&self.tokens.known);
        let Some(tenant) = tenant.filter(|tenant| tenant.exists()) else {
            known.remove(&hash);
            return Err(Refusal::unauthorized());
        };
        known.insert(hash, (Arc::clone(&tenant), stamp));
        Ok(Caller::Tenant(tenant))
    }
}
