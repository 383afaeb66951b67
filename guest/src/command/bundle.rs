//! What `airsl-wasm pack` put at the end of the initial memory. See `host/portable/pack.rs`.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;

use crate::allocator;
use crate::platform::Failure;
use crate::platform::sandbox::{Grants, Language, Settings};

/// Source text by relative path.
type Directory = BTreeMap<&'static str, &'static str>;

pub struct Bundle {
    pub settings: Settings,
    pub options: Vec<String>,
    pub name: &'static str,
    pub source: &'static str,
    pub can_require: bool,
}

thread_local! {
    static DIRECTORIES: Cell<&'static [Directory]> = const { Cell::new(&[]) };
}

/// Must come before the first allocation, which might move the end of memory.
pub fn take() -> Option<Bundle> {
    let end = allocator::memory_size() - size_of::<u32>();
    // SAFETY: both ranges are mapped, and the allocator does not know the pages that were added.
    let bytes = unsafe {
        let length = std::ptr::with_exposed_provenance::<u32>(end).read() as usize;
        let start = end.checked_sub(length).filter(|&start| start > 0)?;
        std::slice::from_raw_parts(std::ptr::with_exposed_provenance(start), length)
    };
    let (
        language,
        options,
        memory_limit,
        instruction_limit,
        unrestricted,
        name,
        source,
        directories,
    ): (&str, Vec<String>, _, _, _, _, _, Vec<Directory>) = rmp_serde::from_slice(bytes).ok()?;
    let can_require = !directories.is_empty();
    DIRECTORIES.set(directories.leak());
    let settings = Settings {
        language: match language {
            "minimal" => Language::Minimal,
            "restricted" => Language::Restricted,
            "full" => Language::Full,
            _ => return None,
        },
        root_table: "airsstack".into(),
        memory_limit,
        instruction_limit,
        grants: Grants {
            read: Vec::new(),
            write: Vec::new(),
            env: Vec::new(),
            run: Vec::new(),
            unrestricted,
        },
        events: Vec::new(),
        functions: Vec::new(),
        profile: false,
    };
    Some(Bundle {
        settings,
        options,
        name,
        source,
        can_require,
    })
}

pub fn find_module(name: &str, candidates: &[String]) -> Result<String, Failure> {
    let holds = |directory: &Directory| {
        candidates
            .iter()
            .find(|path| directory.contains_key(path.as_str()))
    };
    let found = DIRECTORIES.get().iter().find_map(holds).cloned();
    found.ok_or_else(|| {
        Failure::Invalid(format!(
            "module `{name}` not found among the packed modules"
        ))
    })
}

pub fn module_at(path: &str) -> Option<&'static str> {
    let path = path.trim_start_matches("./");
    let in_directory = |directory: &Directory| directory.get(path).copied();
    DIRECTORIES.get().iter().find_map(in_directory)
}

/// `path` is one that `find_module` gave.
pub fn read_module(path: &str) -> Result<Vec<u8>, Failure> {
    Ok(module_at(path).expect("the module was found").into())
}
