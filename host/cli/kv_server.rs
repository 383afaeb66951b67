//! `--kv postgres://…`: a key-value store that is not a file.

use std::path::Path;
use std::sync::Arc;

use airsl_wasm::EngineBuilder;
use airsl_wasm::kv::Store;

/// The store that `--kv` names, if that is a URL.
pub struct KvServer(Option<Arc<dyn Store>>);

/// Nobody means such a name as a file's.
pub fn as_url(flag: &Path) -> Option<&str> {
    flag.to_str().filter(|text| text.contains("://"))
}

impl KvServer {
    /// It connects when a script first uses it.
    pub fn new(flag: Option<&Path>) -> airsl_wasm::Result<Self> {
        match flag.and_then(as_url) {
            None => Ok(Self(None)),
            #[cfg(feature = "service")]
            Some(url) if airsl_wasm::service::PostgresStore::is_url(url) => {
                let store = airsl_wasm::service::PostgresStore::new(url)?;
                Ok(Self(Some(Arc::new(store))))
            }
            // The URL is not repeated, because it may hold a password.
            Some(_) => Err(airsl_wasm::Error::Config(
                "--kv takes a file, or a postgres:// URL in a build with the `service` feature"
                    .into(),
            )),
        }
    }

    pub fn attach(&self, builder: EngineBuilder) -> EngineBuilder {
        match &self.0 {
            // It shows this process's command line and environment, and the password in them.
            Some(store) => builder.kv_store(Arc::clone(store)).protect("/proc"),
            None => builder,
        }
    }
}
