//! The embedder's functions. Adding one to an engine is what grants it.

use std::borrow::Cow;

use super::need::{Denial, Need, Passed};
use super::{Fault, Gate};
use crate::sandbox::HostFunction;

const UNKNOWN: &str = "no such function";

/// Calling the function of this name, which is `module.function`.
pub(crate) struct Function<'a>(pub &'a str);

impl<'g> Need<'g> for Function<'_> {
    type Permit = &'g HostFunction;

    fn target(&self) -> Cow<'_, str> {
        self.0.into()
    }

    fn denial(&self, gate: &Gate) -> Option<Denial> {
        let is_known = gate.rules().added.functions.contains_key(self.0);
        (!is_known).then(|| Denial::outright(UNKNOWN.into()))
    }

    fn into_permit(self, gate: &'g Gate, _: Passed) -> Result<Self::Permit, Fault> {
        let function = gate.rules().added.functions.get(self.0);
        function.ok_or_else(|| Fault::invalid(UNKNOWN))
    }
}
