//! Meeting a manifest's requests from under a ceiling.

use std::fmt;

use super::Manifest;
use super::manifest::Want;
use crate::base::PolicyError;
use crate::policy::parts::{Grant, lower};
use crate::policy::{ChildEnvironment, GrantSet, LanguageSurface, LuaFeature, Policy};

/// The most that any extension may be given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ceiling(Policy);

impl Ceiling {
    /// Fails for unrestricted grants, which would bound nothing.
    pub fn new(policy: Policy) -> Result<Self, PolicyError> {
        match policy.grants().is_unrestricted() {
            true => Err(PolicyError::new(
                "the ceiling of extensions cannot have unrestricted grants",
            )),
            false => Ok(Self(policy)),
        }
    }

    /// The policy that it was made from.
    pub fn policy(&self) -> &Policy {
        &self.0
    }
}

/// What became of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The extension gets it.
    Granted,
    /// It is optional, and the extension loads without it.
    Reduced,
    /// It is required, so the extension does not load.
    Denied,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Granted => "granted",
            Self::Reduced => "reduced",
            Self::Denied => "denied",
        })
    }
}

/// One thing that a manifest asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requested {
    /// Such as `fs.read`, or `module`.
    pub capability: &'static str,
    /// A resolved root, or a name.
    pub target: String,
    /// What became of it.
    pub verdict: Verdict,
    /// Why it was not granted.
    pub reason: Option<String>,
}

/// What an extension would run under, and the verdict on each of its requests.
#[derive(Clone, Debug)]
pub struct Negotiation {
    policy: Policy,
    requests: Vec<Requested>,
}

impl Negotiation {
    pub(super) fn new(
        manifest: &Manifest,
        Ceiling(ceiling): &Ceiling,
        has_module: impl Fn(&str) -> bool,
    ) -> Self {
        let mut grants = GrantSet::none();
        let mut children = ceiling.child_environment();
        // The full language and each feature have to be asked for.
        let mut language = ceiling.language().min(LanguageSurface::Restricted);
        let mut features = Vec::new();
        let mut requests = Vec::new();
        for (want, required) in &manifest.wants {
            let reason = match (want, ceiling.grants().kv()) {
                (Want::Grant(grant), _) if grant.is_within(ceiling.grants()) => {
                    grants.insert(grant.clone());
                    None
                }
                (Want::Grant(grant), _) => Some(refusal(grant, ceiling.grants())),
                (Want::SigningKey(name), _) => match ceiling.grants().signing_key(name) {
                    Some(source) => {
                        grants.insert(Grant::SigningKey(name.clone(), source.clone()));
                        None
                    }
                    None => Some("the ceiling has no secret of that name".into()),
                },
                (Want::Storage(quota), Some(kv)) => {
                    let mut own = kv.clone().with_quota(lower(*quota, kv.quota));
                    own.namespace = format!("{}/{}", kv.namespace, manifest.name());
                    grants = grants.allow_kv(own);
                    None
                }
                (Want::Storage(_), None) => Some("no key-value store is granted".into()),
                (Want::Children(which), _) => {
                    children = children.min(*which);
                    (children == ChildEnvironment::Granted && *which != children)
                        .then(|| "child processes get only granted variables".into())
                }
                (Want::Language(wanted), _) if *wanted <= ceiling.language() => {
                    language = *wanted;
                    None
                }
                (Want::Language(_), _) => {
                    Some(format!("the ceiling's is `{}`", ceiling.language()))
                }
                (Want::Feature(feature), _) if ceiling.has_feature(*feature) => {
                    features.push(*feature);
                    None
                }
                (Want::Feature(_), _) => Some("the ceiling does not have it".into()),
                (Want::Module(name), _) => {
                    (!has_module(name)).then(|| "this runtime does not install it".into())
                }
            };
            requests.push(Requested {
                capability: want.capability(),
                target: want.target(),
                verdict: match (&reason, required) {
                    (None, _) => Verdict::Granted,
                    (Some(_), false) => Verdict::Reduced,
                    (Some(_), true) => Verdict::Denied,
                },
                reason,
            });
        }
        // A secret grants no host. All are kept, so that the engine guards each of them.
        for secret in ceiling.grants().secret_headers() {
            grants.insert(Grant::Secret(secret.clone()));
        }
        for (_, source) in ceiling.grants().signing_keys() {
            grants.withhold(source.clone());
        }
        let limits = manifest
            .limits
            .iter()
            .fold(ceiling.limits(), |limits, (limit, wanted)| {
                limit.set(limits, lower(*wanted, limit.get(ceiling.limits())))
            });
        let policy = LuaFeature::ALL
            .into_iter()
            .fold(ceiling.clone(), |policy, feature| {
                policy.with_feature(feature, features.contains(&feature))
            })
            .with_language(language)
            .with_grants(grants)
            .with_limits(limits)
            .with_child_environment(children);
        Self { policy, requests }
    }

    /// What was asked for and granted, and no more.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Every request, the required ones first.
    pub fn requests(&self) -> &[Requested] {
        &self.requests
    }

    #[cfg(feature = "service")]
    pub(super) fn requests_mut(&mut self) -> &mut [Requested] {
        &mut self.requests
    }

    /// Why the extension cannot load, or `None` if all that it requires is granted.
    pub fn denial(&self) -> Option<String> {
        let denied = self
            .requests
            .iter()
            .filter(|request| request.verdict == Verdict::Denied);
        let reasons: Vec<_> = denied
            .filter_map(
                |Requested {
                     capability,
                     target,
                     reason,
                     ..
                 }| {
                    Some(format!("{capability} `{target}`: {}", reason.as_ref()?))
                },
            )
            .collect();
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }
}

fn refusal(grant: &Grant, ceiling: &GrantSet) -> String {
    let miss = match grant {
        Grant::Read(_) => "outside the granted read roots",
        Grant::Write(_) => "outside the granted write roots",
        Grant::Program(_) => "not among the granted executables",
        Grant::Variable(_) | Grant::VariablePrefix(_) => "not among the granted variables",
        Grant::Host(_) => "not among the granted hosts",
        Grant::Tool(_) => "not among the granted tools",
        Grant::Secret(_) | Grant::SigningKey(..) => "not among the granted secrets",
    };
    format!("{miss}: {}", grant.alternatives(ceiling))
}
