//! The parts of standard Lua that a policy can add to a language surface.

use std::fmt;

/// Something that Lua programs expect, and that only the `standard` preset has by default.
///
/// None of them widens the grants or the limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LuaFeature {
    /// The `debug` library, and precompiled chunks. With these a script can corrupt its own
    /// interpreter, and then only what the host enforces holds: bill on fuel, not instructions.
    Debug,
    /// Lua's own search of `package.path`, over the script's directory and the libraries. Any
    /// `.lua` file there can then be loaded by its path. It needs the full language.
    SearchPath,
    /// The habits of the `lua` program: `os.getenv` gives `nil` for what is not granted, a script's
    /// arguments are also its `...`, `warn` works, and source need not be UTF-8.
    Standalone,
    /// The module `lfs`.
    Lfs,
    /// The modules `cjson` and `cjson.safe`.
    Cjson,
}

impl LuaFeature {
    pub(crate) const ALL: [Self; 5] = [
        Self::Debug,
        Self::SearchPath,
        Self::Standalone,
        Self::Lfs,
        Self::Cjson,
    ];

    /// Its key in a policy file.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Debug => "lua.debug",
            Self::SearchPath => "lua.search_path",
            Self::Standalone => "lua.standalone",
            Self::Lfs => "lua.lfs",
            Self::Cjson => "lua.cjson",
        }
    }
}

impl fmt::Display for LuaFeature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.key().trim_start_matches("lua."))
    }
}
