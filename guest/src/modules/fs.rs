use mlua::{BorrowedBytes, Lua, Nil, Table};

use super::Module;
use super::lines::{self, Reader};
use crate::failure::Raise;
use crate::platform::Failure;
use crate::platform::files::{self, FileKind, Links, Removal, WriteMode};

pub fn install(fs: &Module) -> mlua::Result<()> {
    install_reading(fs)?;
    install_inspection(fs)?;
    install_writing(fs)
}

fn install_reading(fs: &Module) -> mlua::Result<()> {
    fs.function("read", |_, path: String| {
        read_text(&path).or_raise("fs.read")
    })?;
    fs.function("read_bytes", |lua, path: String| {
        lua.create_string(files::read(&path).or_raise("fs.read_bytes")?)
    })?;
    fs.function("read_lines", |lua, path: String| {
        lines::split(lua, &read_text(&path).or_raise("fs.read_lines")?)
    })?;
    fs.function("lines", |lua, path: String| {
        let reader = lua.create_userdata(Reader::open(path).or_raise("fs.lines")?)?;
        let source = reader.clone();
        let next = lua.create_function(move |_, ()| {
            source
                .borrow_mut::<Reader>()?
                .next_line()
                .or_raise("fs.lines")
        })?;
        // The fourth value of a generic `for` is closed when the loop is left.
        Ok((next, Nil, Nil, reader))
    })?;
    fs.function("same_content", |_, (a, b): (String, String)| {
        same_content(a, b).or_raise("fs.same_content")
    })
}

fn install_inspection(fs: &Module) -> mlua::Result<()> {
    fs.function("exists", |_, path: String| {
        Ok(kind_of(&path).or_raise("fs.exists")?.is_some())
    })?;
    fs.function("is_file", |_, path: String| {
        Ok(kind_of(&path).or_raise("fs.is_file")? == Some(FileKind::File))
    })?;
    fs.function("is_dir", |_, path: String| {
        Ok(kind_of(&path).or_raise("fs.is_dir")? == Some(FileKind::Directory))
    })?;
    fs.function("stat", |lua, path: String| {
        describe(lua, files::stat(&path, Links::Follow).or_raise("fs.stat")?)
    })?;
    fs.function("lstat", |lua, path: String| {
        describe(lua, files::stat(&path, Links::Keep).or_raise("fs.lstat")?)
    })?;
    fs.function("canonicalize", |_, path: String| {
        files::canonicalize(&path).or_raise("fs.canonicalize")
    })?;
    fs.function("list", |_, path: String| {
        files::list_directory(&path).or_raise("fs.list")
    })?;
    fs.function("walk", |_, path: String| {
        files::walk(&path).or_raise("fs.walk")
    })
}

fn install_writing(fs: &Module) -> mlua::Result<()> {
    for (operation, mode) in [
        ("fs.write", WriteMode::Replace),
        ("fs.append", WriteMode::Append),
        ("fs.atomic_write", WriteMode::Atomic),
    ] {
        fs.function(
            &operation["fs.".len()..],
            move |_, (path, data): (String, BorrowedBytes)| {
                files::write(&path, &data, mode)
                    .map(drop)
                    .or_raise(operation)
            },
        )?;
    }
    fs.function(
        "create_exclusive",
        |_, (path, data): (String, Option<BorrowedBytes>)| {
            let data = data.as_deref().unwrap_or_default();
            files::write(&path, data, WriteMode::Exclusive).or_raise("fs.create_exclusive")
        },
    )?;
    fs.function("mkdir", |_, path: String| {
        files::make_directory(&path).or_raise("fs.mkdir")
    })?;
    fs.function("remove", |_, path: String| {
        files::remove(&path, Removal::File).or_raise("fs.remove")
    })?;
    fs.function("remove_dir", |_, path: String| {
        files::remove(&path, Removal::Tree).or_raise("fs.remove_dir")
    })?;
    fs.function("copy", |_, (source, target): (String, String)| {
        files::copy(&source, &target).or_raise("fs.copy")
    })?;
    fs.function("rename", |_, (source, target): (String, String)| {
        files::rename(&source, &target, Links::Follow).or_raise("fs.rename")
    })?;
    fs.function("tempdir", |_, ()| {
        files::temporary(true).or_raise("fs.tempdir")
    })?;
    fs.function("tempfile", |_, ()| {
        files::temporary(false).or_raise("fs.tempfile")
    })
}

fn read_text(path: &str) -> Result<String, Failure> {
    String::from_utf8(files::read(path)?)
        .or_else(|_| Err(lines::not_utf8(&files::canonicalize(path)?)))
}

/// `None` for what is missing, or is a link that leads nowhere.
fn kind_of(path: &str) -> Result<Option<FileKind>, Failure> {
    match files::stat(path, Links::Follow) {
        Ok(metadata) => Ok(Some(metadata.kind).filter(|&kind| kind != FileKind::Symlink)),
        Err(Failure::Io(_)) => Ok(None),
        Err(refusal) => Err(refusal),
    }
}

fn describe(lua: &Lua, metadata: files::Metadata) -> mlua::Result<Table> {
    let kind = match metadata.kind {
        FileKind::File | FileKind::Other => "file",
        FileKind::Directory => "dir",
        FileKind::Symlink => "symlink",
    };
    let table = lua.create_table_from([("kind", kind)])?;
    table.raw_set("size", metadata.size)?;
    table.raw_set("modified", metadata.modified)?;
    table.raw_set("readonly", metadata.readonly)?;
    Ok(table)
}

fn same_content(a: String, b: String) -> Result<bool, Failure> {
    // Both are asked for before either can fail, so that a refusal outranks "not found".
    let (mut ahead, mut behind) = match (Reader::open(a), Reader::open(b)) {
        (Ok(a), Ok(b)) => (a, b),
        (Err(Failure::Io(_)), Err(failure @ Failure::Denied(_)))
        | (Err(failure), _)
        | (_, Err(failure)) => {
            return Err(failure);
        }
    };
    // What `ahead` has given that `behind` has yet to match.
    let mut lead = Vec::new();
    while let Some(mut chunk) = behind.next_chunk()? {
        let shared = chunk.len().min(lead.len());
        if !chunk
            .drain(..shared)
            .as_slice()
            .eq(lead.drain(..shared).as_slice())
        {
            return Ok(false);
        }
        if lead.is_empty() {
            lead = chunk;
            std::mem::swap(&mut ahead, &mut behind);
        }
    }
    Ok(lead.is_empty() && ahead.next_chunk()?.is_none())
}
