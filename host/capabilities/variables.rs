//! Environment variables, and the script's overlay on them.

use std::collections::BTreeMap;

use crate::sandbox::wit::variables;
use crate::sandbox::{BYTE, CALL, Fault, Host, Need, per};

/// The bookkeeping for one name in the overlay.
const ENTRY_BYTES: usize = 96;

pub(super) fn check_assignment(name: &str, value: Option<&str>) -> Result<(), Fault> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err(Fault::invalid(
            "a variable's name cannot be empty or hold `=` or a NUL byte",
        ));
    }
    if value.is_some_and(|value| value.contains('\0')) {
        return Err(Fault::invalid("a variable's value cannot hold a NUL byte"));
    }
    Ok(())
}

/// As in airsl, a value that is not UTF-8 counts as unset.
fn host_variable(name: &str) -> Option<String> {
    check_assignment(name, None).ok()?;
    std::env::var(name).ok()
}

impl variables::Host for Host {
    async fn get(&mut self, name: String, overlaid: bool) -> Result<Option<String>, Fault> {
        let gate = &self.gate;
        gate.pass(&[&name], async {
            gate.permit("env.get", Need::Variable(&name))?;
            let set = self.carried.overlay.get(&name).filter(|_| overlaid);
            let value = set.cloned().unwrap_or_else(|| host_variable(&name));
            gate.charge(per(BYTE, value.as_ref().map_or(0, String::len)))?;
            Ok(value)
        })
        .await
    }

    async fn all(&mut self) -> Result<Vec<(String, String)>, Fault> {
        let gate = &self.gate;
        gate.pass(&[], async {
            let grants = gate.blueprint.policy.grants();
            let mut all: BTreeMap<String, Option<String>> = if grants.is_unrestricted() {
                std::env::vars_os()
                    .filter_map(|(name, value)| {
                        Some((name.into_string().ok()?, value.into_string().ok()))
                    })
                    .collect()
            } else {
                grants
                    .variables()
                    .map(|name| (name.into(), host_variable(name)))
                    .collect()
            };
            all.extend(self.carried.overlay.clone());
            gate.charge(per(CALL, all.len()))?;
            let set: Vec<_> = all
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)))
                .collect();
            for (name, value) in &set {
                gate.permit("env.get", Need::Variable(name))?;
                gate.charge(per(BYTE, name.len() + value.len()))?;
            }
            Ok(set)
        })
        .await
    }

    async fn set(&mut self, name: String, value: Option<String>) -> Result<(), Fault> {
        let (gate, carried) = (&self.gate, &mut self.carried);
        gate.pass(&[&name], async {
            let size = |value: &Option<String>| {
                ENTRY_BYTES + name.len() + value.as_ref().map_or(0, String::len)
            };
            gate.charge(per(BYTE, size(&value)))?;
            gate.permit("env.set", Need::Variable(&name))?;
            check_assignment(&name, value.as_deref())?;
            let total =
                carried.overlay_bytes - carried.overlay.get(&name).map_or(0, size) + size(&value);
            if total > gate.buffer_limit() {
                return Err(Fault::TOO_LARGE);
            }
            carried.overlay_bytes = total;
            carried.overlay.insert(name.clone(), value);
            Ok(())
        })
        .await
    }
}
