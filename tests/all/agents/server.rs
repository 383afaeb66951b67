//! A scripted chat-completions server on loopback.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use serde_json::{Value, json};

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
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
        let responses = Arc::new(Mutex::new(responses.into_iter().collect::<VecDeque<_>>()));
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&requests);
        let answer = move |headers: HeaderMap, Json(body): Json<Value>| {
            seen.lock().unwrap().push((headers, body));
            let next = responses.lock().unwrap().pop_front();
            async move {
                match next {
                    Some(response) => response,
                    None => std::future::pending().await,
                }
            }
        };
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let (stop, stopped) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(async {
                    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                    let router = Router::new().route("/v1/chat/completions", routing::post(answer));
                    tokio::spawn(axum::serve(listener, router).into_future());
                    let _ = stopped.await;
                });
        });
        Self {
            url,
            requests,
            _stop: stop,
        }
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .map(|(_, body)| body.clone())
            .collect()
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
