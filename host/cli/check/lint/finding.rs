//! What the linter has to say about one place in a file.

use std::ops::Range;

use clap::ValueEnum;

/// Bytes of a file's [`Source`](crate::terminal::excerpt::Source).
pub type Span = Range<usize>;

/// The names of these are in comments, flags and JSON, and so must stay.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum)]
pub enum Rule {
    #[value(skip)]
    Syntax,
    UndefinedGlobal,
    UnknownField,
    NotInPolicy,
    Refused,
    MissingModule,
    BadDirective,
    NotLinted,
}

impl Rule {
    pub fn name(self) -> String {
        let value = self.to_possible_value();
        value.map_or("syntax".into(), |value| value.get_name().into())
    }

    /// A warning is about the linter's own limits, and so fails nothing.
    pub fn is_warning(self) -> bool {
        self == Self::NotLinted
    }
}

#[derive(Clone)]
pub struct Finding {
    pub rule: Rule,
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
    /// What was probably meant, to go in the place of the span.
    pub replacement: Option<String>,
}

impl Finding {
    pub fn new(rule: Rule, span: &Span, message: impl Into<String>) -> Self {
        Self {
            rule,
            span: span.clone(),
            message: message.into(),
            help: None,
            replacement: None,
        }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    /// Suggests `meant`, if there is such a name, in place of any other help.
    pub fn suggesting(self, meant: Option<String>) -> Self {
        let Some(meant) = meant else { return self };
        Self {
            help: Some(format!("did you mean `{meant}`?")),
            replacement: Some(meant),
            ..self
        }
    }
}
