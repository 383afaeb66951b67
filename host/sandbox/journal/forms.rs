//! The stored form of each type of `wit/` that a journal keeps.
//!
//! The names here, and not the WIT's, are what a recording holds. Changing a type in the WIT makes
//! this file fail to compile. Then add to its form, give each new field `#[serde(default)]`, and
//! keep a renamed one's stored name with `#[serde(rename)]`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::sandbox::wit::{entries, files, http, processes, sandbox, signing, time, types};

/// Declares each form, and has the generated type of that path stored in it.
macro_rules! stored_forms {
    ($($path:literal as $generated:ty => $keyword:tt $form:ident $body:tt)*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(remote = $path)]
        $keyword $form $body

        impl Serialize for $generated {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                $form::serialize(self, out)
            }
        }

        impl<'de> Deserialize<'de> for $generated {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $form::deserialize(input)
            }
        }
    )*};
}

stored_forms! {
    "types::IoFailure" as types::IoFailure => struct IoFailure {
        target: String,
        code: i32,
        text: String,
    }

    "types::Failure" as types::Failure => enum Failure {
        Denied(String),
        Io(types::IoFailure),
        TooLarge,
        Invalid(String),
    }

    "files::FileKind" as files::FileKind => enum FileKind {
        File, Directory, Symlink, Other,
    }

    "files::Metadata" as files::Metadata => struct Metadata {
        kind: files::FileKind,
        size: u64,
        modified: i64,
        readonly: bool,
    }

    "files::Links" as files::Links => enum Links {
        Follow, Keep,
    }

    "files::WriteMode" as files::WriteMode => enum WriteMode {
        Replace, Append, Atomic, Exclusive,
    }

    "files::Removal" as files::Removal => enum Removal {
        File, Tree, Entry,
    }

    "files::OpenMode" as files::OpenMode => enum OpenMode {
        Read, Write, Append, ReadUpdate, WriteUpdate, AppendUpdate,
    }

    "files::Origin" as files::Origin => enum Origin {
        Start, Current, End,
    }

    "entries::Attributes" as entries::Attributes => struct Attributes {
        mode: u32,
        device: u64,
        inode: u64,
        links: u64,
        user: u32,
        group: u32,
        special_device: u64,
        accessed: i64,
        modified: i64,
        changed: i64,
        size: u64,
        blocks: u64,
        block_size: u64,
        target: Option<String>,
    }

    "processes::Options" as processes::Options => struct Options {
        stdin: Option<Vec<u8>>,
        cwd: Option<String>,
        env: Vec<(String, String)>,
        timeout_ms: Option<u64>,
    }

    "processes::ExitStatus" as processes::ExitStatus => enum ExitStatus {
        Code(i32),
        Signal(i32),
    }

    "processes::Output" as processes::Output => struct Output {
        stdout: Vec<u8>,
        stderr: Vec<u8>,
        status: processes::ExitStatus,
    }

    "time::ZoneOffset" as time::ZoneOffset => struct ZoneOffset {
        seconds: i32,
        daylight_saving: bool,
        abbreviation: String,
    }

    "http::Request" as http::Request => struct HttpRequest {
        method: String,
        url: String,
        headers: Vec<(String, String)>,
        body: Option<Vec<u8>>,
        timeout_ms: Option<u64>,
    }

    "http::Response" as http::Response => struct HttpResponse {
        status: u16,
        headers: Vec<(String, Vec<u8>)>,
        body: Vec<u8>,
        #[serde(default)]
        saved: Option<u64>,
    }

    "http::Exchange" as http::Exchange => struct HttpExchange {
        request: http::Request,
        follow_redirects: bool,
        save_to: Option<String>,
    }

    "signing::Digest" as signing::Digest => enum Digest {
        Sha1, Sha256, Sha512,
    }

    "sandbox::Language" as sandbox::Language => enum Language {
        Minimal, Restricted, Full,
    }

    "sandbox::Grants" as sandbox::Grants => struct Grants {
        read: Vec<String>,
        write: Vec<String>,
        env: Vec<String>,
        run: Vec<String>,
        unrestricted: bool,
    }

    "sandbox::Settings" as sandbox::Settings => struct Settings {
        language: sandbox::Language,
        root_table: String,
        memory_limit: Option<u64>,
        instruction_limit: Option<u64>,
        grants: sandbox::Grants,
        events: Vec<String>,
        functions: Vec<String>,
        profile: bool,
    }

    "sandbox::Chunk" as sandbox::Chunk => struct Chunk {
        name: String,
        source: Vec<u8>,
        args: Vec<String>,
        can_require: bool,
    }

    "sandbox::FunctionCall" as sandbox::FunctionCall => struct FunctionCall {
        name: String,
        args: Vec<u8>,
    }

    "sandbox::Event" as sandbox::Event => struct Event {
        name: String,
        payload: Vec<u8>,
    }

    "sandbox::Request" as sandbox::Request => enum Request {
        Execute(sandbox::Chunk),
        Eval(sandbox::Chunk),
        Load(sandbox::Chunk),
        Check(sandbox::Chunk),
        Invoke(sandbox::FunctionCall),
        Call(sandbox::FunctionCall),
        Dispatch(sandbox::Event),
        Finish,
    }
}
