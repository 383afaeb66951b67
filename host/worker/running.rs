//! A request under way, and what it says to the client before it ends.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::UNIX_EPOCH;

use serde_bytes::Bytes;
use tokio::sync::oneshot;

use super::frame;
use super::open::Hosted;
use super::outbox::Outbox;
use super::protocol::{Handle, Outgoing};
use crate::plumbing::lock;
use crate::{AuditRecord, CancelToken, HostContext, HostResult, OutputStream, Value};

tokio::task_local! {
    /// An engine's sinks and functions serve all of its calls, and learn from this which one it is.
    pub(super) static CURRENT: Arc<Running>;
}

pub(super) struct Running {
    pub id: u64,
    pub handle: Handle,
    pub opens: bool,
    /// The host call that made this request. It is gone once it is answered.
    pub parent: Option<Weak<Caller>>,
    /// The engine or stateful plugin at which it takes its turn.
    pub queue: Option<Weak<Hosted>>,
    pub cancel: CancelToken,
    pub outbox: Arc<Outbox>,
    /// A script waits for one host function at a time.
    pub host_call: Mutex<Option<HostCall>>,
}

pub(super) struct HostCall {
    context: HostContext,
    answer: oneshot::Sender<Result<Value, String>>,
    caller: Arc<Caller>,
}

/// A request, for as long as it waits for one host function.
pub(super) struct Caller(Weak<Running>);

impl Running {
    /// What the requests of its present host function have as their `parent`.
    pub fn as_parent(&self) -> Option<Weak<Caller>> {
        let call = self.host_call();
        call.as_ref().map(|call| Arc::downgrade(&call.caller))
    }

    /// The request whose host function made this one, and has not yet answered.
    pub fn caller(&self) -> Option<Arc<Self>> {
        self.parent.as_ref()?.upgrade()?.0.upgrade()
    }

    pub fn awaits_host(&self) -> bool {
        self.host_call().is_some()
    }

    /// An answer can cross with the end of its call, so one that nothing waits for is no error.
    pub fn answer(&self, answer: Result<Value, String>) {
        if let Some(call) = self.host_call().take() {
            let _ = call.answer.send(answer);
        }
    }

    pub fn charge(&self, fuel: u64) {
        let spent = |call: &HostCall| call.context.charge(fuel).is_err();
        if self.host_call().as_ref().is_some_and(spent) {
            // This only ends the wait. A call reports the first reason that it had to stop.
            self.cancel.cancel();
        }
    }

    fn host_call(&self) -> MutexGuard<'_, Option<HostCall>> {
        lock(&self.host_call)
    }
}

fn tell(message: &Outgoing, value: Option<&Value>) -> io::Result<()> {
    let send = |running: &Arc<Running>| {
        frame::encode(running.id, message, value).map(|frame| running.outbox.send(frame))
    };
    CURRENT.try_with(send).map_err(io::Error::other)?
}

/// Has the client run its function `name`.
pub(super) async fn call_host(
    name: Arc<str>,
    context: HostContext,
    args: Vec<Value>,
) -> HostResult<Value> {
    let (answer, answered) = oneshot::channel();
    CURRENT.try_with(|running| {
        *running.host_call() = Some(HostCall {
            context,
            answer,
            caller: Arc::new(Caller(Arc::downgrade(running))),
        });
    })?;
    tell(&Outgoing::Host { name: &name }, Some(&Value::Array(args)))?;
    Ok(answered.await??)
}

pub(super) fn send_output(stream: OutputStream, bytes: &[u8]) -> io::Result<()> {
    let stream = match stream {
        OutputStream::Stdout => "stdout",
        OutputStream::Stderr => "stderr",
    };
    let bytes = Bytes::new(bytes);
    tell(&Outgoing::Output { stream, bytes }, None)
}

pub(super) fn send_audit(record: &AuditRecord) -> io::Result<()> {
    let since_epoch = record.time.duration_since(UNIX_EPOCH).unwrap_or_default();
    let message = Outgoing::Audit {
        time_ms: since_epoch.as_millis().try_into().unwrap_or(u64::MAX),
        operation: record.operation,
        target: &record.target,
        allowed: record.allowed,
    };
    tell(&message, None)
}
