//! Judging a need: the check, the charge and the audit record, always together.

use std::borrow::Cow;
use std::time::SystemTime;

use super::{Fault, Gate};
use crate::base::{AuditRecord, Refusal, advice, lock};
use crate::sandbox::wit::types::Failure;
use crate::sandbox::{BYTE, SYSTEM_CALL, Stop, per};

/// A script can catch one refusal, meet others, and then raise the first again.
const REFUSALS_KEPT: usize = 16;

/// Something that a call must have been granted. Only the gate can name this trait, to implement it.
pub(crate) trait Need<'g> {
    /// What the operation takes as proof.
    type Permit;

    /// What is asked for, as the audit shows it.
    fn target(&self) -> Cow<'_, str>;

    /// Why it is refused, if it is.
    fn denial(&self, gate: &Gate) -> Option<Denial>;

    /// Called only once the need has passed.
    fn into_permit(self, gate: &'g Gate, passed: Passed) -> Result<Self::Permit, Fault>;
}

/// Only [`Gate::permit`] can make one, so no permit can be had without it.
pub(crate) struct Passed(());

pub(crate) struct Denial {
    reason: String,
    /// The policy key that could allow it.
    grant: Option<&'static str>,
}

impl Denial {
    /// Something that `grant` could allow. The reason ends by saying so of `what`.
    pub(super) fn lacking(grant: &'static str, reason: &str, what: &str) -> Self {
        Self {
            reason: format!(
                "{reason} (allow {what} with {})",
                advice::where_to_set(grant)
            ),
            grant: Some(grant),
        }
    }

    /// Something that `grant` could allow, with a reason that says how.
    pub(super) fn advised(grant: &'static str, reason: String) -> Self {
        Self {
            reason,
            grant: Some(grant),
        }
    }

    /// A name that is not among those that `grant` lists. They are `some` or, if there are none, `none`.
    pub(super) fn unlisted<'a>(
        grant: &'static str,
        name: &str,
        (some, none): (&str, &str),
        listed: impl Iterator<Item = &'a str>,
    ) -> Self {
        let granted = match listed.collect::<Vec<_>>().as_slice() {
            [] => format!("no {none} are"),
            names => format!("the allowed {some} are {}", names.join(", ")),
        };
        Self::lacking(grant, &format!("`{name}` is not granted — {granted}"), "it")
    }

    /// Something that no grant could allow.
    pub(super) fn outright(reason: String) -> Self {
        Self {
            reason,
            grant: None,
        }
    }

    /// Puts `cause` in front of the reason.
    pub(super) fn after(mut self, cause: &str) -> Self {
        self.reason.insert_str(0, cause);
        self
    }

    pub(super) fn into_reason(self) -> String {
        self.reason
    }
}

impl Gate {
    /// Judges `need`, charges for that, and writes the audit record.
    pub fn permit<'g, N: Need<'g>>(
        &'g self,
        operation: &'static str,
        need: N,
    ) -> Result<N::Permit, Fault> {
        let mut denial = need.denial(self);
        if let Some(Denial { reason, .. }) = &mut denial
            && self.rules().has_manifest()
        {
            reason.push_str("; an extension gets only what its extension.toml asks for");
        }
        // The price is the same with auditing off, so that turning it on changes no bill.
        let reason_bytes = denial.as_ref().map_or(0, |denial| denial.reason.len());
        self.charge(SYSTEM_CALL + per(BYTE, reason_bytes))?;
        if let Some(sink) = &self.rules().added.audit {
            let record = AuditRecord {
                time: SystemTime::now(),
                operation,
                target: need.target().into(),
                allowed: denial.is_none(),
            };
            sink(&record).map_err(|cause| {
                let reason = format!("cannot write the audit record: {cause}");
                self.meter().stop(Stop::Broken(reason))
            })?;
        }
        let Some(Denial { reason, grant }) = denial else {
            return need.into_permit(self, Passed(()));
        };
        let refusal = Refusal {
            operation,
            target: need.target().into(),
            grant,
        };
        let mut refusals = lock(&self.refusals);
        refusals.truncate(REFUSALS_KEPT - 1);
        refusals.push_front((reason.clone(), refusal));
        Err(Fault::Failed(Failure::Denied(reason)))
    }

    /// The refusal that the guest says it ended with. The guest can choose among real ones, no more.
    pub fn refusal_in(&self, message: &str) -> Option<Refusal> {
        let refusals = lock(&self.refusals);
        let quoted = refusals.iter().find(|(reason, _)| message.contains(reason));
        // A very long message has been cut short.
        quoted
            .or(refusals.front())
            .map(|(_, refusal)| refusal.clone())
    }
}
