//! The `entries` interface, as far as WASI goes.

use wasip2::clocks::wall_clock::Datetime;
use wasip2::filesystem::types::{Descriptor, DescriptorType, ErrorCode, NewTimestamp, PathFlags};

use super::place::{self, Access, Place};
use super::{Links, readable, writable};
use crate::portable::Failure;
pub use crate::portable::wit::entries::Attributes;

const BLOCK_BYTES: u64 = 512;

/// WASI shows no owner, device or permissions. The mode says that the owner may use the entry.
pub fn inspect(path: &str, links: Links) -> Result<Attributes, Failure> {
    let place = Place::of(path, links, Access::Read)?;
    let found = place.stat()?;
    let seconds = |time: Option<Datetime>| time.map_or(0, |time| time.seconds.cast_signed());
    Ok(Attributes {
        mode: match found.type_ {
            DescriptorType::RegularFile => 0o100_600,
            DescriptorType::Directory => 0o040_700,
            DescriptorType::SymbolicLink => 0o120_700,
            DescriptorType::Socket => 0o140_600,
            DescriptorType::Fifo => 0o010_600,
            DescriptorType::CharacterDevice => 0o020_600,
            DescriptorType::BlockDevice => 0o060_600,
            DescriptorType::Unknown => 0o600,
        },
        device: 0,
        inode: place
            .call(|root, name| root.metadata_hash_at(PathFlags::empty(), name))?
            .lower,
        links: found.link_count,
        user: 0,
        group: 0,
        special_device: 0,
        accessed: seconds(found.data_access_timestamp),
        modified: seconds(found.data_modification_timestamp),
        changed: seconds(found.status_change_timestamp),
        size: found.size,
        blocks: found.size.div_ceil(BLOCK_BYTES),
        block_size: BLOCK_BYTES,
        target: (found.type_ == DescriptorType::SymbolicLink)
            .then(|| place.call(Descriptor::readlink_at))
            .transpose()?,
    })
}

pub fn make_directory(path: &str) -> Result<(), Failure> {
    Place::of(path, Links::Keep, Access::Write)?.call(Descriptor::create_directory_at)
}

pub fn remove_directory(path: &str) -> Result<(), Failure> {
    let place = Place::of(path, Links::Keep, Access::Write)?;
    place.refuse_if_root()?;
    place.call(Descriptor::remove_directory_at)
}

pub fn set_times(path: &str, times: Option<(i64, i64)>) -> Result<(), Failure> {
    let place = writable(path)?;
    let stamp = |seconds: Option<i64>| match seconds.map(u64::try_from) {
        None => Ok(NewTimestamp::Now),
        Some(Ok(seconds)) => Ok(NewTimestamp::Timestamp(Datetime {
            seconds,
            nanoseconds: 0,
        })),
        Some(Err(_)) => Err(ErrorCode::Invalid),
    };
    let (accessed, modified) = times.unzip();
    place.call(|root, name| {
        root.set_times_at(PathFlags::empty(), name, stamp(accessed)?, stamp(modified)?)
    })
}

pub fn link(_: &str, _: &str, _: bool) -> Result<(), Failure> {
    Err(Failure::Denied(
        "a link could lead a later run astray, so this host makes none".into(),
    ))
}

pub fn change_directory(path: &str) -> Result<(), Failure> {
    if path == place::first_directory() {
        place::enter(path);
        return Ok(());
    }
    let place = readable(path)?;
    if place.stat()?.type_ != DescriptorType::Directory {
        return Err(place.failure(ErrorCode::NotDirectory));
    }
    place::enter(&place.path);
    Ok(())
}
