//! Every answer that is not a success.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use super::size::{MOST_ERROR_BYTES, cut, fits};
use crate::Error;
use crate::service::calls::Ran;
use crate::service::store::Fault;

/// What went wrong. Each text is cut to 64 KiB, and a larger `value` is left out.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Problem {
    /// For a script: `syntax`, `runtime`, `denied`, `exit`, or the limit that it reached.
    pub kind: &'static str,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceback: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    /// What the script gave to `error`, if that was not text.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<serde_json::Value>,
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        let report = error.report();
        let as_json = report
            .value
            .as_ref()
            .and_then(|_| serde_json::to_value(&report).ok());
        Self {
            kind: report.kind,
            message: cut(&report.message),
            traceback: Some(cut(&report.traceback)).filter(|lines| !lines.is_empty()),
            file: report.file.as_deref().map(cut),
            line: report.line,
            value: as_json
                .map(|mut report| report["value"].take())
                .filter(|value| fits(value, MOST_ERROR_BYTES as u64)),
        }
    }
}

/// If Lua ran, this also says what it printed and used.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Failure {
    error: Problem,
    #[serde(flatten)]
    ran: Option<Ran>,
}

#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    failure: Box<Failure>,
}

impl Refusal {
    pub fn of(status: StatusCode, error: Problem) -> Self {
        let failure = Box::new(Failure { error, ran: None });
        Self { status, failure }
    }

    pub fn new(status: StatusCode, kind: &'static str, message: impl Display) -> Self {
        let problem = Problem {
            kind,
            message: message.to_string(),
            ..Problem::default()
        };
        Self::of(status, problem)
    }

    pub fn problem(&self) -> &Problem {
        &self.failure.error
    }

    /// Adds the account of the Lua that had run by then.
    pub fn after(mut self, ran: Ran) -> Self {
        self.failure.ran = Some(ran);
        self
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn unauthorized() -> Self {
        let message = "send a valid token, as `Authorization: Bearer TOKEN`";
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    }

    pub fn account_empty() -> Self {
        let message = "this tenant's fuel account is empty";
        Self::new(StatusCode::PAYMENT_REQUIRED, "account", message)
    }

    pub fn forbidden(message: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "not_found",
            format!("there is no such {what}"),
        )
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    }

    pub fn busy(message: impl Display) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "busy", message)
    }

    pub fn unavailable(kind: &'static str, message: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, kind, message)
    }

    pub fn stopping() -> Self {
        Self::unavailable("stopping", "the service is stopping")
    }

    /// The cause may name the host's files, so it goes to the log alone.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "a request failed");
        let message = "the service failed; the operator's log says why";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unavailable(cause) => {
                tracing::warn!(cause, "the store failed a request");
                Self::unavailable("store", "the service's store is unavailable")
            }
            Fault::TooManyPlugins(_) => Self::new(StatusCode::FORBIDDEN, "quota", fault),
            Fault::KeyReused(_) | Fault::BalanceOverflow => {
                Self::new(StatusCode::CONFLICT, "conflict", fault)
            }
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.failure)).into_response();
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                (header::RETRY_AFTER, "1")
            }
            _ => return response,
        };
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
        response
    }
}
