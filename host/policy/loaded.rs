//! A policy that remembers where each of its values came from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::compare::store;
use super::parts::{
    ACCESS, CHILD_ENV, Grant, KV_FILE, KV_NAMESPACE, KV_QUOTA, LANGUAGE, Limit, SEALED,
    UNRESTRICTED, Unit,
};
use super::service::Share;
use super::{Excess, Origin, Policy};

/// One value of a policy. A list gives one of these for each entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// The key in a policy file, such as `limits.memory`.
    pub key: &'static str,
    /// The value in force, with paths resolved.
    pub value: String,
    /// Where it was set.
    pub origin: Origin,
}

/// A [`Policy`], with the origin of each value.
#[derive(Clone, Debug)]
pub struct LoadedPolicy {
    pub(super) policy: Policy,
    /// Of the keys that hold one value.
    pub(super) origins: HashMap<&'static str, Origin>,
    /// Of the entries of lists.
    pub(super) grant_origins: HashMap<(&'static str, String), Origin>,
    pub(super) files: Vec<PathBuf>,
}

impl LoadedPolicy {
    pub(super) fn new(policy: Policy) -> Self {
        Self {
            policy,
            origins: HashMap::new(),
            grant_origins: HashMap::new(),
            files: Vec::new(),
        }
    }

    /// The policy in force.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The policy in force, without its history.
    pub fn into_policy(self) -> Policy {
        self.policy
    }

    /// Every file that was read for it, those of its ceilings too.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path)
    }

    /// Every value in force, and where it came from.
    pub fn settings(&self) -> Vec<Setting> {
        let setting = |(key, value): (_, String)| Setting {
            origin: self.origin(key, &value),
            key,
            value,
        };
        // Most policies are not for a service, so its defaults are left out.
        let shares = Share::ALL
            .into_iter()
            .filter(|share| self.origins.contains_key(share.key()));
        let shares = shares.map(|share| {
            (
                share.key(),
                share.unit().show(self.policy.service.get(share)),
            )
        });
        values(&self.policy)
            .into_iter()
            .chain(shares)
            .map(setting)
            .collect()
    }

    /// As [`Policy::excesses`], with the origin of each.
    pub fn excesses(&self, bound: &Policy) -> Vec<Excess> {
        let mut excesses = self.policy.excesses(bound);
        for excess in &mut excesses {
            excess.origin = Some(self.origin(excess.key, &excess.value));
        }
        excesses
    }

    pub(super) fn origin(&self, key: &'static str, value: &str) -> Origin {
        let origin = self
            .origins
            .get(key)
            .or_else(|| self.grant_origins.get(&(key, value.into())));
        origin.cloned().unwrap_or(Origin::Default)
    }

    /// Applies `adjust`, and notes whatever it changes as an override.
    pub(super) fn adjust(&mut self, adjust: impl FnOnce(Policy) -> Policy) {
        let before: HashMap<_, _> = single_values(&self.policy).into_iter().collect();
        let derived_fuel = self.policy.limits.derives_fuel();
        self.policy = adjust(self.policy.clone());
        for (key, value) in single_values(&self.policy) {
            let changed = match key == Limit::Fuel.key() && derived_fuel {
                true => !self.policy.limits.derives_fuel(),
                false => before.get(key) != Some(&value),
            };
            if changed {
                self.origins.insert(key, Origin::Override);
            }
        }
        for entry in list_entries(&self.policy) {
            self.grant_origins.entry(entry).or_insert(Origin::Override);
        }
    }
}

fn values(policy: &Policy) -> Vec<(&'static str, String)> {
    let mut values = single_values(policy);
    // Between the language and the rest, as in a file.
    let language = 1 + policy.features.len() + usize::from(policy.is_sealed());
    values.splice(language..language, list_entries(policy));
    values
}

fn list_entries(policy: &Policy) -> Vec<(&'static str, String)> {
    let access = policy
        .given_access()
        .map(|access| (ACCESS, access.to_string()));
    let grants = Grant::all_of(&policy.grants).map(|grant| (grant.key(), grant.to_string()));
    access.chain(grants).collect()
}

fn single_values(policy: &Policy) -> Vec<(&'static str, String)> {
    let mut values = vec![(LANGUAGE, policy.language.to_string())];
    values.extend(
        policy
            .features()
            .map(|feature| (feature.key(), "true".into())),
    );
    values.extend(policy.is_sealed().then(|| (SEALED, "true".into())));
    if policy.grants.is_unrestricted() {
        values.push((UNRESTRICTED, "true".into()));
    }
    values.push((CHILD_ENV, policy.child_environment.to_string()));
    if let Some(kv) = policy.grants.kv() {
        values.push((KV_FILE, store(kv)));
        values.push((KV_NAMESPACE, kv.namespace.clone()));
        values.push((KV_QUOTA, Unit::Bytes.show(kv.quota)));
    }
    values
        .extend(Limit::ALL.map(|limit| (limit.key(), limit.unit().show(limit.get(policy.limits)))));
    values
}
