//! The files that are checked, the modules that they require, and what each can count on.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use airsl_wasm::{Error, Script};

use super::Flags;
use super::directives::Directives;
use super::finding::{Finding, Rule};
use super::sandbox::{Module, Sandbox};
use super::syntax::{self, ANY, Facts};
use crate::check::lua_files;
use crate::terminal::Failure;
use crate::terminal::excerpt::Source;

pub struct File {
    /// As it was named on the command line, or found by `require`.
    pub path: PathBuf,
    pub source: Source,
    pub facts: Facts,
    pub directives: Directives,
    /// What was found in reading it.
    pub problems: Vec<Finding>,
    /// The directories in which the script that it runs under may be, nearest first.
    pub roots: Vec<PathBuf>,
    /// The checked files whose runs would load it, as indices of the project's `runs`.
    loaded_by: Vec<usize>,
    /// What it, or a module of its own, has the test library stand in for.
    stand_ins: HashSet<String>,
}

#[derive(Default)]
pub struct Project {
    files: Vec<File>,
    by_real_path: HashMap<PathBuf, usize>,
    /// For each checked file, what its run brings about. The checked files come first in `files`.
    runs: Vec<Effects>,
    /// What the `---@meta` files describe.
    described: HashSet<String>,
}

/// What the files of one run do that another of them may rely on.
#[derive(Default)]
struct Effects {
    defined: HashSet<String>,
    /// The globals that are read.
    read: HashSet<String>,
    changes_directory: bool,
    changes_search: bool,
}

/// What a file can count on besides the sandbox.
pub struct Surroundings<'a> {
    runs: Vec<&'a Effects>,
    described: &'a HashSet<String>,
    declared: HashSet<&'a str>,
    modules: HashSet<&'a str>,
    stand_ins: &'a HashSet<String>,
}

/// `a`, `a.b` and `a.b.c` for `a.b.c`.
fn prefixes(name: &str) -> impl Iterator<Item = &str> {
    let shorter = name.match_indices('.').map(|(at, _)| &name[..at]);
    shorter.chain([name])
}

