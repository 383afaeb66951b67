use mlua::BorrowedStr;

use super::Module;
use crate::failure::Raise;
use crate::patterns;
use crate::platform::files;

pub fn install(glob: &Module) -> mlua::Result<()> {
    glob.function("match", |_, (pattern, path): (BorrowedStr, BorrowedStr)| {
        Ok(patterns::glob(&pattern)?.is_match(path.as_bytes()))
    })?;
    glob.function("walk", |_, (root, pattern): (String, BorrowedStr)| {
        let mut paths = files::walk(&root).or_raise("glob.walk")?;
        let glob = patterns::glob(&pattern)?;
        paths.retain(|path| glob.is_match(path.as_bytes()));
        Ok(paths)
    })
}
