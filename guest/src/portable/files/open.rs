//! Open files, and the handles that name them.

use std::cell::RefCell;

use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorType, ErrorCode, OpenFlags, PathFlags,
};

use super::place::{Access, Place};
use super::{Handle, Links, OpenMode, Origin, errno};
use crate::portable::Failure;

pub const CHUNK_BYTES: usize = 64 * 1024;
const MAX_OPEN: usize = 200;

pub struct File {
    path: String,
    pub descriptor: Descriptor,
    mode: OpenMode,
    position: u64,
}

impl File {
    pub fn open(place: &Place, mode: OpenMode, further: OpenFlags) -> Result<Self, Failure> {
        let (read, write) = (DescriptorFlags::READ, DescriptorFlags::WRITE);
        let (how, rights) = match mode {
            OpenMode::Read => (OpenFlags::empty(), read),
            OpenMode::ReadUpdate => (OpenFlags::empty(), read | write),
            OpenMode::Write => (OpenFlags::CREATE | OpenFlags::TRUNCATE, write),
            OpenMode::WriteUpdate => (OpenFlags::CREATE | OpenFlags::TRUNCATE, read | write),
            OpenMode::Append => (OpenFlags::CREATE, write),
            OpenMode::AppendUpdate => (OpenFlags::CREATE, read | write),
        };
        let descriptor = place.call(|root, name| {
            let descriptor =
                root.open_at(PathFlags::SYMLINK_FOLLOW, name, how | further, rights)?;
            match descriptor.get_type()? {
                DescriptorType::Directory => Err(ErrorCode::IsDirectory),
                _ => Ok(descriptor),
            }
        })?;
        Ok(Self {
            path: place.path.clone(),
            descriptor,
            mode,
            position: 0,
        })
    }

    fn failure(&self, code: ErrorCode) -> Failure {
        errno::failure(&self.path, code)
    }

    fn size(&self) -> Result<u64, Failure> {
        Ok(self
            .descriptor
            .stat()
            .map_err(|code| self.failure(code))?
            .size)
    }

    /// Empty at the end.
    pub fn read(&mut self, most: usize) -> Result<Vec<u8>, Failure> {
        if matches!(self.mode, OpenMode::Write | OpenMode::Append) {
            return Err(self.failure(ErrorCode::BadDescriptor));
        }
        let read = self
            .descriptor
            .read(most.min(CHUNK_BYTES) as u64, self.position);
        let (bytes, _) = read.map_err(|code| self.failure(code))?;
        self.position += bytes.len() as u64;
        Ok(bytes)
    }

    pub fn write(&mut self, mut data: &[u8]) -> Result<(), Failure> {
        match self.mode {
            OpenMode::Read => return Err(self.failure(ErrorCode::BadDescriptor)),
            OpenMode::Append | OpenMode::AppendUpdate => self.position = self.size()?,
            _ => {}
        }
        while !data.is_empty() {
            let written = match self
                .descriptor
                .write(&data[..data.len().min(CHUNK_BYTES)], self.position)
            {
                Ok(0) => return Err(self.failure(ErrorCode::InsufficientSpace)),
                written => written.map_err(|code| self.failure(code))?,
            };
            self.position += written;
            data = &data[written as usize..];
        }
        Ok(())
    }
}

thread_local! {
    static OPEN: RefCell<Vec<Option<File>>> = const { RefCell::new(Vec::new()) };
}

fn with_file<T>(
    handle: Handle,
    action: impl FnOnce(&mut File) -> Result<T, Failure>,
) -> Result<T, Failure> {
    OPEN.with_borrow_mut(|files| match files.get_mut(handle as usize) {
        Some(Some(file)) => action(file),
        _ => Err(Failure::Invalid("the file is closed".into())),
    })
}

pub fn open(path: &str, mode: OpenMode) -> Result<Handle, Failure> {
    let access = if mode == OpenMode::Read {
        Access::Read
    } else {
        Access::Write
    };
    let place = Place::of(path, Links::Follow, access)?;
    OPEN.with_borrow_mut(|files| {
        files.resize_with(MAX_OPEN, || None);
        let free = files.iter().position(Option::is_none).ok_or_else(|| {
            Failure::Invalid(format!("too many open files: the limit is {MAX_OPEN}"))
        })?;
        files[free] = Some(File::open(&place, mode, OpenFlags::empty())?);
        Ok(free as Handle)
    })
}

pub fn read_chunk(handle: Handle, most: u32) -> Result<Vec<u8>, Failure> {
    with_file(handle, |file| file.read(most as usize))
}

pub fn write_chunk(handle: Handle, data: &[u8]) -> Result<(), Failure> {
    with_file(handle, |file| file.write(data))
}

pub fn seek(handle: Handle, origin: Origin, offset: i64) -> Result<u64, Failure> {
    with_file(handle, |file| {
        let base = match origin {
            Origin::Start => 0,
            Origin::Current => file.position,
            Origin::End => file.size()?,
        };
        file.position = base
            .checked_add_signed(offset)
            .filter(|&position| i64::try_from(position).is_ok())
            .ok_or_else(|| file.failure(ErrorCode::Invalid))?;
        Ok(file.position)
    })
}

pub fn close(handle: Handle) {
    OPEN.with_borrow_mut(|files| files.get_mut(handle as usize).map(Option::take));
}
