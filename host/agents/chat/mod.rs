//! A client for OpenAI-compatible chat-completions servers.

mod complaint;
mod echo;
mod reply;
mod request;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Client, StatusCode};
use serde_json::Value;
use url::Url;

use self::complaint::Complaint;
use self::echo::Echo;
use super::endpoint::{self, is_passing, with_causes};
use super::model::CutOff;
use super::{AgentError, Model, ModelReply, ModelRequest, Result, async_trait};
use crate::HostResult;

const MAX_RESPONSE_BYTES: usize = 16 << 20;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(8);
/// A server that asks for a longer wait is not tried again.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

/// A [`Model`] behind an OpenAI-compatible `/chat/completions` endpoint.
///
/// A lost connection, a timeout and the statuses 408, 409, 429 and 5xx are tried again, after the
/// server's `Retry-After` or a growing pause, even where the status is in the body of a 200.
/// Redirects are not followed. A refusal, and a reply that the server did not finish, are errors.
#[derive(Clone)]
#[must_use]
pub struct ChatCompletions {
    client: Client,
    endpoint: Url,
    model: String,
    aliases: BTreeMap<String, String>,
    key: Option<String>,
    timeout: Duration,
    retries: u32,
    context_window: u64,
}

struct Failure {
    message: String,
    retry: Retry,
}

enum Retry {
    Never,
    /// Only with fewer messages.
    Shorter,
    Soon,
    After(Duration),
}

impl ChatCompletions {
    /// A client for `model` at `url`, which is the API's base (`https://host/v1`) or the whole endpoint.
    ///
    /// TLS uses the process's default rustls provider, or else `ring`, which has no post-quantum key
    /// exchange.
    pub fn new(url: &str, model: impl Into<String>) -> Result<Self> {
        let mut endpoint = endpoint::parse("model", url)?;
        let base = endpoint
            .path()
            .trim_end_matches('/')
            .trim_end_matches("/chat/completions");
        endpoint.set_path(&format!("{base}/chat/completions"));
        Ok(Self {
            client: endpoint::client("model", &endpoint)?,
            endpoint,
            model: model.into(),
            aliases: BTreeMap::new(),
            key: None,
            timeout: Duration::from_secs(600),
            retries: 3,
            context_window: 0,
        })
    }

    /// Sends this bearer token. It is kept out of error messages.
    pub fn with_key(self, key: &str) -> Self {
        Self {
            key: Some(key.trim().to_owned()).filter(|key| !key.is_empty()),
            ..self
        }
    }

    /// Serves agents whose `model` is `alias` with `model`. Any other alias gets the default.
    pub fn with_alias(mut self, alias: impl Into<String>, model: impl Into<String>) -> Self {
        self.aliases.insert(alias.into(), model.into());
        self
    }

    /// Limits each attempt, from connecting to the last byte. Default: 10 minutes.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how often a request is tried again. Default: 3.
    pub fn with_retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Gives the model's capacity in tokens, for hooks and compaction. The API does not report it.
    ///
    /// Default: 0.
    pub fn with_context_window(self, context_window: u64) -> Self {
        Self {
            context_window,
            ..self
        }
    }

