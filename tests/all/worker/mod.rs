//! `airsl-wasm worker`, through a client that is written from the manual's page.

mod lifetime;
mod protocol;

use std::io::{Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use airsl_wasm::Value;
use serde::Deserialize;
use serde_bytes::ByteBuf;
use serde_json::{Value as Json, json};

use crate::support::BINARY;

const ENGINE: u64 = 1;

struct Client {
    process: Child,
    input: Option<ChildStdin>,
    output: ChildStdout,
}

/// The fields of any message from the worker, with its frame's id and value.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Frame {
    id: u64,
    r#type: String,
    protocol: u32,
    name: String,
    bytes: ByteBuf,
    target: String,
    error: Json,
    usage: Json,
    value: Option<Value>,
}

impl Client {
    fn start(flags: &[&str]) -> Self {
        Self::of(Command::new(BINARY).arg("worker").args(flags))
    }

    fn of(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = piped.spawn().unwrap();
        let mut client = Self {
            input: process.stdin.take(),
            output: process.stdout.take().unwrap(),
            process,
        };
        let hello = client.receive();
        assert_eq!((hello.id, &*hello.r#type, hello.protocol), (0, "hello", 1));
        client
    }

    fn send_bytes(&mut self, id: u64, message: &[u8], value: &[u8]) {
        let length = |part: &[u8]| u32::try_from(part.len()).unwrap().to_be_bytes();
        let frame = [
            &id.to_be_bytes()[..],
            &length(message),
            &length(value),
            message,
            value,
        ];
        self.input
            .as_mut()
            .unwrap()
            .write_all(&frame.concat())
            .unwrap();
    }

    fn send(&mut self, id: u64, message: Json) {
        self.send_bytes(id, &pack(&message), &[]);
    }

    fn receive(&mut self) -> Frame {
        let mut read = |length| {
            let mut bytes = vec![0; length];
            self.output.read_exact(&mut bytes).unwrap();
            bytes
        };
        let id = u64::from_be_bytes(read(8).try_into().unwrap());
        let lengths = [(); 2].map(|()| u32::from_be_bytes(read(4).try_into().unwrap()));
        let [message, value] = lengths.map(|length| read(length as usize));
        Frame {
            id,
            value: (!value.is_empty()).then(|| rmp_serde::from_slice(&value).unwrap()),
            ..rmp_serde::from_slice(&message).unwrap()
        }
    }

    /// Sends a request, and gives the next frame, which must be about it.
    fn ask(&mut self, id: u64, message: Json) -> Frame {
        self.send(id, message);
        let frame = self.receive();
        assert_eq!(frame.id, id, "{frame:?}");
        frame
    }

    /// Opens [`ENGINE`], unless `settings` names another handle.
    fn open(&mut self, mut settings: Json) {
        settings["type"] = "open".into();
        let fields = settings.as_object_mut().unwrap();
        fields.entry("handle").or_insert(ENGINE.into());
        self.ask(u64::MAX, settings).results();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.input = None;
        self.process.wait().unwrap();
    }
}

impl Frame {
    #[track_caller]
    fn results(self) -> Json {
        assert_eq!((&*self.r#type, &self.error), ("done", &Json::Null));
        self.value.map_or(json!([]), |value| value.to().unwrap())
    }

    #[track_caller]
    fn fails(self, kind: &str, fragment: &str) {
        assert_eq!(self.error["kind"], kind, "{self:?}");
        let message = self.error["message"].as_str().unwrap();
        assert!(message.contains(fragment), "{self:?}");
    }
}

fn pack(value: &impl serde::Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).unwrap()
}

fn eval(source: &str) -> Json {
    json!({ "type": "eval", "handle": ENGINE, "source": source })
}
