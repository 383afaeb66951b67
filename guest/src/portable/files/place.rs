//! From a script's path to a preopened directory and a name inside it.

use std::cell::RefCell;

use wasip2::cli::environment;
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{Descriptor, DescriptorStat, ErrorCode, PathFlags};

use super::{Links, errno};
use crate::portable::Failure;

const MAX_PATH_BYTES: usize = 4096;
const MAX_LINKS: usize = 40;

pub struct Preopen {
    /// Absolute, with no `.` or `..`.
    pub path: String,
    pub directory: Descriptor,
}

thread_local! {
    static PREOPENS: &'static [Preopen] = get_directories()
        .into_iter()
        .map(|(directory, name)| Preopen { path: absolute(&name), directory })
        .collect::<Vec<_>>()
        .leak();
    static FIRST_DIRECTORY: &'static str =
        environment::initial_cwd().map_or("/", |directory| directory.leak());
    static WORKING_DIRECTORY: RefCell<String> = RefCell::new(first_directory().into());
}

pub fn preopens() -> &'static [Preopen] {
    PREOPENS.with(|all| *all)
}

pub fn first_directory() -> &'static str {
    FIRST_DIRECTORY.with(|directory| *directory)
}

pub fn working_directory() -> String {
    WORKING_DIRECTORY.with_borrow(String::clone)
}

/// Makes an absolute path the working directory.
pub fn enter(directory: &str) {
    // A preopen's relative name starts at the first directory.
    preopens();
    WORKING_DIRECTORY.set(directory.into());
}

/// The names along `path` from the root, last first.
fn steps(path: &str) -> Vec<String> {
    let start = if path.starts_with('/') {
        String::new()
    } else {
        working_directory()
    };
    path.rsplit('/')
        .chain(start.rsplit('/'))
        .map(Into::into)
        .collect()
}

/// Moves along a path that is empty at the root. True if a name was added.
fn advance(path: &mut String, step: &str) -> bool {
    match step {
        "" | "." => return false,
        ".." => path.truncate(path.rfind('/').unwrap_or(0)),
        name => path.extend(["/", name]),
    }
    step != ".."
}

fn rooted(path: String) -> String {
    if path.is_empty() { "/".into() } else { path }
}

fn absolute(name: &str) -> String {
    let mut path = String::new();
    for step in steps(name).iter().rev() {
        advance(&mut path, step);
    }
    rooted(path)
}

/// The innermost preopen that holds `path`, and the rest of the path.
fn locate(path: &str) -> Option<(&'static Preopen, &str)> {
    let within =
        |root: &'static Preopen| match path.strip_prefix(root.path.trim_end_matches('/'))? {
            "" | "/" => Some((root, ".")),
            rest => Some((root, rest.strip_prefix('/')?)),
        };
    preopens()
        .iter()
        .filter_map(within)
        .max_by_key(|(root, _)| root.path.len())
}

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

fn outside(path: &str, access: Access, why: &str) -> Failure {
    let kind = match access {
        Access::Read => "read",
        Access::Write => "write",
    };
    Failure::Denied(format!(
        "`{path}` is outside the granted {kind} roots: {why}"
    ))
}

/// Follows links in the guest, so that paths and refusals read as they do under the native host.
/// It is still the host that keeps each call inside its preopen.
fn resolve(given: &str, links: Links, access: Access) -> Result<String, Failure> {
    if given.contains('\0') {
        return Err(Failure::Invalid("a path cannot hold a NUL byte".into()));
    }
    if given.len() > MAX_PATH_BYTES {
        return Err(Failure::Invalid(format!(
            "a path cannot be longer than {MAX_PATH_BYTES} bytes"
        )));
    }
    if given.is_empty() {
        return Err(errno::failure(given, ErrorCode::NoEntry));
    }
    let (mut path, mut pending, mut followed) = (String::new(), steps(given), 0);
    while let Some(step) = pending.pop() {
        if !advance(&mut path, &step)
            || (links == Links::Keep && pending.iter().all(String::is_empty))
        {
            continue;
        }
        let link = locate(&path).and_then(|(root, name)| root.directory.readlink_at(name).ok());
        let Some(target) = link else { continue };
        if target.starts_with('/') {
            return Err(outside(&path, access, "it is a link to an absolute path"));
        }
        followed += 1;
        if followed > MAX_LINKS {
            return Err(errno::failure(given, ErrorCode::Loop));
        }
        advance(&mut path, "..");
        pending.extend(target.rsplit('/').map(Into::into));
    }
    Ok(rooted(path))
}

/// A resolved path inside a preopen.
pub struct Place {
    pub path: String,
    root: &'static Preopen,
    /// Relative to the preopen.
    pub name: String,
    access: Access,
}

impl Place {
    pub fn of(path: &str, links: Links, access: Access) -> Result<Self, Failure> {
        Self::at(resolve(path, links, access)?, access)
    }

    fn at(path: String, access: Access) -> Result<Self, Failure> {
        let Some((root, name)) = locate(&path) else {
            let roots: Vec<_> = preopens().iter().map(|root| root.path.as_str()).collect();
            let why = match roots.as_slice() {
                [] => "none are granted".into(),
                roots => format!("the preopened directories are {}", roots.join(", ")),
            };
            return Err(outside(&path, access, &why));
        };
        Ok(Self {
            root,
            name: name.into(),
            path,
            access,
        })
    }

    /// An entry of this directory, or `..`, with no link followed.
    pub fn join(&self, name: &str) -> Result<Self, Failure> {
        Self::at(absolute(&format!("{}/{name}", self.path)), self.access)
    }

    pub fn directory(&self) -> &'static Descriptor {
        &self.root.directory
    }

    /// Makes a call with the preopen and the name inside it.
    pub fn call<T>(
        &self,
        call: impl FnOnce(&Descriptor, &str) -> Result<T, ErrorCode>,
    ) -> Result<T, Failure> {
        call(self.directory(), &self.name).map_err(|code| self.failure(code))
    }

    /// A preopen cannot be moved or removed. Hosts differ on that, or say so only once it is empty.
    pub fn refuse_if_root(&self) -> Result<(), Failure> {
        match self.name.as_str() {
            "." => Err(self.failure(ErrorCode::Busy)),
            _ => Ok(()),
        }
    }

    pub fn stat(&self) -> Result<DescriptorStat, Failure> {
        self.call(|root, name| root.stat_at(PathFlags::empty(), name))
    }

    pub fn failure(&self, code: ErrorCode) -> Failure {
        match code {
            ErrorCode::NotPermitted | ErrorCode::ReadOnly => {
                let why = format!("the host does not permit this under {}", self.root.path);
                outside(&self.path, self.access, &why)
            }
            code => errno::failure(&self.path, code),
        }
    }
}
