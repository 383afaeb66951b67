//! Judging an [`Attempt`] by the rules of a real call. No permit is made, so nothing can be reached.

use reqwest::Method;
use url::Url;

use super::files::{Read, WorkIn, Write};
use super::need::{Denial, Need};
use super::programs::{Program, SHELL};
use super::variables::Variable;
use super::{Additions, Gate};
use crate::base::Result;
use crate::policy::{Attempt, Policy};
use crate::sandbox::wit::files::Links;
use crate::sandbox::{Blueprint, Options, Runtime};

impl Policy {
    /// Why an engine on `runtime` would refuse `attempt` under this policy, in the words that a
    /// script would get.
    ///
    /// Nothing is opened, started or looked up in DNS. So `None` is no promise: a run may still be
    /// refused for an address that a name leads to, or fail on a path or URL that is not valid.
    ///
    /// ```
    /// use airsl_wasm::{Attempt, Policy, Runtime};
    ///
    /// let (runtime, home) = (Runtime::shared()?, Attempt::Variable("HOME".into()));
    /// assert!(Policy::confined().refusal_of(&home, &runtime)?.is_some());
    /// assert!(Policy::trusted().refusal_of(&home, &runtime)?.is_none());
    /// # Ok::<(), airsl_wasm::Error>(())
    /// ```
    pub fn refusal_of(&self, attempt: &Attempt, runtime: &Runtime) -> Result<Option<String>> {
        let blueprint = Blueprint::new(
            self.clone(),
            Some(runtime.clone()),
            Options::default(),
            Additions::default(),
        )?;
        let denial = Gate::new(blueprint, None).denial_of(attempt);
        Ok(denial.map(Denial::into_reason))
    }
}

impl Gate {
    fn denial_of(&self, attempt: &Attempt) -> Option<Denial> {
        let entry = |path| self.resolve_with(path, Links::Keep).ok();
        match attempt {
            Attempt::Read(path) => Read(self.resolve(path).ok()?).denial(self),
            Attempt::Write(path) => Write(self.resolve_for_writing(path).ok()?).denial(self),
            Attempt::ReadEntry(path) => Read(entry(path)?).denial(self),
            Attempt::WriteEntry(path) => Write(entry(path)?).denial(self),
            Attempt::WorkIn(path) => WorkIn(self.resolve(path).ok()?).denial(self),
            Attempt::Variable(name) => Variable(name).denial(self),
            Attempt::Program(name) => Program(name).denial(self),
            Attempt::Shell => Program(SHELL).denial(self),
            Attempt::Request(method, url) => {
                let method = Method::from_bytes(method.to_ascii_uppercase().as_bytes()).ok()?;
                self.request_denial(Some(&method), &Url::parse(url).ok()?)
            }
            Attempt::Origin(url) => self.request_denial(None, &Url::parse(url).ok()?),
        }
    }
}
