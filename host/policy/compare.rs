//! What one policy allows beyond another: the one test behind ceilings and diffs.

use super::parts::{
    ACCESS, CHILD_ENV, Grant, KV_FILE, KV_NAMESPACE, KV_QUOTA, LANGUAGE, Limit, SEALED,
    UNRESTRICTED, Unit, exceeds,
};
use super::service::Share;
use super::{Access, Excess, KvGrant, LanguageSurface, Policy};

impl Policy {
    /// Everything that this policy allows and `bound` does not.
    ///
    /// What a change widened is `new.excesses(&old)`, and what it narrowed is `old.excesses(&new)`.
    ///
    /// ```
    /// use airsl_wasm::Policy;
    ///
    /// assert!(Policy::pure().excesses(&Policy::confined()).is_empty());
    /// assert_eq!(Policy::confined().excesses(&Policy::pure())[0].key, "language");
    /// ```
    pub fn excesses(&self, bound: &Self) -> Vec<Excess> {
        let mut found = Vec::new();
        let mut note = |key, value: String, allowed: String| {
            found.push(Excess {
                key,
                value,
                allowed,
                origin: None,
            });
        };
        if self.language > bound.language {
            note(
                LANGUAGE,
                self.language.to_string(),
                bound.language.to_string(),
            );
        }
        for feature in self.features.difference(&bound.features) {
            note(feature.key(), "true".into(), "false".into());
        }
        match (&self.access, &bound.access) {
            (None, Some(_)) => note(SEALED, "false".into(), "true".into()),
            (Some(ours), Some(theirs)) => {
                let allowed: Vec<_> = theirs.iter().map(|access| access.name()).collect();
                let allowed = if allowed.is_empty() {
                    "none".into()
                } else {
                    allowed.join(", ")
                };
                for access in ours.difference(theirs) {
                    note(ACCESS, access.to_string(), allowed.clone());
                }
            }
            // An unsealed minimal policy has no `require`, and a sealed one can ask for it.
            (Some(ours), None)
                if ours.contains(&Access::Require)
                    && bound.language == LanguageSurface::Minimal =>
            {
                note(
                    ACCESS,
                    Access::Require.to_string(),
                    "all but require".into(),
                );
            }
            (_, None) => {}
        }
        if !bound.grants.is_unrestricted() {
            if self.grants.is_unrestricted() {
                note(UNRESTRICTED, "true".into(), "only listed grants".into());
            }
            for grant in Grant::all_of(&self.grants).filter(|grant| !grant.is_within(&bound.grants))
            {
                note(
                    grant.key(),
                    grant.to_string(),
                    grant.alternatives(&bound.grants),
                );
            }
            if self.child_environment > bound.child_environment {
                note(
                    CHILD_ENV,
                    self.child_environment.to_string(),
                    bound.child_environment.to_string(),
                );
            }
        }
        match (self.grants.kv(), bound.grants.kv()) {
            (Some(ours), None) if !bound.grants.is_unrestricted() => {
                note(KV_FILE, store(ours), "none".into())
            }
            (Some(ours), Some(theirs)) => {
                if ours.file != theirs.file {
                    note(KV_FILE, store(ours), store(theirs));
                }
                if ours.namespace != theirs.namespace {
                    note(
                        KV_NAMESPACE,
                        ours.namespace.clone(),
                        theirs.namespace.clone(),
                    );
                }
                if exceeds(ours.quota, theirs.quota) {
                    note(
                        KV_QUOTA,
                        Unit::Bytes.show(ours.quota),
                        Unit::Bytes.show(theirs.quota),
                    );
                }
            }
            _ => {}
        }
        for limit in Limit::ALL {
            let (ours, theirs) = (limit.get(self.limits), limit.get(bound.limits));
            if exceeds(ours, theirs) {
                note(
                    limit.key(),
                    limit.unit().show(ours),
                    limit.unit().show(theirs),
                );
            }
        }
        for share in Share::ALL {
            let (ours, theirs) = (self.service.get(share), bound.service.get(share));
            if exceeds(ours, theirs) {
                note(
                    share.key(),
                    share.unit().show(ours),
                    share.unit().show(theirs),
                );
            }
        }
        found
    }
}

/// The value of a grant's `file` key.
pub(super) fn store(kv: &KvGrant) -> String {
    kv.file
        .as_ref()
        .map_or("the embedder's store".into(), |file| {
            file.display().to_string()
        })
}
