//! Tenants' scripts and plugins behind an HTTP API: what `airsl-wasm serve` runs.
//!
//! ```no_run
//! use airsl_wasm::CancelToken;
//! use airsl_wasm::service::{Service, Settings};
//!
//! # async fn example() -> airsl_wasm::Result<()> {
//! let service = Service::bind(Settings::new("tenants", "service.db", "operator.token")).await?;
//! println!("{}", service.url());
//! let (stop, abort) = (CancelToken::new(), CancelToken::new());
//! service.serve(&stop, &abort).await
//! # }
//! ```

mod auth;
mod billing;
mod calls;
mod freshness;
mod health;
mod http;
mod mcp;
mod metrics;
mod plugins;
mod postgres;
mod routes;
mod settings;
mod store;
mod tenants;
mod turns;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use self::auth::Tokens;
use self::billing::Ledger;
use self::calls::Scheduler;
use self::freshness::Freshness;
use self::health::Health;
use self::http::Listener;
use self::mcp::Mcp;
use self::metrics::Metrics;
use self::plugins::Cache;
pub use self::postgres::PostgresStore;
pub use self::settings::Settings;
use self::store::Store;
use self::tenants::{Engines, Tenants, Watcher};
use crate::plumbing::lock;
use crate::{CancelToken, Error, Result};

/// How long clients have to take their answers once the last call has ended.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

/// A service that is listening, and answers once [`serve`](Self::serve) is called.
///
/// It needs a multi-threaded tokio runtime, and logs through `tracing`.
pub struct Service {
    state: Arc<State>,
    listener: Listener,
    watcher: Watcher,
}

/// All that requests and background work share.
struct State {
    settings: Settings,
    store: Store,
    tenants: Tenants,
    tokens: Tokens,
    plugins: Cache,
    scheduler: Scheduler,
    ledger: Ledger,
    freshness: Freshness,
    health: Health,
    metrics: Metrics,
    mcp: Mcp,
}

impl Service {
    /// Reads the policies, opens the store and takes the port.
    pub async fn bind(settings: Settings) -> Result<Self> {
        let listener = Listener::bind(&settings).await?;
        let directory = Watcher::read(&settings)?;
        let tokens = Tokens::open(&settings.token_file)
            .map_err(cannot_use("token file", &settings.token_file))?;
        let store = Store::open(&settings.store)
            .await
            .map_err(|fault| Error::Config(fault.to_string()))?;
        let mcp = Mcp::new(&settings)?;
        let engines = Engines::new(&settings, &store, &mcp, listener.address())?;
        let watcher = Watcher::new(directory, &settings, engines);
        let state = Arc::new(State {
            tenants: Tenants::default(),
            plugins: Cache::new(settings.memory_budget_bytes / 2),
            scheduler: Scheduler::new(),
            ledger: Ledger::new(),
            freshness: Freshness::default(),
            health: Health::new(),
            metrics: Metrics::new(),
            settings,
            store,
            tokens,
            mcp,
        });
        Ok(Self {
            state,
            listener,
            watcher,
        })
    }

    /// Where it listens, such as `http://127.0.0.1:8080`.
    pub fn url(&self) -> String {
        self.listener.url()
    }

    /// Answers requests until `stop` is cancelled, and then finishes the calls that it has taken.
    ///
    /// Cancelling `abort` as well cancels those calls. It fails if the last fuel could not be billed.
    pub async fn serve(self, stop: &CancelToken, abort: &CancelToken) -> Result<()> {
        let Self {
            state,
            listener,
            mut watcher,
        } = self;
        let mut revision = 0;
        watcher.apply(&state);
        state.catch_up(&mut revision).await;
        // Tasks of their own, so that a flood of connections cannot delay them. They end with the set.
        let mut chores = tokio::task::JoinSet::new();
        let [billing, fresh, reaping] = [(); 3].map(|()| Arc::clone(&state));
        chores.spawn(async move { billing.keep_billing().await });
        chores.spawn(async move { fresh.keep_fresh(revision).await });
        if state.store.is_shared() {
            chores.spawn(async move { reaping.keep_reaping().await });
        }
        chores.spawn(watcher.keep_watching(Arc::clone(&state)));

        let connections = listener.accept(routes::router(&state), stop).await;
        tracing::info!("stopping once the running calls have ended");
        let finished = async {
            let answers = async {
                state.scheduler.idle().await;
                tokio::time::sleep(LAST_ANSWERS).await;
            };
            tokio::select! {
                () = connections.shutdown() => {}
                () = answers => {}
            }
        };
        let aborted = async {
            abort.cancelled().await;
            state.scheduler.cancel_all();
            std::future::pending().await
        };
        tokio::select! {
            () = finished => {}
            () = aborted => {}
        }
        state.scheduler.cancel_all();
        let _ = timeout(LAST_ANSWERS, state.scheduler.idle()).await;
        chores.shutdown().await;
        let closed = state.close_ledger().await;
        state.mcp.close().await;
        closed.map_err(|fault| Error::Config(format!("the last fuel was not billed: {fault}")))
    }
}

impl std::fmt::Debug for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Service").field(&self.url()).finish()
    }
}

fn cannot_use<E: Display>(what: &str, path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| {
        Error::Config(format!(
            "cannot use the {what} `{}`: {cause}",
            path.display()
        ))
    }
}