    async fn attempt(&self, body: &Value) -> Result<Vec<u8>, Failure> {
        let fatal = |message: String| Failure {
            message,
            retry: Retry::Never,
        };
        let lost = |cause: reqwest::Error| {
            let message = match cause.is_timeout() {
                true => format!(
                    "no answer within {}",
                    humantime::format_duration(self.timeout)
                ),
                false => with_causes(cause),
            };
            Failure {
                message,
                retry: Retry::Soon,
            }
        };
        let mut request = self
            .client
            .post(self.endpoint.clone())
            .timeout(self.timeout)
            .json(body);
        if let Some(key) = &self.key {
            let mut header = HeaderValue::try_from(format!("Bearer {key}"))
                .map_err(|_| fatal("the key holds a character that a header cannot".into()))?;
            header.set_sensitive(true);
            request = request.header(AUTHORIZATION, header);
        }
        let (mut response, mut bytes) = (request.send().await.map_err(lost)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if bytes.len() + chunk.len() > MAX_RESPONSE_BYTES {
                return Err(fatal(format!(
                    "the response is larger than {MAX_RESPONSE_BYTES} bytes"
                )));
            }
            bytes.extend_from_slice(&chunk);
        }
        let (status, complaint) = match response.status() {
            status if !status.is_success() => (Some(status), Complaint::read(&bytes)),
            _ => match Complaint::within(&serde_json::from_slice(&bytes).unwrap_or_default()) {
                Some(complaint) => (complaint.status, complaint),
                None => return Ok(bytes),
            },
        };
        let words = self.quote(&complaint.message);
        let message = match status {
            Some(status) => format!("{status}: {words}"),
            None => format!("the server failed during the reply: {words}"),
        };
        let is_too_long = match status {
            Some(StatusCode::PAYLOAD_TOO_LARGE) => true,
            Some(StatusCode::TOO_MANY_REQUESTS) => false,
            _ => complaint.is_too_long,
        };
        Err(match retry_after(response.headers()) {
            _ if is_too_long => Failure {
                message,
                retry: Retry::Shorter,
            },
            _ if !status.is_some_and(is_passing) || complaint.is_out_of_quota => fatal(message),
            Some(wait) if wait > MAX_RETRY_AFTER => {
                fatal(format!("{message} (retry after {} s)", wait.as_secs()))
            }
            wait => Failure {
                message,
                retry: wait.map_or(Retry::Soon, Retry::After),
            },
        })
    }

    /// The start of a server's words, which may repeat the key.
    fn quote(&self, text: &str) -> String {
        let text = self
            .key
            .as_ref()
            .map_or_else(|| text.to_owned(), |key| text.replace(key, "[key]"));
        text.trim().chars().take(1000).collect()
    }
}

#[async_trait]
impl Model for ChatCompletions {
    async fn complete(&self, request: ModelRequest<'_>) -> HostResult<ModelReply> {
        let aliased = request
            .config
            .model
            .as_ref()
            .and_then(|alias| self.aliases.get(alias));
        let model = aliased.unwrap_or(&self.model);
        let body = request::body(model, request);
        let (mut backoff, mut attempts) = (FIRST_BACKOFF, 0);
        loop {
            let Failure { message, retry } = match self.attempt(&body).await {
                Ok(bytes) => {
                    let reply = reply::read(&bytes, model, self.context_window);
                    return reply.map_err(|cause| match cause.is::<CutOff>() {
                        true => cause,
                        false => self.quote(&cause.to_string()).into(),
                    });
                }
                Err(failure) => failure,
            };
            attempts += 1;
            let wait = match retry {
                Retry::Shorter => return Err(AgentError::ContextTooLong(message).into()),
                Retry::After(wait) if attempts <= self.retries => wait,
                Retry::Soon if attempts <= self.retries => {
                    backoff.mul_f64(rand::random_range(0.75..=1.0))
                }
                _ if attempts == 1 => return Err(message.into()),
                _ => return Err(format!("{message} (tried {attempts} times)").into()),
            };
            tokio::time::sleep(wait).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    fn context_window(&self) -> u64 {
        self.context_window
    }
}

impl std::fmt::Debug for ChatCompletions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ChatCompletions")
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}

/// `Retry-After` is seconds or a date. OpenAI's servers add a finer `retry-after-ms`.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let until = |text: &str| {
        let date = SystemTime::from(chrono::DateTime::parse_from_rfc2822(text).ok()?);
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    let finer = text("retry-after-ms")
        .and_then(seconds)
        .map(|thousandfold| thousandfold / 1000);
    finer.or_else(|| {
        text(RETRY_AFTER.as_str()).and_then(|text| seconds(text).or_else(|| until(text)))
    })
}
