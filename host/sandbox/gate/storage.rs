//! The key-value store. A grant is one namespace, with all its keys.

use std::borrow::Cow;

use super::need::{Denial, Need, Passed};
use super::{Fault, Gate};
use crate::base::advice;
use crate::policy::KvGrant;
use crate::policy::parts::KV;
use crate::store::kv::Store;

/// Using this key, or the keys that start with it.
pub(crate) struct Key<'a>(pub &'a str);

/// A key that may be used, with the store and the namespace that it is in.
pub(crate) struct GrantedKey<'a> {
    pub store: &'a dyn Store,
    pub grant: &'a KvGrant,
    pub key: &'a str,
}

impl<'g> Need<'g> for Key<'g> {
    type Permit = GrantedKey<'g>;

    fn target(&self) -> Cow<'_, str> {
        self.0.into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        let lacking = || Denial::lacking(KV, "no key-value store is granted", "it");
        gate.grants().kv().is_none().then(lacking)
    }

    fn into_permit(self, gate: &'g Gate, _: Passed) -> Result<Self::Permit, Fault> {
        let store = gate.rules().added.kv_store.as_deref();
        let (store, grant) = store.zip(gate.grants().kv()).ok_or_else(|| {
            let hint = advice::hint("name one with", KV);
            Fault::invalid(format!(
                "the grant names no file, and this host has no store of its own{hint}"
            ))
        })?;
        let key = self.0;
        Ok(GrantedKey { store, grant, key })
    }
}
