//! A scripted server on loopback: a model, a web site or a webhook.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, body::Bytes};
use serde_json::{Value, json};

pub struct Server {
    pub url: String,
    /// `127.0.0.1:PORT`.
    pub address: String,
    requests: Arc<Mutex<Vec<(HeaderMap, Value, Uri)>>>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

pub fn choice(choice: Value) -> Response {
    Json(json!({ "choices": [choice], "usage": { "prompt_tokens": 90 } })).into_response()
}

pub fn completion(message: Value) -> Response {
    choice(json!({ "message": message }))
}

pub fn text(content: &str) -> Response {
    completion(json!({ "role": "assistant", "content": content }))
}

pub fn tool_call(name: &str, arguments: impl ToString) -> Response {
    let function = json!({ "name": name, "arguments": arguments.to_string() });
    let call = json!({ "id": format!("call_{name}"), "type": "function", "function": function });
    completion(json!({ "role": "assistant", "content": null, "tool_calls": [call] }))
}

pub fn page(content_type: &'static str, body: impl Into<Vec<u8>>) -> Response {
    ([("content-type", content_type)], body.into()).into_response()
}

pub fn refusal(status: u16, retry_after: &str, error: Value) -> Response {
    (
        StatusCode::from_u16(status).unwrap(),
        [("retry-after", retry_after)],
        Json(json!({ "error": error })),
    )
        .into_response()
}

impl Server {
    /// Once the responses have run out, a request is never answered.
    pub fn start(responses: impl IntoIterator<Item = Response>) -> Self {
        let mut responses = VecDeque::from_iter(responses);
        Self::answering(move |_| responses.pop_front())
    }

    /// Answers each request by its JSON body.
    pub fn answering(script: impl FnMut(&Value) -> Option<Response> + Send + 'static) -> Self {
        let (script, requests) = (
            Arc::new(Mutex::new(script)),
            Arc::new(Mutex::new(Vec::new())),
        );
        let seen = Arc::clone(&requests);
        let answer = move |headers: HeaderMap, uri: Uri, body: Bytes| {
            let body = serde_json::from_slice(&body).unwrap_or_default();
            let next = script.lock().unwrap()(&body);
            seen.lock().unwrap().push((headers, body, uri));
            async move {
                match next {
                    Some(response) => response,
                    None => std::future::pending().await,
                }
            }
        };
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let url = format!("http://{address}/v1");
        let (stop, stopped) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(async {
                    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                    let router = Router::new().fallback(answer);
                    tokio::spawn(axum::serve(listener, router).into_future());
                    let _ = stopped.await;
                });
        });
        Self {
            url,
            address,
            requests,
            _stop: stop,
        }
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .map(|(_, body, _)| body.clone())
            .collect()
    }

    /// The path and query of each request.
    pub fn targets(&self) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        requests.iter().map(|(.., uri)| uri.to_string()).collect()
    }

    pub fn authorization(&self) -> Option<String> {
        Some(
            self.requests.lock().unwrap()[0]
                .0
                .get("authorization")?
                .to_str()
                .unwrap()
                .into(),
        )
    }
}
