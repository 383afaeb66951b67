//! An HTTP server on loopback, which is the only thing that these tests send requests to.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use tokio::sync::{Barrier, oneshot};

#[derive(Clone, Debug, serde::Serialize)]
pub struct Seen {
    pub method: String,
    /// As the request line has it.
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub struct Server {
    /// `127.0.0.1:PORT`.
    pub address: String,
    pub port: u16,
    seen: Arc<Mutex<Vec<Seen>>>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let address = listener.local_addr().unwrap();
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let log = Arc::clone(&seen);
        let pair = Arc::new(Barrier::new(2));
        let routes = axum::Router::new()
            .fallback(move |request| answer(request, Arc::clone(&log), Arc::clone(&pair)));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            runtime.spawn(axum::serve(listener, routes).into_future());
            runtime.block_on(stopped).ok();
        });
        Self {
            address: address.to_string(),
            port: address.port(),
            seen,
            running: Some((stop, thread)),
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let (stop, thread) = self.running.take().unwrap();
        drop(stop);
        thread.join().unwrap();
    }
}

async fn answer(request: Request, log: Arc<Mutex<Vec<Seen>>>, pair: Arc<Barrier>) -> Response {
    let (head, body) = request.into_parts();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let seen = Seen {
        method: head.method.to_string(),
        target: head.uri.to_string(),
        headers: head
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), text(value.as_bytes())))
            .collect(),
        body: text(&axum::body::to_bytes(body, usize::MAX).await.unwrap()),
    };
    log.lock().unwrap().push(seen.clone());
    let query = head.uri.query().unwrap_or_default();
    let credential = seen
        .headers
        .get("authorization")
        .cloned()
        .unwrap_or_default();
    let redirect = |status: u16, to: &str| {
        (StatusCode::from_u16(status).unwrap(), [("location", to)]).into_response()
    };
    match head.uri.path() {
        "/echo" => ([("x-credential", credential)], axum::Json(seen)).into_response(),
        "/bytes" => (
            AppendHeaders([("X-Twice", "a"), ("X-Twice", "b")]),
            Bytes::from_static(b"\0\xff\xfe"),
        )
            .into_response(),
        "/302" => redirect(302, query),
        "/307" => redirect(307, query),
        "/loop" => redirect(302, "/loop"),
        "/leak" => redirect(302, &format!("/echo?{credential}")),
        "/empty" => StatusCode::NO_CONTENT.into_response(),
        "/never" => std::future::pending().await,
        "/meet" => {
            pair.wait().await;
            query.to_owned().into_response()
        }
        "/zeros" => coded("gzip", gzip(&vec![0; query.parse().unwrap()])),
        "/members" => coded(
            query,
            [gzip(b"one "), gzip(b"two "), gzip(b"three")].concat(),
        ),
        "/cut-gzip" => coded("gzip", gzip(b"a body that loses its end")[..20].into()),
        "/credential-in-pieces" => {
            let pieces = credential.repeat(50).into_bytes().into_iter();
            let pieces = pieces.map(|byte| std::io::Result::Ok(vec![byte]));
            Body::from_stream(futures::stream::iter(pieces)).into_response()
        }
        _ => (StatusCode::NOT_FOUND, "nothing here").into_response(),
    }
}

fn coded(coding: &str, body: Vec<u8>) -> Response {
    ([("content-encoding", coding)], body).into_response()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}
