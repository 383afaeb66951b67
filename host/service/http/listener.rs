//! Taking connections, with or without TLS.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::plumbing::tls;
use crate::service::{Settings, cannot_use};
use crate::{CancelToken, Error, Result};

/// How long a client may take to shake hands, to send a request's head, or to take more of an answer.
const PATIENCE: Duration = Duration::from_secs(30);
const MOST_CONNECTIONS: u64 = 16_384;
const MOST_HEAD_BYTES: usize = 64 << 10;

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub async fn bind(settings: &Settings) -> Result<Self> {
        let tls = settings
            .tls
            .as_ref()
            .map(|(chain, key)| acceptor(chain, key));
        let tls = tls.transpose()?;
        let failed =
            |cause| Error::Config(format!("cannot listen on {}: {cause}", settings.listen));
        let socket = TcpListener::bind(settings.listen).await.map_err(failed)?;
        Ok(Self {
            address: socket.local_addr().map_err(failed)?,
            socket,
            tls,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    /// Takes connections until `stop` is cancelled, and gives those that are still open.
    pub async fn accept(self, router: Router, stop: &CancelToken) -> GracefulShutdown {
        // The other descriptors are for the store, and for the files and requests of scripts.
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = Arc::new(Semaphore::new(
            (descriptors / 2).min(MOST_CONNECTIONS) as usize
        ));
        let connections = GracefulShutdown::new();
        loop {
            let next = async {
                (
                    Arc::clone(&room).acquire_owned().await,
                    self.socket.accept().await,
                )
            };
            let (place, accepted) = tokio::select! {
                () = stop.cancelled() => return connections,
                next = next => next,
            };
            let stream = match accepted {
                Ok((stream, _)) => stream,
                Err(cause) => {
                    tracing::warn!(%cause, "a connection was not accepted");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let (tls, router, watcher) = (self.tls.clone(), router.clone(), connections.watcher());
            tokio::spawn(async move {
                let _place = place;
                if let Err(cause) = converse(stream, tls, router, watcher).await {
                    tracing::debug!(%cause, "a connection broke");
                }
            });
        }
    }
}

type Broken = Box<dyn std::error::Error + Send + Sync>;

async fn converse(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    watcher: Watcher,
) -> Result<(), Broken> {
    stream.set_nodelay(true)?;
    // Otherwise a client that stops reading would keep its answer in memory for ever.
    crate::plumbing::linux::drop_when_unread(&stream, PATIENCE)?;
    match tls {
        Some(tls) => {
            answer(
                timeout(PATIENCE, tls.accept(stream)).await??,
                router,
                watcher,
            )
            .await
        }
        None => answer(stream, router, watcher).await,
    }
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    watcher: Watcher,
) -> Result<(), Broken> {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(MOST_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    Ok(watcher.watch(connection).await?)
}

fn acceptor(chain_file: &Path, key_file: &Path) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(chain_file)
        .and_then(Iterator::collect)
        .map_err(cannot_use("certificate", chain_file))?;
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(cannot_use("key", key_file))?;
    let config = rustls::ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(cannot_use("certificate", chain_file))?;
    Ok(Arc::new(config).into())
}
