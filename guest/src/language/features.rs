//! What a host adds to a language surface, or takes from it, by naming options.

use crate::platform::access::Kind;

#[derive(Default)]
pub struct Features {
    /// The `debug` library, and precompiled chunks.
    pub debug: bool,
    pub lfs: bool,
    pub cjson: bool,
    /// Lua's own search of `package.path`, over the host's module roots.
    pub search_path: bool,
    /// The habits of the `lua` program: see `lua.standalone` in the policy reference.
    pub standalone: bool,
    /// What the host will refuse. The guest only words the refusal well.
    pub withheld: Vec<Kind>,
    /// Modules to leave out of the root table.
    pub omitted: Vec<String>,
}

impl Features {
    /// Turns on the option called `name`. False if there is none.
    pub fn enable(&mut self, name: &str) -> bool {
        match name {
            "debug" => self.debug = true,
            "lfs" => self.lfs = true,
            "cjson" => self.cjson = true,
            "search-path" => self.search_path = true,
            "standalone" => self.standalone = true,
            "no-stdin" => self.withheld.push(Kind::Stdin),
            "no-stdout" => self.withheld.push(Kind::Stdout),
            "no-stderr" => self.withheld.push(Kind::Stderr),
            "no-clock" => self.withheld.push(Kind::Clock),
            _ => match name.strip_prefix("no-module:") {
                Some(module) => self.omitted.push(module.into()),
                None => return false,
            },
        }
        true
    }
}
