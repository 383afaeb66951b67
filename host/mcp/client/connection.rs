//! Starting one server, or reaching it over HTTP.

use std::error::Error;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::{ClientCapabilities, ClientConfig, ProtocolVersion, Tool};
use rmcp::service::{ClientInitializeError, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientLifecycleMode, ClientServiceExt, RoleClient, ServiceError};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::file::{INHERITED, Launch};
use crate::plumbing::tls;

/// In either direction. It is also the SDK's limit on a line of stdio.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MOST_PAGES: usize = 100;
/// How long a server has to end by itself, once its input is closed.
const GRACE: Duration = Duration::from_secs(1);

type Client = RunningService<RoleClient, ClientConfig>;

/// Dropping it hangs up, and ends the server if this started it.
pub struct Connection {
    pub client: Client,
    /// As of the start.
    pub tools: Vec<Tool>,
    is_broken: AtomicBool,
    _hang_up: DropGuard,
}

enum Trouble {
    Launch(String),
    Greeting(Box<ClientInitializeError>),
}

impl Connection {
    pub async fn establish(
        launch: &Launch,
        hang_up: CancellationToken,
        children: &TaskTracker,
    ) -> Result<Self, String> {
        // Some older servers die of a greeting that they do not know, so theirs is tried first.
        let older = ClientLifecycleMode::Initialize;
        let newer = ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::LATEST],
        };
        let (client, guard) = match greet(launch, older, hang_up.child_token(), children).await {
            Ok(greeted) => greeted,
            Err(first) if first.may_be_a_newer_server() => {
                let second = greet(launch, newer, hang_up.child_token(), children).await;
                second.map_err(|_| first.explain())?
            }
            Err(first) => return Err(first.explain()),
        };
        let mut connection = Self {
            client,
            tools: Vec::new(),
            is_broken: AtomicBool::new(false),
            _hang_up: guard,
        };
        connection.tools = connection.list().await?;
        Ok(connection)
    }

    pub async fn list(&self) -> Result<Vec<Tool>, String> {
        let listed = self.client.list_all_tools_with_max_pages(MOST_PAGES).await;
        Ok(listed.map_err(|error| self.failed(error))?.items)
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::Relaxed) || self.client.is_transport_closed()
    }

    /// Says what went wrong, and notes whether the connection is of any further use.
    pub fn failed(&self, error: ServiceError) -> String {
        if matches!(
            error,
            ServiceError::TransportClosed | ServiceError::TransportSend(_)
        ) {
            self.is_broken.store(true, Ordering::Relaxed);
        }
        match error {
            ServiceError::McpError(refusal) => refusal.message.into(),
            ServiceError::TransportClosed => "the server ended before it answered".into(),
            ServiceError::TransportSend(cause) => {
                format!("the exchange failed: {}", innermost(&*cause.error))
            }
            ServiceError::ResponseTooLarge { .. } => "the answer is larger than 16 MiB".into(),
            ServiceError::UnexpectedResponse | ServiceError::ResponseDecode { .. } => {
                "the server's answer is not one that the protocol allows".into()
            }
            other => other.to_string(),
        }
    }
}

impl Trouble {
    fn may_be_a_newer_server(&self) -> bool {
        use ClientInitializeError::{JsonRpcError, TransportError};
        matches!(self, Self::Greeting(error) if matches!(**error, JsonRpcError(_) | TransportError { .. }))
    }

    fn explain(self) -> String {
        match self {
            Self::Launch(reason) => reason,
            Self::Greeting(error) => match *error {
                ClientInitializeError::ConnectionClosed(_) => "it ended before it answered".into(),
                ClientInitializeError::TransportError { error, .. } => innermost(&*error.error),
                other => other.to_string(),
            },
        }
    }
}

/// The outer errors name Rust types, and the server's address.
fn innermost(mut error: &dyn Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

async fn greet(
    launch: &Launch,
    lifecycle: ClientLifecycleMode,
    hang_up: CancellationToken,
    children: &TaskTracker,
) -> Result<(Client, DropGuard), Trouble> {
    let guard = hang_up.clone().drop_guard();
    // It offers no sampling, roots or elicitation, so a server can ask nothing of the host.
    let config = ClientConfig::new(ClientCapabilities::default(), crate::mcp::identity())
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let client = match launch {
        Launch::Program {
            command,
            args,
            env,
            directory,
        } => {
            let inherited = INHERITED.iter();
            let inherited = inherited.filter_map(|name| Some((name, std::env::var_os(name)?)));
            let mut program = Command::new(command);
            program.args(args).env_clear().envs(inherited).envs(env);
            program.stdin(Stdio::piped()).stdout(Stdio::piped());
            if let Some(directory) = directory {
                program.current_dir(directory);
            }
            let spawned = program.process_group(0).spawn();
            let mut child = spawned
                .map_err(|cause| Trouble::Launch(format!("cannot run `{command}`: {cause}")))?;
            let streams = child.stdout.take().zip(child.stdin.take());
            children.spawn(supervise(child, hang_up.clone()));
            let streams = streams.ok_or_else(|| Trouble::Launch("it has no pipes".into()))?;
            config.serve_with_lifecycle(streams, lifecycle).await
        }
        Launch::Http { url, headers } => {
            let unusable = |cause: &dyn Error| Trouble::Launch(innermost(cause));
            let http = tls::http_client(url.scheme() == "https")
                .map_err(|cause| unusable(&cause))?
                // A redirect would take the headers to another host.
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .map_err(|cause| unusable(&cause))?;
            let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                .custom_headers(headers.clone())
                .max_json_response_size(MAX_MESSAGE_BYTES)
                .max_sse_event_size(MAX_MESSAGE_BYTES);
            let transport = StreamableHttpClientTransport::with_client(http, settings);
            config.serve_with_lifecycle(transport, lifecycle).await
        }
    };
    let client = client.map_err(|error| Trouble::Greeting(error.into()))?;
    Ok((client, guard))
}

/// Reaps the server, and leaves none of its process group behind.
async fn supervise(mut child: Child, hang_up: CancellationToken) {
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    if hang_up.run_until_cancelled(child.wait()).await.is_none() {
        let _ = tokio::time::timeout(GRACE, child.wait()).await;
    }
    if let Some(group) = group {
        // This fails if the group is empty, as it should be.
        let _ = kill_process_group(group, Signal::KILL);
    }
    let _ = child.kill().await;
}
