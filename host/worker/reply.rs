//! From how a request ended to its last frame.

use std::fmt::Display;

use super::frame;
use super::protocol::{Done, Fault, Outgoing};
use crate::{Error, Run, Value};

#[derive(Default)]
pub(super) struct Reply {
    done: Box<Done>,
    /// The results as a list, or what the script raised.
    value: Option<Value>,
}

impl Reply {
    pub fn results(results: Vec<Value>) -> Self {
        Self {
            done: Box::default(),
            value: Some(Value::Array(results)),
        }
    }

    /// The answer to a frame that the client should not have sent.
    pub fn refusal(reason: impl Display) -> Self {
        Self::failure(Fault::new("protocol", reason), None)
    }

    /// The answer to a request that was cancelled while no script of it was running.
    pub fn cancelled() -> Self {
        Self::failure(Fault::new("cancelled", "the call was cancelled"), None)
    }

    /// The answer to a request that would wait for calls that are waiting for it.
    pub fn deadlock() -> Self {
        let reason = "the call would wait for ever: the engine is busy with a call that is \
                      waiting for the script that made this one";
        Self::failure(Fault::new("deadlock", reason), None)
    }

    fn failure(fault: Fault, raised: Option<Value>) -> Self {
        let done = Done {
            error: Some(fault),
            ..Done::default()
        };
        Self {
            done: Box::new(done),
            value: raised,
        }
    }

    /// A run, with the reply that `success` makes of its result.
    pub fn of<T>(run: Run<T>, success: impl FnOnce(T) -> Self) -> Self {
        let mut reply = run.result.map_or_else(Self::from, success);
        let done = &mut reply.done;
        (done.usage, done.stdout, done.stderr) = (Some(run.usage), run.stdout, run.stderr);
        reply
    }

    /// A run with all that the script returned.
    pub fn of_values(run: Run<Value>) -> Self {
        let count = run.values.len();
        let all = (count > 1).then(|| run.values.to::<Vec<Value>>());
        Self::of(run, |first| match all {
            Some(Ok(all)) => Self::results(all),
            Some(Err(error)) => {
                let mut reply = Self::results(vec![first]);
                reply.done.values_error = Some(error.to_string());
                reply
            }
            None if count == 0 => Self::default(),
            None => Self::results(vec![first]),
        })
    }

    pub fn is_failure(&self) -> bool {
        self.done.error.is_some()
    }

    pub fn into_frame(self, id: u64) -> Vec<u8> {
        let Self { done, value } = self;
        frame::encode(id, &Outgoing::Done(&done), value.as_ref()).unwrap_or_else(|cause| {
            let mut reply = Self::from(Error::Conversion(format!(
                "cannot send the result: {cause}"
            )));
            reply.done.usage = done.usage;
            reply.into_frame(id)
        })
    }
}

impl Fault {
    fn new(kind: &'static str, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            ..Self::default()
        }
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        let report = error.report();
        let fault = Fault {
            kind: report.kind,
            message: report.message,
            traceback: report.traceback,
            file: report.file,
            line: report.line,
            code: match error {
                Error::Exit(code) => Some(code),
                _ => None,
            },
        };
        Self::failure(fault, report.value)
    }
}
