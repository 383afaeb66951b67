//! Text as lines: all at once, or one at a time from an open file.

use mlua::{Lua, Table, UserData, UserDataMethods};

use crate::platform::files::{self, Handle, OpenMode};
use crate::platform::{Failure, IoFailure};
use crate::streams::READ_BYTES;
use crate::vm::vm;

pub fn not_utf8(target: &str) -> Failure {
    let text = "the content is not valid UTF-8".into();
    Failure::Io(IoFailure {
        target: target.into(),
        code: 0,
        text,
    })
}

pub fn split(lua: &Lua, text: &str) -> mlua::Result<Table> {
    let body = text.strip_suffix('\n').unwrap_or(text);
    let lines = body.split('\n').filter(|_| !body.is_empty());
    lua.create_sequence_from(lines.map(|line| line.strip_suffix('\r').unwrap_or(line)))
}

/// An open file that holds one chunk and the line in progress.
pub struct Reader {
    path: String,
    handle: Option<Handle>,
    buffer: Vec<u8>,
    consumed: usize,
}

impl Reader {
    pub fn open(path: String) -> Result<Self, Failure> {
        let handle = Some(files::open(&path, OpenMode::Read)?);
        Ok(Self {
            path,
            handle,
            buffer: Vec::new(),
            consumed: 0,
        })
    }

    /// The next chunk, closing the file at its end.
    pub fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let Some(handle) = self.handle else {
            return Ok(None);
        };
        let chunk = files::read_chunk(handle, READ_BYTES as u32)?;
        if chunk.is_empty() {
            self.close();
        }
        Ok(self.handle.map(|_| chunk))
    }

    pub fn next_line(&mut self) -> Result<Option<String>, Failure> {
        let mut searched = self.consumed;
        let end = loop {
            if let Some(found) = self.buffer[searched..]
                .iter()
                .position(|&byte| byte == b'\n')
            {
                break searched + found;
            }
            self.buffer.drain(..std::mem::take(&mut self.consumed));
            searched = self.buffer.len();
            match self.next_chunk()? {
                Some(_) if searched > vm().heap_limit.get() => return Err(Failure::TooLarge),
                Some(chunk) => self.buffer.extend_from_slice(&chunk),
                None if searched == 0 => return Ok(None),
                None => break searched,
            }
        };
        let line = &self.buffer[self.consumed..end];
        self.consumed = (end + 1).min(self.buffer.len());
        let line = str::from_utf8(line).map_err(|_| not_utf8(&self.path))?;
        Ok(Some(line.strip_suffix('\r').unwrap_or(line).to_owned()))
    }

    pub fn close(&mut self) {
        if let Some(handle) = self.handle.take() {
            files::close(handle);
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.close();
    }
}

impl UserData for Reader {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method_mut("__close", |_, reader, ()| {
            reader.close();
            Ok(())
        });
    }
}
