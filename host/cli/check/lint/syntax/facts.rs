//! What a file does with names that it has not declared as locals.

use std::collections::HashSet;
use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;

use crate::check::lint::finding::Span;

/// In a definition, this stands for a key that is only known at run time.
pub const ANY: &str = "*";
/// The table of `airsl-wasm test`, as the first part of a [`Name`]. No global can be spelt so.
pub const TEST_LIBRARY: &str = "require(\"airsstack.test\")";
/// The most locals that are compared with a misspelt name, innermost first.
const MAX_CANDIDATES: usize = 200;

#[derive(Default)]
pub struct Facts {
    pub reads: Vec<Read>,
    /// Of the form `name = value`, to a global.
    pub assignments: Vec<Read>,
    pub calls: Vec<Call>,
    /// The dotted names that it assigns to.
    pub defined: HashSet<String>,
    /// The dotted names that it allows to be nil, as in `if jit then` or `unpack or table.unpack`.
    pub tested: HashSet<String>,
    /// The dotted names of the functions that it has the test library stand in for.
    pub stand_ins: HashSet<String>,
    /// Where those keys start that are written as values, as in `airsstack["json"]`.
    pub computed_keys: HashSet<usize>,
    /// Whether it calls `ext.granted`, by which it can keep clear of what is not granted.
    pub asks_for_grants: bool,
    /// Whether one of its functions sets globals whose names are only known at run time.
    pub may_define_any: bool,
    /// Whether it mentions `chdir`, after which nobody can say where a relative path leads.
    pub changes_directory: bool,
    /// Whether it mentions `searchers`, with which `require` may find anything.
    pub changes_search: bool,
    /// Whether it ends in a `return` with a value, as a module does.
    pub returns_value: bool,
    pub(super) locals: Vec<Local>,
}

pub(super) struct Local {
    pub name: Arc<str>,
    /// The latest local that was in scope where this one was declared.
    pub outer: Option<usize>,
    /// The byte at which it is declared.
    pub at: usize,
    pub shape: Shape,
}

/// A global and the fields after it, such as `airsstack.fs.read`. With no parts, it is `_G`.
#[derive(Clone, Default)]
pub struct Name(pub Vec<(Arc<str>, Span)>);

pub struct Read {
    pub name: Name,
    /// Whether it only happens under some condition.
    pub is_conditional: bool,
    pub(super) scope: Option<usize>,
}

pub struct Call {
    pub function: Name,
    pub arguments: Vec<Value>,
    pub is_conditional: bool,
    /// Whether it is in a function that is given to `pcall` or the like.
    pub is_protected: bool,
    /// Whether its result is allowed to be nil.
    pub is_tested: bool,
}

/// An expression, as far as it is known without a run.
#[derive(Clone)]
pub struct Value {
    pub shape: Shape,
    /// Where it is written. Only that of a text or a text's start is kept.
    pub span: Span,
}

#[derive(Clone, Default)]
pub enum Shape {
    #[default]
    Unknown,
    Name(Name),
    /// The result of a call, as an index of the facts' calls.
    Outcome(usize),
    /// A function that the file defines, with the indices of the calls in its body.
    Function(Range<usize>),
    Text(Arc<str>),
    /// A string that starts so.
    Start(Arc<str>),
    /// A table's items, each with its key unless it is in the list part. An unknown key is [`ANY`].
    Table(Vec<(Option<Arc<str>>, Value)>),
}

impl Name {
    pub fn parts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(part, _)| &**part)
    }

    /// The first `count` parts, with dots between them.
    pub fn first(&self, count: usize) -> String {
        Vec::from_iter(self.parts().take(count)).join(".")
    }

    pub fn dotted(&self) -> String {
        self.first(self.0.len())
    }
}

impl Value {
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Text(text) => Some(text),
            _ => None,
        }
    }

    fn entries(&self) -> &[(Option<Arc<str>>, Value)] {
        match &self.shape {
            Shape::Table(entries) => entries,
            _ => &[],
        }
    }

    /// The list part of a table.
    pub fn items(&self) -> impl Iterator<Item = &Self> {
        let unkeyed = self.entries().iter().filter(|(key, _)| key.is_none());
        unkeyed.map(|(_, value)| value)
    }

    /// The other part of a table.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Self)> {
        (self.entries().iter()).filter_map(|(key, value)| Some((key.as_deref()?, value)))
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        let named = self.fields().filter(|(key, _)| *key == name);
        named.last().map(|(_, value)| value)
    }
}

impl Call {
    /// The first argument, if this is `require` of a literal name.
    pub fn required(&self) -> Option<(&str, &Span)> {
        let is_require = self.function.parts().eq(["require"]);
        let name = self.arguments.first().filter(|_| is_require)?;
        Some((name.text()?, &name.span))
    }
}

impl Facts {
    /// The names of the locals that are in scope at `read`.
    pub fn locals_at(&self, read: &Read) -> impl Iterator<Item = &str> {
        successors(read.scope, |&index| self.locals[index].outer)
            .take(MAX_CANDIDATES)
            .map(|index| &*self.locals[index].name)
    }
}
