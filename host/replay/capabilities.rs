//! Puts the journal, if there is one, between the guest and each of our own interfaces.

use std::sync::Arc;

use wasmtime::component::{HasData, Linker};

use super::Question;
use crate::sandbox::wit::types::Failure;
use crate::sandbox::wit::{embedder, files, http, kv, modules, processes, time, types, variables};
use crate::sandbox::{Fault, Host, Stop};

struct Journaled<'a>(&'a mut Host);

impl HasData for Journaled<'static> {
    type Data<'a> = Journaled<'a>;
}

impl types::Host for Journaled<'_> {
    fn convert_failure(&mut self, fault: Fault) -> wasmtime::Result<Failure> {
        self.0.convert_failure(fault)
    }
}

/// A host function's result, taken apart into what the guest gets and what stops it.
trait Reply: Sized {
    type Answer;
    fn split(self) -> Result<Self::Answer, Stop>;
    fn join(parts: Result<Self::Answer, Stop>) -> Self;
}

impl<T> Reply for Result<T, Fault> {
    type Answer = Result<T, Failure>;

    fn split(self) -> Result<Self::Answer, Stop> {
        match self {
            Ok(value) => Ok(Ok(value)),
            Err(Fault::Failed(failure)) => Ok(Err(failure)),
            Err(Fault::Stopped(stop)) => Err(stop),
        }
    }

    fn join(parts: Result<Self::Answer, Stop>) -> Self {
        parts?.map_err(Fault::Failed)
    }
}

impl<T> Reply for wasmtime::Result<T> {
    type Answer = T;

    fn split(self) -> Result<T, Stop> {
        self.map_err(|trap| {
            trap.downcast()
                .unwrap_or_else(|other| Stop::Broken(other.to_string()))
        })
    }

    fn join(parts: Result<T, Stop>) -> Self {
        Ok(parts?)
    }
}

/// After `=>` comes the argument that names the call's subject in messages.
macro_rules! journaled {
    ($($interface:ident { $($function:ident($($argument:ident: $type:ty),*) -> $reply:ty $(=> $subject:expr)?;)* })*) => {
        $(impl $interface::Host for Journaled<'_> {
            $(async fn $function(&mut self, $($argument: $type),*) -> $reply {
                let host = &mut *self.0;
                if host.gate.blueprint.options.journal.is_none() {
                    return $interface::Host::$function(host, $($argument),*).await;
                }
                // Boxed, so that calls with no journal do not carry this future's size.
                Box::pin(async move {
                    let gate = Arc::clone(&host.gate);
                    let question = Question::call(
                        concat!(stringify!($interface), ".", stringify!($function)),
                        None $(.or(Some(&$subject[..])))?,
                        &($(&$argument,)*),
                    );
                    let ask = async { $interface::Host::$function(host, $($argument),*).await.split() };
                    Reply::join(gate.journaled(|| question, ask).await)
                })
                .await
            })*
        })*

        /// Links every interface through which something comes from outside.
        pub(crate) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
            $($interface::add_to_linker::<_, Journaled<'static>>(linker, |host| Journaled(host))?;)*
            Ok(())
        }
    };
}

type Checked<T> = Result<T, Fault>;

journaled! {
    files {
        read(path: String) -> Checked<Vec<u8>> => path;
        write(path: String, data: Vec<u8>, mode: files::WriteMode) -> Checked<bool> => path;
        stat(path: String, links: files::Links) -> Checked<files::Metadata> => path;
        canonicalize(path: String) -> Checked<String> => path;
        list_directory(path: String) -> Checked<Vec<String>> => path;
        walk(path: String) -> Checked<Vec<String>> => path;
        make_directory(path: String) -> Checked<()> => path;
        remove(path: String, what: files::Removal) -> Checked<()> => path;
        copy(source: String, target: String) -> Checked<()> => source;
        rename(source: String, target: String, links: files::Links) -> Checked<()> => source;
        temporary(directory: bool) -> Checked<String>;
        working_directory() -> Checked<String>;
        open(path: String, mode: files::OpenMode) -> Checked<files::Handle> => path;
        read_chunk(file: files::Handle, most: u32) -> Checked<Vec<u8>>;
        write_chunk(file: files::Handle, data: Vec<u8>) -> Checked<()>;
        seek(file: files::Handle, origin: files::Origin, offset: i64) -> Checked<u64>;
        close(file: files::Handle) -> wasmtime::Result<()>;
    }
    modules {
        resolve(name: String) -> Checked<String> => name;
        source(name: String) -> Checked<Vec<u8>> => name;
    }
    variables {
        get(name: String, overlaid: bool) -> Checked<Option<String>> => name;
        all() -> Checked<Vec<(String, String)>>;
        set(name: String, value: Option<String>) -> Checked<()> => name;
    }
    processes {
        run(argv: Vec<String>, options: processes::Options) -> Checked<processes::Output> => argv.join(" ");
        which(name: String) -> Checked<Option<String>> => name;
        shell(command: String) -> Checked<processes::ExitStatus> => command;
        open_pipe(command: String, writing: bool) -> Checked<files::Handle> => command;
        close_pipe(pipe: files::Handle) -> Checked<processes::ExitStatus>;
    }
    time {
        offset_at(zone: Option<String>, unix_seconds: i64) -> Checked<time::ZoneOffset>;
        busy_seconds() -> wasmtime::Result<f64>;
    }
    http {
        send(request: http::Request) -> Checked<http::Response> => request.url;
    }
    kv {
        get(key: String) -> Checked<Option<Vec<u8>>> => key;
        set(key: String, value: Vec<u8>) -> Checked<()> => key;
        delete(key: String) -> Checked<bool> => key;
        keys(prefix: String) -> Checked<Vec<String>> => prefix;
        increment(key: String, amount: i64) -> Checked<i64> => key;
    }
    embedder {
        call(name: String, args: Vec<u8>) -> wasmtime::Result<Result<Vec<u8>, String>> => name;
    }
}
