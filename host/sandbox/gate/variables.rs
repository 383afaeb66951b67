//! Environment variables, and the script's overlay on them. One grant covers getting and setting.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::need::{Denial, Need, Passed};
use super::{Fault, Gate};
use crate::policy::parts::ENV_READ;
use crate::sandbox::{CALL, per};

/// The bookkeeping for one name in the overlay.
const ENTRY_BYTES: usize = 96;

/// Getting or setting the variable of this name.
pub(crate) struct Variable<'a>(pub &'a str);

pub(crate) struct GrantedVariable<'a>(&'a str);

/// A value for a variable that is granted.
pub(crate) struct Assignment<'a> {
    pub(super) name: &'a str,
    pub(super) value: &'a str,
}

/// What `env.set` did. It never changes the host's own environment.
#[derive(Clone, Default)]
pub(crate) struct Overlay {
    /// `None` hides a variable.
    pub(super) values: BTreeMap<String, Option<String>>,
    pub(super) bytes: usize,
}

impl<'a> Need<'_> for Variable<'a> {
    type Permit = GrantedVariable<'a>;

    fn target(&self) -> Cow<'_, str> {
        self.0.into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        let (grants, nouns) = (gate.grants(), ("names", "environment variables"));
        (!grants.can_use_variable(self.0)).then(|| {
            let granted: Vec<_> = grants.variable_patterns().collect();
            Denial::unlisted(ENV_READ, self.0, nouns, granted.iter().map(String::as_str))
        })
    }

    fn into_permit(self, _: &Gate, _: Passed) -> Result<Self::Permit, Fault> {
        Ok(GrantedVariable(self.0))
    }
}

impl<'a> GrantedVariable<'a> {
    /// Its value in `overlay`, or else the host's.
    pub fn get(&self, overlay: Option<&Overlay>) -> Option<String> {
        value_of(self.0, overlay)
    }

    /// Sets it in `overlay`, which may hold no more than the memory limit.
    pub fn set(
        &self,
        gate: &Gate,
        overlay: &mut Overlay,
        value: Option<String>,
    ) -> Result<(), Fault> {
        check_assignment(self.0, value.as_deref())?;
        let old = overlay.values.get(self.0);
        let size = |value: &Option<String>| Overlay::entry_bytes(self.0, value.as_deref());
        let total = overlay.bytes - old.map_or(0, size) + size(&value);
        if total > gate.buffer_limit() {
            return Err(Fault::TOO_LARGE);
        }
        overlay.bytes = total;
        overlay.values.insert(self.0.into(), value);
        Ok(())
    }

    /// A value for one child process.
    pub fn assign(&self, value: &'a str) -> Result<Assignment<'a>, Fault> {
        check_assignment(self.0, Some(value))?;
        Ok(Assignment {
            name: self.0,
            value,
        })
    }
}

impl Overlay {
    /// What an entry counts for against the memory limit.
    pub fn entry_bytes(name: &str, value: Option<&str>) -> usize {
        ENTRY_BYTES + name.len() + value.map_or(0, str::len)
    }
}

impl Gate {
    /// The names that are granted one by one, and those of the host's variables that are granted otherwise.
    pub(super) fn granted_variables(&self) -> BTreeSet<String> {
        let grants = self.grants();
        let mut names: BTreeSet<_> = grants.variables().map(Into::into).collect();
        if grants.is_unrestricted() || grants.variable_prefixes().next().is_some() {
            let all = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
            names.extend(all.filter(|name| grants.can_use_variable(name)));
        }
        names
    }

    /// The names of the granted variables that are set, sorted. Each value still takes a permit.
    pub fn set_variables(&self, overlay: &Overlay) -> Result<Vec<String>, Fault> {
        let mut names = self.granted_variables();
        names.extend(overlay.values.keys().cloned());
        self.charge(per(CALL, names.len()))?;
        let is_set = |name: &String| value_of(name, Some(overlay)).is_some();
        Ok(names.into_iter().filter(is_set).collect())
    }
}

fn value_of(name: &str, overlay: Option<&Overlay>) -> Option<String> {
    if let Some(set) = overlay.and_then(|overlay| overlay.values.get(name)) {
        return set.clone();
    }
    check_assignment(name, None).ok()?;
    // As in airsl, a value that is not UTF-8 counts as unset.
    std::env::var(name).ok()
}

fn check_assignment(name: &str, value: Option<&str>) -> Result<(), Fault> {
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
