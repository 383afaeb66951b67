//! The `bulk` export: requests, reports and host calls, with their bytes in base64 pieces.

use std::cell::{Cell, RefCell};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::bindings::exports::airsl::wasm::bulk::Guest;
use super::extended::{self, Report};
use super::sandbox::{Ending, Request, ScriptError};
use crate::Component;

/// Small, so that a large value is never held as text as well.
const PIECE_BYTES: usize = 3 << 18;

thread_local! {
    static GIVEN: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    /// The bytes of the last report, and how many of them have been taken.
    static REPORTED: RefCell<(Vec<u8>, usize)> = const { RefCell::new((Vec::new(), 0)) };
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// A host that sends anything but base64 is broken, and gets a trap.
fn add_piece(bytes: &mut Vec<u8>, piece: &str) {
    let decoded = STANDARD.decode(piece).expect("a piece is base64");
    // Doubling would take a large value past the bound on memory.
    if bytes.capacity() - bytes.len() < decoded.len() {
        bytes.reserve_exact(decoded.len().max(bytes.len() / 8));
    }
    bytes.extend_from_slice(&decoded);
}

impl Guest for Component {
    fn give(piece: String) {
        GIVEN.with_borrow_mut(|given| add_piece(given, &piece));
    }

    fn run(
        mut request: Request,
        last_piece: String,
        instructions: Option<u64>,
    ) -> (String, String) {
        REPORTED.take();
        Self::give(last_piece);
        let given = GIVEN.take();
        match &mut request {
            Request::Execute(chunk)
            | Request::Eval(chunk)
            | Request::Load(chunk)
            | Request::Check(chunk) => chunk.source = given,
            Request::Invoke(call) | Request::Call(call) => call.args = given,
            Request::Dispatch(event) => event.payload = given,
            Request::Finish => {}
        }
        IS_RUNNING.set(true);
        let report = <Self as extended::Guest>::run(request, instructions);
        IS_RUNNING.set(false);
        let (summary, bytes) = split(report);
        REPORTED.set((bytes, 0));
        (summary, Self::take())
    }

    fn take() -> String {
        REPORTED.with_borrow_mut(|(bytes, taken)| {
            let end = bytes.len().min(*taken + PIECE_BYTES);
            let piece = STANDARD.encode(&bytes[*taken..end]);
            *taken = end;
            if end == bytes.len() {
                (*bytes, *taken) = (Vec::new(), 0);
            }
            piece
        })
    }
}

/// A report as its JSON object and its bytes.
fn split(report: Report) -> (String, Vec<u8>) {
    let mut bytes = Vec::new();
    let (ending, mut summary) = match report.outcome.ending {
        Ending::Returned(answer) => {
            bytes = answer;
            ("returned", json!({}))
        }
        Ending::SyntaxError(error) => ("syntax-error", describe(error)),
        Ending::RuntimeError(error) => ("runtime-error", describe(error)),
        Ending::Denied(error) => ("denied", describe(error)),
        Ending::OutOfInstructions(frames) => ("out-of-instructions", json!({"traceback": frames})),
        Ending::OutOfMemory(frames) => ("out-of-memory", json!({"traceback": frames})),
        Ending::Exited(code) => ("exited", json!({"code": code})),
    };
    let further = report.further_results.unwrap_or_else(|reason| {
        summary["further-error"] = reason.into();
        Vec::new()
    });
    summary["ending"] = ending.into();
    summary["instructions"] = report.outcome.instructions.into();
    summary["peak-memory"] = report.outcome.peak_memory.into();
    summary["result-count"] = report.result_count.into();
    summary["lengths"] = json!([bytes.len(), further.len(), report.raised.len()]);
    bytes.reserve_exact(further.len() + report.raised.len());
    bytes.extend(further);
    bytes.extend(report.raised);
    (summary.to_string(), bytes)
}

fn describe(error: ScriptError) -> serde_json::Value {
    json!({"message": error.message, "traceback": error.traceback})
}

/// The embedder's functions. Outside `bulk.run` this is the plain import.
pub mod embedder {
    use super::super::bindings::airsl::wasm::embedder::call as call_host;
    use super::{Engine, IS_RUNNING, PIECE_BYTES, STANDARD, add_piece};

    /// Up to here, a list costs less than one more call.
    const SMALL_BYTES: usize = 64;

    pub fn call(name: &str, mut args: &[u8]) -> Result<Vec<u8>, String> {
        if !IS_RUNNING.get() {
            return call_host(name, args);
        }
        if args.len() > SMALL_BYTES {
            for piece in std::mem::take(&mut args).chunks(PIECE_BYTES) {
                call_host(&STANDARD.encode(piece), &[])?;
            }
        }
        let mut answer = call_host(name, args)?;
        if answer.is_empty() {
            while let Some(piece) = call_host("", &[]).err().filter(|piece| !piece.is_empty()) {
                add_piece(&mut answer, &piece);
            }
        }
        Ok(answer)
    }
}
