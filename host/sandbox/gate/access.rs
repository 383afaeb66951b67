//! The streams, the clocks and the rest of what only a sealed policy withholds.

use std::borrow::Cow;

use super::need::{Denial, Need, Passed};
use super::{Fault, Gate};
use crate::base::advice;
use crate::policy::Access;
use crate::policy::parts::ACCESS;

impl Need<'_> for Access {
    type Permit = ();

    fn target(&self) -> Cow<'_, str> {
        self.name().into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        (!gate.has_access(*self)).then(|| {
            let flag = advice::flag(ACCESS).map_or(String::new(), |flag| format!("{flag} {self}, or "));
            let reason = format!(
                "the policy is sealed, and gives no access to `{self}` (allow it with {flag}{ACCESS} = [\"{self}\"] in a policy)"
            );
            Denial::advised(ACCESS, reason)
        })
    }

    fn into_permit(self, _: &Gate, _: Passed) -> Result<(), Fault> {
        Ok(())
    }
}

impl Gate {
    /// For a call that has no way to refuse, and must give an answer that tells nothing.
    pub fn has_access(&self, access: Access) -> bool {
        self.blueprint.policy.has_access(access)
    }

    /// Access is no grant, so only a refusal is charged and audited.
    pub fn check_access(&self, access: Access) -> Result<(), Fault> {
        match self.has_access(access) {
            true => Ok(()),
            false => self.permit("access", access),
        }
    }
}
