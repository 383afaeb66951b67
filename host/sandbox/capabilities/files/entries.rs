//! The `entries` interface, behind `lfs`.

use cap_std::fs::MetadataExt;
use rustix::fs::{Timespec, Timestamps, UTIME_NOW};

use super::text;
use crate::sandbox::gate::files::{Link, Read, Write};
use crate::sandbox::wit::entries::{self, Attributes};
use crate::sandbox::wit::files::Links;
use crate::sandbox::{DISK_CHANGE, DISK_RELEASE, Fault, Gate, Host, SYSTEM_CALL};

fn inspect(gate: &Gate, path: &str, links: Links) -> Result<Attributes, Fault> {
    let entry = gate.permit("fs.stat", Read(gate.resolve_with(path, links)?))?;
    gate.charge(3 * SYSTEM_CALL)?;
    let failed = |cause| Fault::io(entry.path(), &cause);
    let found = entry.metadata(links == Links::Follow).map_err(failed)?;
    let target = match (found.is_symlink(), links) {
        (false, _) => None,
        // Resolving leaves a link in place only if it leads nowhere.
        (true, Links::Follow) => return Err(failed(rustix::io::Errno::NOENT.into())),
        (true, Links::Keep) => Some(text(&entry.link_target().map_err(failed)?)),
    };
    Ok(Attributes {
        mode: found.mode(),
        device: found.dev(),
        inode: found.ino(),
        links: found.nlink(),
        user: found.uid(),
        group: found.gid(),
        special_device: found.rdev(),
        accessed: found.atime(),
        modified: found.mtime(),
        changed: found.ctime(),
        size: found.size(),
        blocks: found.blocks(),
        block_size: found.blksize(),
        target,
    })
}

fn make_directory(gate: &Gate, path: &str) -> Result<(), Fault> {
    let entry = gate.permit("fs.mkdir", Write(gate.resolve_with(path, Links::Keep)?))?;
    gate.charge(DISK_CHANGE)?;
    entry
        .make_directory()
        .map_err(|cause| Fault::io(entry.path(), &cause))
}

async fn remove_directory(gate: &Gate, path: &str) -> Result<(), Fault> {
    let path = gate.resolve_with(path, Links::Keep)?;
    let entry = gate.permit_replacing("fs.remove", path, false).await?;
    gate.charge(DISK_CHANGE + DISK_RELEASE)?;
    let removed = entry
        .place()
        .and_then(|place| place.parent.remove_dir(place.name));
    removed.map_err(|cause| Fault::io(entry.path(), &cause))
}

fn set_times(gate: &Gate, path: &str, times: Option<(i64, i64)>) -> Result<(), Fault> {
    let entry = gate.permit("fs.write", Write(gate.resolve(path)?))?;
    gate.charge(DISK_CHANGE)?;
    let stamp = |seconds: Option<i64>| Timespec {
        tv_sec: seconds.unwrap_or(0),
        tv_nsec: seconds.map_or(UTIME_NOW, |_| 0),
    };
    let (accessed, modified) = times.unzip();
    let times = Timestamps {
        last_access: stamp(accessed),
        last_modification: stamp(modified),
    };
    entry
        .set_times(&times)
        .map_err(|cause| Fault::io(entry.path(), &cause))
}

fn link(gate: &Gate, target: &str, path: &str, symbolic: bool) -> Result<(), Fault> {
    let link = gate.permit("fs.link", Link(gate.resolve_with(path, Links::Keep)?))?;
    gate.charge(DISK_CHANGE)?;
    let made = match symbolic {
        true => link.symbolic(target.as_ref()),
        false => link.hard(&gate.resolve_with(target, Links::Keep)?),
    };
    made.map_err(|cause| Fault::io(path, &cause))
}

impl entries::Host for Host {
    async fn inspect(&mut self, path: String, links: Links) -> Result<Attributes, Fault> {
        let gate = &self.gate;
        let call = gate.call("entries.inspect", &(&path, links));
        call.naming(&[&path])
            .serve(async { inspect(gate, &path, links) })
            .await
    }

    async fn make_directory(&mut self, path: String) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate.call("entries.make_directory", &(&path,));
        call.naming(&[&path])
            .serve(async { make_directory(gate, &path) })
            .await
    }

    async fn remove_directory(&mut self, path: String) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate.call("entries.remove_directory", &(&path,));
        call.naming(&[&path])
            .serve(remove_directory(gate, &path))
            .await
    }

    async fn set_times(&mut self, path: String, times: Option<(i64, i64)>) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate.call("entries.set_times", &(&path, times));
        call.naming(&[&path])
            .serve(async { set_times(gate, &path, times) })
            .await
    }

    async fn link(&mut self, target: String, path: String, symbolic: bool) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate.call("entries.link", &(&target, &path, symbolic));
        call.naming(&[&path, &target])
            .serve(async { link(gate, &target, &path, symbolic) })
            .await
    }

    async fn change_directory(&mut self, path: String) -> Result<(), Fault> {
        let gate = &self.gate;
        let call = gate.call("entries.change_directory", &(&path,));
        call.naming(&[&path])
            .serve(async { gate.change_directory(&path) })
            .await
    }
}
