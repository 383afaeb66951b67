//! Path arithmetic. Nothing here touches the disk.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use mlua::Variadic;

use super::Module;
use crate::failure::{Raise, error, quoted};
use crate::platform::files;

pub fn install(path: &Module) -> mlua::Result<()> {
    path.function("join", |_, parts: Variadic<mlua::BorrowedStr>| {
        Ok(text(parts.iter().map(|part| &**part).collect::<PathBuf>()))
    })?;
    path.function("dirname", |_, path: String| {
        Ok(Path::new(&path).parent().map_or(path.clone(), dot_if_empty))
    })?;
    path.function("basename", |_, path: String| {
        Ok(Path::new(&path).file_name().map_or(path.clone(), text))
    })?;
    path.function("stem", |_, path: String| {
        Ok(text(Path::new(&path).file_stem().unwrap_or_default()))
    })?;
    path.function("ext", |_, path: String| {
        Ok(text(Path::new(&path).extension().unwrap_or_default()))
    })?;
    path.function("normalize", |_, path: String| Ok(normalize(&path)))?;
    path.function("relative_to", |_, (path, base): (String, String)| {
        let (path, base) = (normalize(&path), normalize(&base));
        let relative = Path::new(&path).strip_prefix(&base);
        relative.map(dot_if_empty).map_err(|_| {
            error(format!(
                "path {} is outside {}",
                quoted(&path),
                quoted(&base)
            ))
        })
    })?;
    path.function("is_absolute", |_, path: String| Ok(path.starts_with('/')))?;
    path.function("absolute", |_, path: String| {
        match path.as_bytes().first() {
            None => Err(error("path.absolute: cannot resolve an empty path")),
            Some(b'/') => Ok(normalize(&path)),
            Some(_) => {
                let directory = files::working_directory().or_raise("path.absolute")?;
                Ok(normalize(&format!("{directory}/{path}")))
            }
        }
    })
}

fn text(path: impl AsRef<OsStr>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}

fn dot_if_empty(path: &Path) -> String {
    if path.as_os_str().is_empty() {
        ".".into()
    } else {
        text(path)
    }
}

fn normalize(path: &str) -> String {
    let mut kept = Vec::new();
    for component in Path::new(path).components() {
        match (component, kept.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(kept.pop()),
            _ => kept.push(component),
        }
    }
    dot_if_empty(&kept.iter().collect::<PathBuf>())
}
