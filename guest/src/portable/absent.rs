//! What WASI has no way to offer.

use super::{Failure, wit};

fn refuse<T>(subject: &str, things: &str) -> Result<T, Failure> {
    Err(Failure::Denied(format!(
        "{} is not granted — no {things} are (this host offers none)",
        crate::failure::quoted(subject)
    )))
}

pub mod access {
    use super::Failure;
    pub use super::wit::access::Kind;

    pub fn check(_: Kind) -> Result<(), Failure> {
        Err(Failure::Denied("this host has withheld that access".into()))
    }
}

/// Another host would not fetch a batch after a trap, so there is never room for one.
pub mod output {
    use super::Failure;

    pub fn room() -> u32 {
        0
    }

    pub fn deliver(_: u32, _: &[u8]) -> Result<(), Failure> {
        Err(Failure::Invalid("this host takes no batches".into()))
    }
}

pub mod processes {
    use super::Failure;
    pub use super::wit::processes::{ExitStatus, Handle, Options, Output};

    fn refuse<T>(program: &str) -> Result<T, Failure> {
        super::refuse(program, "executables")
    }

    pub fn run(argv: &[String], _: &Options) -> Result<Output, Failure> {
        refuse(argv.first().map_or("", String::as_str))
    }

    pub fn which(name: &str) -> Result<Option<String>, Failure> {
        refuse(name)
    }

    pub fn shell(_: &str) -> Result<ExitStatus, Failure> {
        refuse("sh")
    }

    pub fn open_pipe(_: &str, _: bool) -> Result<Handle, Failure> {
        refuse("sh")
    }

    pub fn close_pipe(_: Handle) -> Result<ExitStatus, Failure> {
        refuse("sh")
    }
}

pub mod http {
    pub use super::wit::http::{Exchange, Request, Response};
    use super::{Failure, refuse};

    pub fn send(request: &Request) -> Result<Response, Failure> {
        refuse(&request.url, "hosts")
    }

    pub fn send_all(exchanges: &[Exchange]) -> Result<Vec<Result<Response, Failure>>, Failure> {
        Ok(exchanges.iter().map(|one| send(&one.request)).collect())
    }
}

pub mod signing {
    pub use super::wit::signing::Digest;
    use super::{Failure, refuse};

    pub fn sign(key: &str, _: Digest, _: &[u8]) -> Result<Vec<u8>, Failure> {
        refuse(key, "secrets")
    }

    pub fn verify(key: &str, _: Digest, _: &[u8], _: &[u8]) -> Result<bool, Failure> {
        refuse(key, "secrets")
    }
}

pub mod kv {
    use super::Failure;

    fn refuse<T>(key: &str) -> Result<T, Failure> {
        super::refuse(key, "key-value stores")
    }

    pub fn get(key: &str) -> Result<Option<Vec<u8>>, Failure> {
        refuse(key)
    }

    pub fn set(key: &str, _: &[u8]) -> Result<(), Failure> {
        refuse(key)
    }

    pub fn set_expiring(key: &str, _: &[u8], _: u64) -> Result<(), Failure> {
        refuse(key)
    }

    pub fn compare_and_set(
        key: &str,
        _: Option<&[u8]>,
        _: Option<&[u8]>,
        _: Option<u64>,
    ) -> Result<bool, Failure> {
        refuse(key)
    }

    pub fn increment_expiring(key: &str, _: i64, _: u64) -> Result<i64, Failure> {
        refuse(key)
    }

    pub fn page(prefix: &str, _: &str, _: u32) -> Result<(Vec<String>, bool), Failure> {
        refuse(prefix)
    }

    pub fn delete(key: &str) -> Result<bool, Failure> {
        refuse(key)
    }

    pub fn keys(prefix: &str) -> Result<Vec<String>, Failure> {
        refuse(prefix)
    }

    pub fn increment(key: &str, _: i64) -> Result<i64, Failure> {
        refuse(key)
    }
}

pub mod tools {
    use super::{Failure, refuse};

    pub fn call(server: &str, _: &str, _: &[u8]) -> Result<Vec<u8>, Failure> {
        refuse(server, "tools")
    }

    pub fn names(_: Option<&str>) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }
}

/// Samples are due by fuel, which only a host can read.
pub mod profiler {
    pub fn due() -> bool {
        false
    }

    pub fn sample(_: &str) {}
}

#[cfg(feature = "command")]
pub mod embedder {
    pub fn call(_: &str, _: &[u8]) -> Result<Vec<u8>, String> {
        Err("a packed script has no host functions".into())
    }
}
