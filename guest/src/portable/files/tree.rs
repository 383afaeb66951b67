//! Directories and what is below them. No link is entered.

use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorType, DirectoryEntry, ErrorCode, OpenFlags, PathFlags,
};

use super::errno;
use super::place::Place;
use crate::portable::Failure;
use crate::vm::vm;

const MAX_DEPTH: usize = 256;

/// In byte order.
pub fn entries(place: &Place) -> Result<Vec<DirectoryEntry>, Failure> {
    place.call(|root, name| {
        let directory = root.open_at(
            PathFlags::SYMLINK_FOLLOW,
            name,
            OpenFlags::DIRECTORY,
            DescriptorFlags::READ,
        )?;
        let stream = directory.read_directory()?;
        let mut entries = Vec::new();
        while let Some(entry) = stream.read_directory_entry()? {
            entries.push(entry);
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    })
}

fn check_depth(place: &Place, depth: usize) -> Result<(), Failure> {
    match depth > MAX_DEPTH {
        true => Err(Failure::Invalid(format!(
            "`{}` lies more than {MAX_DEPTH} directories deep",
            place.path
        ))),
        false => Ok(()),
    }
}

#[derive(Default)]
pub struct Walk {
    pub paths: Vec<String>,
    bytes: usize,
}

impl Walk {
    pub fn enter(&mut self, place: &Place, prefix: &str, depth: usize) -> Result<(), Failure> {
        check_depth(place, depth)?;
        for entry in entries(place)? {
            let path = format!("{prefix}{}", entry.name);
            self.bytes += path.len() + size_of::<String>();
            if self.bytes > vm().heap_limit.get() {
                return Err(Failure::TooLarge);
            }
            self.paths.push(path.clone());
            if entry.type_ == DescriptorType::Directory {
                self.enter(&place.join(&entry.name)?, &(path + "/"), depth + 1)?;
            }
        }
        Ok(())
    }
}

pub fn remove(place: &Place, depth: usize) -> Result<(), Failure> {
    check_depth(place, depth)?;
    for entry in entries(place)? {
        let below = place.join(&entry.name)?;
        match entry.type_ {
            DescriptorType::Directory => remove(&below, depth + 1)?,
            _ => below.call(Descriptor::unlink_file_at)?,
        }
    }
    place.call(Descriptor::remove_directory_at)
}

pub fn make(place: &Place) -> Result<(), Failure> {
    let parents = place
        .name
        .match_indices('/')
        .map(|(end, _)| &place.name[..end]);
    for name in parents.chain([place.name.as_str()]) {
        match place.directory().create_directory_at(name) {
            Ok(()) | Err(ErrorCode::Exist) => {}
            Err(code) => return Err(place.failure(code)),
        }
    }
    match place.stat()?.type_ {
        DescriptorType::Directory => Ok(()),
        _ => Err(errno::failure(&place.path, ErrorCode::Exist)),
    }
}
