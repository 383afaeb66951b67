//! The key-value store.

use std::time::Duration;

use crate::sandbox::gate::storage::{GrantedKey, Key};
use crate::sandbox::wit::kv;
use crate::sandbox::{BYTE, CALL, DURABLE_WRITE, Fault, Gate, Host, SYSTEM_CALL, per};
use crate::store::kv::StoreError;

const KEYS_AT_A_TIME: usize = 1000;
/// What a listed key takes up besides its text.
const KEY_OVERHEAD_BYTES: usize = 32;
/// Locking, searching and unlocking.
const LOOKUP: u64 = 4 * SYSTEM_CALL;
/// The longest 64-bit integer, in decimal.
const INTEGER_BYTES: usize = 20;
const LONGEST_TTL: Duration = Duration::from_secs(100 * 366 * 86_400);

fn granted_key<'a>(
    gate: &'a Gate,
    operation: &'static str,
    key: &'a str,
) -> Result<GrantedKey<'a>, Fault> {
    let granted = gate.permit(operation, Key(key))?;
    gate.charge(LOOKUP)?;
    if key.is_empty() {
        return Err(Fault::invalid("a key cannot be empty"));
    }
    Ok(granted)
}

async fn ask<T>(
    gate: &Gate,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, Fault> {
    gate.wait(work)
        .await?
        .map_err(|error| Fault::invalid(error.to_string()))
}

fn pay_for_write(gate: &Gate, bytes: usize) -> Result<(), Fault> {
    gate.charge(DURABLE_WRITE)?;
    Ok(gate.meter().take_disk(bytes as u64)?)
}

fn time_to_live(milliseconds: u64) -> Result<Duration, Fault> {
    Some(Duration::from_millis(milliseconds))
        .filter(|ttl| !ttl.is_zero() && *ttl <= LONGEST_TTL)
        .ok_or_else(|| Fault::invalid("`ttl` must be above 0 and at most 100 years"))
}

/// Gives the bytes that the keys take up.
fn pay_for_keys(gate: &Gate, keys: &[String]) -> Result<usize, Fault> {
    let bytes = keys.iter().map(|key| key.len() + KEY_OVERHEAD_BYTES).sum();
    gate.charge(per(CALL, keys.len()) + per(BYTE, bytes))?;
    Ok(bytes)
}

async fn list_page(
    gate: &Gate,
    prefix: &str,
    after: &str,
    most: usize,
) -> Result<(Vec<String>, bool), Fault> {
    let GrantedKey {
        store,
        grant,
        key: prefix,
    } = gate.permit("kv.list", Key(prefix))?;
    gate.charge(LOOKUP)?;
    if !(1..=KEYS_AT_A_TIME).contains(&most) {
        return Err(Fault::invalid(format!(
            "`limit` must be from 1 to {KEYS_AT_A_TIME}"
        )));
    }
    let mut keys = ask(gate, store.keys(grant, prefix, after, most + 1)).await?;
    if pay_for_keys(gate, &keys)? > gate.buffer_limit() {
        return Err(Fault::TOO_LARGE);
    }
    let has_more = keys.len() > most;
    keys.truncate(most);
    Ok((keys, has_more))
}

async fn list(gate: &Gate, prefix: &str) -> Result<Vec<String>, Fault> {
    let GrantedKey {
        store,
        grant,
        key: prefix,
    } = gate.permit("kv.list", Key(prefix))?;
    gate.charge(LOOKUP)?;
    let (mut keys, mut held) = (Vec::<String>::new(), 0);
    loop {
        let after = keys.last().map_or("", String::as_str);
        let page = ask(gate, store.keys(grant, prefix, after, KEYS_AT_A_TIME)).await?;
        held += pay_for_keys(gate, &page)?;
        if held > gate.buffer_limit() {
            return Err(Fault::TOO_LARGE);
        }
        let is_last = page.len() < KEYS_AT_A_TIME;
        keys.extend(page);
        if is_last {
            return Ok(keys);
        }
        gate.take_turns().await;
    }
}

impl kv::Host for Host {
    async fn get(&mut self, key: String) -> Result<Option<Vec<u8>>, Fault> {
        let gate = &self.gate;
        let call = gate.call("kv.get", &(&key,)).naming(&[&key]);
        call.serve(async {
            let GrantedKey { store, grant, key } = granted_key(gate, "kv.get", &key)?;
            let value = ask(gate, store.get(grant, key)).await?;
            let length = value.as_ref().map_or(0, Vec::len);
            gate.charge(per(BYTE, length))?;
            if length > gate.buffer_limit() {
                return Err(Fault::TOO_LARGE);
            }
            Ok(value)
        })
        .await
    }

    async fn set(&mut self, key: String, value: Vec<u8>) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate.call("kv.set", &(&key, &value)).naming(&[&key]);
        call.costing(per(BYTE, value.len()))
            .serve(async {
                let GrantedKey { store, grant, key } = granted_key(gate, "kv.set", &key)?;
                pay_for_write(gate, key.len() + value.len())?;
                ask(gate, store.set(grant, key, &value)).await
            })
            .await
    }

    async fn delete(&mut self, key: String) -> Result<bool, Fault> {
        let gate = &self.gate;
        let call = gate.call("kv.delete", &(&key,)).naming(&[&key]);
        call.serve(async {
            let GrantedKey { store, grant, key } = granted_key(gate, "kv.delete", &key)?;
            pay_for_write(gate, 0)?;
            ask(gate, store.delete(grant, key)).await
        })
        .await
    }

    async fn keys(&mut self, prefix: String) -> Result<Vec<String>, Fault> {
        let call = self.gate.call("kv.keys", &(&prefix,)).naming(&[&prefix]);
        call.serve(list(&self.gate, &prefix)).await
    }

    async fn increment(&mut self, key: String, amount: i64) -> Result<i64, Fault> {
        let gate = &self.gate;
        let call = gate.call("kv.increment", &(&key, amount)).naming(&[&key]);
        call.serve(async {
            let GrantedKey { store, grant, key } = granted_key(gate, "kv.increment", &key)?;
            pay_for_write(gate, key.len() + INTEGER_BYTES)?;
            ask(gate, store.increment(grant, key, amount)).await
        })
        .await
    }

    async fn set_expiring(
        &mut self,
        key: String,
        value: Vec<u8>,
        ttl_ms: u64,
    ) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate
            .call("kv.set_expiring", &(&key, &value, ttl_ms))
            .naming(&[&key]);
        call.costing(per(BYTE, value.len()))
            .serve(async {
                let GrantedKey { store, grant, key } = granted_key(gate, "kv.set", &key)?;
                let ttl = time_to_live(ttl_ms)?;
                pay_for_write(gate, key.len() + value.len())?;
                ask(gate, store.set_expiring(grant, key, &value, ttl)).await
            })
            .await
    }

    async fn increment_expiring(
        &mut self,
        key: String,
        amount: i64,
        ttl_ms: u64,
    ) -> Result<i64, Fault> {
        let gate = &self.gate;
        let call = gate
            .call("kv.increment_expiring", &(&key, amount, ttl_ms))
            .naming(&[&key]);
        call.serve(async {
            let GrantedKey { store, grant, key } = granted_key(gate, "kv.increment", &key)?;
            let ttl = time_to_live(ttl_ms)?;
            pay_for_write(gate, key.len() + INTEGER_BYTES)?;
            ask(gate, store.increment_expiring(grant, key, amount, ttl)).await
        })
        .await
    }

    async fn compare_and_set(
        &mut self,
        key: String,
        expected: Option<Vec<u8>>,
        value: Option<Vec<u8>>,
        ttl_ms: Option<u64>,
    ) -> Result<bool, Fault> {
        let gate = &self.gate;
        let call = gate.call("kv.compare_and_set", &(&key, &expected, &value, ttl_ms));
        let (expected, value) = (expected.as_deref(), value.as_deref());
        let [expected_bytes, value_bytes] =
            [expected, value].map(|bytes| bytes.map_or(0, <[u8]>::len));
        call.naming(&[&key])
            .costing(per(BYTE, expected_bytes + value_bytes))
            .serve(async {
                let GrantedKey { store, grant, key } =
                    granted_key(gate, "kv.compare_and_set", &key)?;
                let ttl = ttl_ms.map(time_to_live).transpose()?;
                pay_for_write(gate, key.len() + value_bytes)?;
                ask(
                    gate,
                    store.compare_and_set(grant, key, expected, value, ttl),
                )
                .await
            })
            .await
    }

    async fn page(
        &mut self,
        prefix: String,
        after: String,
        most: u32,
    ) -> Result<(Vec<String>, bool), Fault> {
        let gate = &self.gate;
        let call = gate
            .call("kv.page", &(&prefix, &after, most))
            .naming(&[&prefix, &after]);
        call.serve(list_page(gate, &prefix, &after, most as usize))
            .await
    }
}