fn directory_of(file: &Path) -> &Path {
    let parent = file
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

impl File {
    fn read(path: &Path, sandbox: &Sandbox) -> Self {
        let script = Script::from_file(path);
        let source = Source::new(script.as_ref().map_or(&[], Script::source));
        let (comments, facts) = match script.and_then(|script| sandbox.compile(&script)) {
            Ok(()) => syntax::read(source.text()),
            Err(error) => (Vec::new(), Err(uncompiled(&error, &source))),
        };
        let (directives, mut problems) = Directives::read(&source, &comments);
        problems.extend(facts.as_ref().err().cloned());
        Self {
            path: path.into(),
            facts: facts.unwrap_or_default(),
            roots: vec![directory_of(path).into()],
            loaded_by: Vec::new(),
            stand_ins: HashSet::new(),
            source,
            directives,
            problems,
        }
    }

    /// A module names others from its script's directory, which may be any above it, up to `top`.
    fn add_roots_up_to(&mut self, top: &Path) {
        if let (Ok(own), Ok(top)) = (self.roots[0].canonicalize(), top.canonicalize()) {
            let above = own.ancestors().skip(1);
            let within = above.take_while(|directory| directory.starts_with(&top));
            self.roots.extend(within.map(Into::into));
        }
    }
}

fn uncompiled(error: &Error, source: &Source) -> Finding {
    let report = error.report();
    let line = report.line.filter(|_| matches!(error, Error::Syntax(_)));
    let Some((line, code)) = line.and_then(|line| Some((line, source.code_on(line as usize)?)))
    else {
        return Finding::new(Rule::Syntax, &(0..0), report.message);
    };
    let after_position = report.message.split_once(&format!(":{line}: "));
    let message = after_position.map_or(&*report.message, |(_, rest)| rest);
    // Lua gives no column, but it quotes the token at which it stopped.
    let near = message.rsplit_once(" near '");
    let token = near.and_then(|(_, token)| token.strip_suffix('\''));
    let places =
        token.map(|token| Vec::from_iter(source.text()[code.clone()].match_indices(token)));
    let span = match places.as_deref() {
        Some([(at, token)]) => code.start + at..code.start + at + token.len(),
        _ => code,
    };
    Finding::new(Rule::Syntax, &span, message)
}

impl Project {
    pub fn read(paths: &[PathBuf], sandbox: &Sandbox) -> Result<Self, Failure> {
        let mut project = Self::default();
        for path in paths {
            let top = if path.is_dir() { path } else { Path::new(".") };
            for found in lua_files(path)? {
                let index = project.load(&found, sandbox);
                let file = &mut project.files[index];
                if file.facts.returns_value {
                    file.add_roots_up_to(top);
                }
            }
        }
        for index in 0..project.files.len() {
            let effects = project.follow(index, sandbox);
            project.runs.push(effects);
        }
        let meta = project.checked().filter(|file| file.directives.is_meta);
        let described = meta.flat_map(|file| &file.facts.defined);
        project.described = described.cloned().collect();
        Ok(project)
    }

    fn load(&mut self, path: &Path, sandbox: &Sandbox) -> usize {
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        *self.by_real_path.entry(real).or_insert_with(|| {
            self.files.push(File::read(path, sandbox));
            self.files.len() - 1
        })
    }

    /// Goes through all that the checked file `first` requires.
    fn follow(&mut self, first: usize, sandbox: &Sandbox) -> Effects {
        let (roots, mut effects) = (self.files[first].roots.clone(), Effects::default());
        let (mut due, mut seen) = (vec![first], HashSet::from([first]));
        let mut stand_ins = HashSet::new();
        while let Some(index) = due.pop() {
            let file = &mut self.files[index];
            file.loaded_by.push(first);
            effects.defined.extend(file.facts.defined.iter().cloned());
            let read = file
                .facts
                .reads
                .iter()
                .filter_map(|read| read.name.parts().next());
            effects.read.extend(read.map(Into::into));
            stand_ins.extend(file.facts.stand_ins.iter().cloned());
            effects.changes_directory |= file.facts.changes_directory;
            effects.changes_search |= file.facts.changes_search;
            let required = file.facts.calls.iter().filter_map(|call| call.required());
            let found = required.filter_map(|(name, _)| {
                roots
                    .iter()
                    .find_map(|root| match sandbox.module(root, name) {
                        Module::File(path) => Some(path),
                        _ => None,
                    })
            });
            for path in found.collect::<Vec<_>>() {
                let module = self.load(&path, sandbox);
                due.extend(seen.insert(module).then_some(module));
            }
        }
        // They do not count for the code under test, which must also run without them.
        self.files[first].stand_ins = stand_ins;
        effects
    }

    pub fn checked(&self) -> impl Iterator<Item = &File> {
        self.files.iter().take(self.runs.len())
    }

    /// The directories that `file`'s `require` may start from, in any run that loads it.
    pub fn roots_of<'a>(&'a self, file: &'a File) -> impl Iterator<Item = &'a PathBuf> {
        let others = file
            .loaded_by
            .iter()
            .flat_map(|&run| &self.files[run].roots);
        file.roots.iter().chain(others)
    }

    pub fn surroundings<'a>(&'a self, file: &'a File, flags: &'a Flags) -> Surroundings<'a> {
        let globals = flags.global.iter().chain(&file.directives.globals);
        let modules = flags.module.iter().chain(&file.directives.modules);
        Surroundings {
            runs: file.loaded_by.iter().map(|&run| &self.runs[run]).collect(),
            described: &self.described,
            stand_ins: &file.stand_ins,
            declared: globals
                .chain(&file.stand_ins)
                .flat_map(|name| prefixes(name))
                .collect(),
            modules: modules.map(String::as_str).collect(),
        }
    }
}

impl Surroundings<'_> {
    /// Whether the file, or one that runs with it, assigns to this dotted name.
    pub fn defines(&self, name: &str) -> bool {
        self.runs.iter().any(|run| run.defined.contains(name))
    }

    /// Whether the file, or one that runs with it, reads this global.
    pub fn reads(&self, name: &str) -> bool {
        self.runs.iter().any(|run| run.read.contains(name))
    }

    pub fn has_stand_in(&self, name: &str) -> bool {
        self.stand_ins.contains(name)
    }

    /// Whether the host is said to provide this dotted name.
    pub fn declares(&self, name: &str) -> bool {
        self.declared.contains(name) || self.described.contains(name)
    }

    pub fn declares_module(&self, name: &str) -> bool {
        self.modules.contains(name)
    }

    /// The dotted names that one run of the file defines, and those that are declared.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let defined = self.runs.iter().take(1).flat_map(|run| &run.defined);
        let owned = defined.chain(self.described).map(String::as_str);
        owned.chain(self.declared.iter().copied())
    }

    /// Whether the scripts' own code may lead `require` to the module `name`.
    pub fn may_supply_module(&self, name: &str) -> bool {
        let is_in = |table| {
            [name, ANY]
                .iter()
                .any(|key| self.defines(&format!("{table}.{key}")))
        };
        self.runs.iter().any(|run| run.changes_search)
            || self.defines("package.path")
            || ["package.preload", "package.loaded"].into_iter().any(is_in)
    }

    pub fn changes_directory(&self) -> bool {
        self.runs.iter().any(|run| run.changes_directory)
    }
}
