//! From a path as it is spelt to the real path that it names.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use super::linux::is_own_descriptor;

/// As many as Linux follows.
pub(crate) const MAX_LINKS: usize = 40;

/// Where a path that the operator wrote leads.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub real: PathBuf,
    /// Each symlink on the way. The route changes only if one of these goes, or another appears.
    pub links: Vec<PathBuf>,
    /// Whether a `..` followed something that is not, for now, a directory.
    pub climbs_from_nothing: bool,
}

impl Route {
    /// Follows every link, even one that leads nowhere yet, and takes what is missing for a directory.
    ///
    /// So making or removing files and directories never changes the answer. `None` for a path that
    /// can name nothing, such as an empty one.
    pub fn of(path: &Path) -> Option<Self> {
        let mut walk = Walk::new(|_: &Path| Ok::<_, io::Error>(()), true);
        let real = walk.whole(path).ok()?;
        Some(Self {
            real,
            links: walk.links,
            climbs_from_nothing: walk.climbed_from_nothing,
        })
    }
}

/// The real path of a granted root, or of a file of the host's. See [`Route::of`].
pub(crate) fn resolve_root(root: &Path) -> Option<PathBuf> {
    Route::of(root).map(|route| route.real)
}

/// Follows every symlink that leads somewhere, and appends a tail that does not exist as written.
///
/// `step` is told of each look-up, so that it can charge for it. What is not `is_visible` is not
/// looked at, and a path that reaches it resolves to a place that is not visible.
///
/// Any link that is left in the result leads nowhere.
pub(crate) fn real_path<E: From<io::Error>>(
    path: &Path,
    step: impl FnMut(&Path) -> Result<(), E>,
    is_visible: &dyn Fn(&Path) -> bool,
) -> Result<PathBuf, E> {
    let mut walk = Walk::new(step, false);
    walk.is_visible = is_visible;
    let real = walk.whole(path)?;
    // The link that was one too many has been left in place, which is safe only if it is a loop.
    let is_loop = |cause| Errno::from_io_error(&cause) == Some(Errno::LOOP);
    if walk.ran_out_of_links && !real.metadata().is_err_and(is_loop) {
        return Err(io::Error::from(Errno::LOOP).into());
    }
    Ok(real)
}

/// Whether a resolved path is the system's name for one of this process's descriptors.
///
/// Such a name is left after resolving when it leads to a pipe, which has no path of its own.
pub(crate) fn names_descriptor(path: &Path) -> bool {
    ["/dev/stdin", "/dev/stdout", "/dev/stderr"]
        .iter()
        .any(|name| path == Path::new(name))
        || is_own_descriptor(path)
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Directory,
    Other,
    /// Also a link that leads nowhere.
    Nothing,
    /// Something that may not be looked at.
    Hidden,
    /// `..` came after something that is not a directory.
    NoWayUp,
}

/// Links are followed here and not by the system, so that each look-up can be seen.
struct Walk<'a, Step> {
    step: Step,
    is_visible: &'a dyn Fn(&Path) -> bool,
    /// Whether to carry on as if whatever is missing were a directory.
    looks_ahead: bool,
    links: Vec<PathBuf>,
    ran_out_of_links: bool,
    climbed_from_nothing: bool,
}

impl<E: From<io::Error>, Step: FnMut(&Path) -> Result<(), E>> Walk<'_, Step> {
    fn new(step: Step, looks_ahead: bool) -> Self {
        Self {
            step,
            is_visible: &|_| true,
            looks_ahead,
            links: Vec::new(),
            ran_out_of_links: false,
            climbed_from_nothing: false,
        }
    }

    fn whole(&mut self, path: &Path) -> Result<PathBuf, E> {
        if path.as_os_str().is_empty() || path.as_os_str().as_bytes().contains(&0) {
            return Err(io::Error::other("it is empty or holds a NUL byte").into());
        }
        let mut real = PathBuf::new();
        if path.is_relative() {
            real = std::env::current_dir()?;
            // These need no looking up, but may each be opened when the path is used.
            real.iter()
                .skip(1)
                .try_for_each(|name| (self.step)(name.as_ref()))?;
        }
        if self.along(&mut real, path)? == Found::NoWayUp {
            return Err(io::Error::other("`..` follows something that is not a directory").into());
        }
        Ok(real)
    }

    /// Moves `real`, a directory, along `path`.
    fn along(&mut self, real: &mut PathBuf, path: &Path) -> Result<Found, E> {
        let mut found = Found::Directory;
        for component in path.components() {
            let can_go_on = found == Found::Directory || self.looks_ahead;
            match component {
                Component::ParentDir if can_go_on => {
                    self.climbed_from_nothing |= found != Found::Directory;
                    real.pop();
                }
                Component::ParentDir if found == Found::Hidden => break,
                Component::ParentDir => return Ok(Found::NoWayUp),
                Component::CurDir => {}
                Component::RootDir | Component::Prefix(_) => real.push(component),
                Component::Normal(name) => {
                    real.push(name);
                    found = match can_go_on {
                        true => self.look_up(real)?,
                        false if found == Found::Hidden => found,
                        false => Found::Nothing,
                    };
                }
            }
        }
        Ok(found)
    }

    /// Replaces `path` with its target if it is a link that has one.
    fn look_up(&mut self, path: &mut PathBuf) -> Result<Found, E> {
        (self.step)(path)?;
        if !(self.is_visible)(path) {
            return Ok(Found::Hidden);
        }
        match path.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => return Ok(Found::Directory),
            Ok(metadata) if !metadata.is_symlink() => return Ok(Found::Other),
            Ok(_) if self.links.len() < MAX_LINKS => self.links.push(path.clone()),
            unfollowed => {
                self.ran_out_of_links |= unfollowed.is_ok();
                return Ok(Found::Nothing);
            }
        }
        let (Ok(link), Some(parent)) = (path.read_link(), path.parent()) else {
            return Ok(Found::Nothing);
        };
        (self.step)(&link)?;
        let mut target = parent.to_path_buf();
        let found = self.along(&mut target, &link)?;
        let is_there = matches!(found, Found::Directory | Found::Other | Found::Hidden);
        // A descriptor's link may lead to a pipe, which the system can reach and no path names.
        if is_there || (self.looks_ahead && !names_descriptor(&target) && !names_descriptor(path)) {
            *path = target;
        }
        Ok(if is_there { found } else { Found::Nothing })
    }
}
