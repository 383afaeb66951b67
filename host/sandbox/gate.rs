//! The one place where every use of authority is checked, charged and audited.

use std::borrow::Cow;
use std::future::pending;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Instant, SystemTime};

use super::meter::{Meter, Stop};
use super::wit::types::{Failure, IoFailure};
use super::{NAME_BYTE, SYSTEM_CALL, per};
use crate::builder::Blueprint;
use crate::capabilities::files::resolve_root;
use crate::replay::Readings;
use crate::{AuditRecord, ResourceLimits, lock, reactor};

/// The longest path, or name of a variable, program or module.
const MAX_NAME_BYTES: usize = 4096;

/// How a host call goes wrong: with an error for the script, or by ending it.
#[derive(Debug)]
pub enum Fault {
    Failed(Failure),
    Stopped(Stop),
}

impl From<Stop> for Fault {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

impl Fault {
    pub const TOO_LARGE: Self = Self::Failed(Failure::TooLarge);

    pub fn invalid(reason: impl Into<String>) -> Self {
        Self::Failed(Failure::Invalid(reason.into()))
    }

    pub fn io(target: impl AsRef<Path>, cause: &io::Error) -> Self {
        let (text, code) = (cause.to_string(), cause.raw_os_error().unwrap_or(0));
        Self::Failed(Failure::Io(IoFailure {
            target: target.as_ref().to_string_lossy().into(),
            code,
            // Lua shows the system's words alone.
            text: text.trim_end_matches(&format!(" (os error {code})")).into(),
        }))
    }
}

/// What a call needs to have been granted. Paths are resolved ones.
#[derive(Clone, Copy)]
pub(crate) enum Need<'a> {
    Read(&'a Path),
    Write(&'a Path),
    /// Writing that takes everything below the path along: a rename or a removal.
    WriteTree(&'a Path),
    Variable(&'a str),
    Program(&'a str),
    /// Something that the capability has judged itself: its name, and the refusal if there is one.
    Judged(&'a str, Option<&'a str>),
}

pub(crate) struct Gate {
    pub blueprint: Arc<Blueprint>,
    pub readings: Readings,
    meter: Mutex<Meter>,
}

impl Gate {
    pub fn new(blueprint: Arc<Blueprint>) -> Self {
        Self {
            blueprint,
            readings: Readings::default(),
            meter: Mutex::new(Meter::new(ResourceLimits::none(), None, 0)),
        }
    }

    pub fn meter(&self) -> MutexGuard<'_, Meter> {
        lock(&self.meter)
    }

    /// The most bytes that the host will hold for the script at a time.
    pub fn buffer_limit(&self) -> usize {
        // A 32-bit guest could take no more than this in any case.
        let limit = self.blueprint.policy.limits().memory().unwrap_or(u64::MAX);
        limit.min(i32::MAX as u64) as usize
    }

    pub fn charge(&self, fuel: u64) -> Result<(), Stop> {
        self.meter().charge(fuel)
    }

    /// Serves one call from the guest, about the things called `names`.
    pub async fn pass<T>(
        &self,
        names: &[&str],
        body: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let name_bytes = names
            .iter()
            .map(|name| name.len().min(MAX_NAME_BYTES))
            .sum();
        self.meter().host_call(per(NAME_BYTE, name_bytes))?;
        if let Some(long) = names.iter().find(|name| name.len() > MAX_NAME_BYTES) {
            self.charge(per(super::BYTE, long.len()))?;
            return Err(Fault::invalid(format!(
                "a path or name is longer than {MAX_NAME_BYTES} bytes"
            )));
        }
        self.take_turns().await;
        body.await
    }

    /// Lets other tasks run, if the host has worked long enough for this one.
    pub async fn take_turns(&self) {
        let mut due = self.meter().take_yield();
        std::future::poll_fn(|task| {
            if std::mem::take(&mut due) {
                task.waker().wake_by_ref();
                return std::task::Poll::Pending;
            }
            std::task::Poll::Ready(())
        })
        .await;
    }

    /// Waits for something outside the sandbox, until the deadline or a cancellation.
    pub async fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T, Stop> {
        let (deadline, cancel) = {
            let meter = self.meter();
            (meter.deadline, meter.cancel.clone())
        };
        let expired = async {
            match deadline {
                Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
                None => pending().await,
            }
        };
        let cancelled = async {
            match &cancel {
                Some(token) => token.cancelled().await,
                None => pending().await,
            }
        };
        let began = Instant::now();
        let ended = reactor::within(async {
            tokio::select! {
                biased;
                () = cancelled => Err(Stop::Cancelled),
                () = expired => Err(Stop::Timeout),
                value = future => Ok(value),
            }
        })
        .await
        .unwrap_or_else(|cause| {
            Err(Stop::Broken(format!(
                "cannot start a thread to wait on: {cause}"
            )))
        });
        let mut meter = self.meter();
        meter.waited += began.elapsed();
        ended.map_err(|reason| meter.stop(reason))
    }

    /// Checks a grant and writes the audit record.
    pub fn permit(&self, operation: &'static str, need: Need) -> Result<(), Fault> {
        let mut refusal = self.refusal(need);
        if let Some(reason) = refusal
            .as_mut()
            .filter(|_| self.blueprint.options.has_manifest)
        {
            reason.push_str("; an extension gets only what its extension.toml asks for");
        }
        // The price is the same with auditing off, so that turning it on changes no bill.
        self.charge(
            SYSTEM_CALL
                + refusal
                    .as_ref()
                    .map_or(0, |text| per(super::BYTE, text.len())),
        )?;
        if let Some(sink) = &self.blueprint.options.audit {
            let target = match need {
                Need::Read(path) | Need::Write(path) | Need::WriteTree(path) => {
                    path.to_string_lossy()
                }
                Need::Variable(name) | Need::Program(name) | Need::Judged(name, _) => {
                    Cow::from(name)
                }
            };
            let record = AuditRecord {
                time: SystemTime::now(),
                operation,
                target: target.into(),
                allowed: refusal.is_none(),
            };
            let broken = |cause| {
                self.meter().stop(Stop::Broken(format!(
                    "cannot write the audit record: {cause}"
                )))
            };
            sink(&record).map_err(broken)?;
        }
        refusal.map_or(Ok(()), |reason| Err(Fault::Failed(Failure::Denied(reason))))
    }

    fn refusal(&self, need: Need) -> Option<String> {
        let grants = self.blueprint.policy.grants();
        match need {
            Need::Read(path) if !grants.can_read(path) => Some(outside(path, "read", grants.read_roots())),
            Need::Write(path) | Need::WriteTree(path) if !grants.can_write(path) => {
                Some(outside(path, "write", grants.write_roots()))
            }
            Need::Read(path) | Need::Write(path) | Need::WriteTree(path) => (!grants.is_unrestricted()
                && self.is_protected(path, need))
            .then(|| format!("`{}` is or holds the host's own data, which no grant covers", path.display())),
            Need::Variable(name) => (!grants.can_use_variable(name)).then(|| {
                let granted = allowed("names", "environment variables", grants.variables());
                format!("`{name}` is not granted — {granted} (allow it with --allow-env, or env.read in a policy)")
            }),
            Need::Program(name) => (!grants.can_run(name)).then(|| {
                let granted = allowed("executables", "executables", grants.programs());
                format!("`{name}` is not granted — {granted} (allow it with --allow-exec, or proc.run in a policy)")
            }),
            Need::Judged(_, refusal) => refusal.map(str::to_owned),
        }
    }

    fn is_protected(&self, path: &Path, need: Need) -> bool {
        // Moving a directory above a protected one would move that too, or put another in its place.
        let touches = |kept: &Path| {
            path.starts_with(kept) || (matches!(need, Need::WriteTree(_)) && kept.starts_with(path))
        };
        let touches_cache =
            |cache: &Path| touches(cache) || resolve_root(cache).is_none_or(|real| touches(&real));
        self.blueprint
            .options
            .protected
            .iter()
            .any(|kept| touches(kept))
            || (!matches!(need, Need::Read(_))
                && self
                    .blueprint
                    .runtime
                    .cache_directory()
                    .is_some_and(touches_cache))
    }
}

fn outside<'a>(path: &Path, kind: &str, roots: impl Iterator<Item = &'a Path>) -> String {
    let roots: Vec<_> = roots.map(Path::to_string_lossy).collect();
    let granted = if roots.is_empty() {
        "none are granted".into()
    } else {
        roots.join(", ")
    };
    format!(
        "`{}` is outside the granted {kind} roots: {granted} (allow it with --allow-{kind}, or fs.{kind} in a policy)",
        path.display()
    )
}

pub(crate) fn allowed<'a>(some: &str, none: &str, names: impl Iterator<Item = &'a str>) -> String {
    match names.collect::<Vec<_>>().as_slice() {
        [] => format!("no {none} are"),
        names => format!("the allowed {some} are {}", names.join(", ")),
    }
}
