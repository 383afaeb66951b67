//! The key-value store.

use crate::sandbox::wit::kv;
use crate::sandbox::{Fault, Host};

fn absent<T>() -> Result<T, Fault> {
    Err(Fault::invalid("this host has no key-value store"))
}

impl kv::Host for Host {
    async fn get(&mut self, _: String) -> Result<Option<Vec<u8>>, Fault> {
        absent()
    }

    async fn set(&mut self, _: String, _: Vec<u8>) -> Result<(), Fault> {
        absent()
    }

    async fn delete(&mut self, _: String) -> Result<bool, Fault> {
        absent()
    }

    async fn keys(&mut self, _: String) -> Result<Vec<String>, Fault> {
        absent()
    }

    async fn increment(&mut self, _: String, _: i64) -> Result<i64, Fault> {
        absent()
    }
}
