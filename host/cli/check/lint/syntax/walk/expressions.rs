//! The walk's expressions.

use std::sync::Arc;

use full_moon::ast::{
    self, BinOp, Expression, Field, FunctionArgs, Index, Prefix, Suffix, TableConstructor, UnOp,
    Var,
};
use full_moon::tokenizer::{Symbol, TokenReference};

use super::{ENVIRONMENT, MAX_PARTS, Walk, span_of};
use crate::check::lint::finding::Span;
use crate::check::lint::syntax::facts::{ANY, Call, Name, Shape, TEST_LIBRARY, Value};
use crate::check::lint::syntax::literal;
use crate::test::LIBRARY;

const ROOT_TABLE: &str = "airsstack";

/// A literal key, and where it is written.
type Key = Option<(Arc<str>, Span)>;

fn unplaced(shape: Shape) -> Value {
    Value { shape, span: 0..0 }
}

fn is_nil(expression: &Expression) -> bool {
    matches!(expression, Expression::Symbol(word) if word.is_symbol(Symbol::Nil))
}

fn joined(left: Value, right: &Value) -> Value {
    let fits = |a: &str, b: &str| a.len() + b.len() <= literal::MAX_BYTES;
    let (shape, end) = match (left.shape, &right.shape) {
        (Shape::Text(a), Shape::Text(b)) if fits(&a, b) => {
            (Shape::Text(format!("{a}{b}").into()), right.span.end)
        }
        (Shape::Text(a), Shape::Start(b)) if fits(&a, b) => {
            (Shape::Start(format!("{a}{b}").into()), right.span.end)
        }
        (Shape::Text(a) | Shape::Start(a), _) => (Shape::Start(a), left.span.end),
        _ => return unplaced(Shape::Unknown),
    };
    let span = left.span.start..end;
    Value { shape, span }
}

impl Walk<'_> {
    /// An expression whose value is used.
    pub(super) fn evaluate(&mut self, expression: &Expression) -> Value {
        let value = self.value(expression);
        self.read(&value.shape);
        value
    }

    /// An expression that is allowed to be nil. Says whether it is a plain name.
    pub(super) fn test(&mut self, expression: &Expression) -> bool {
        match expression {
            Expression::Parentheses { expression, .. } => self.test(expression),
            Expression::BinaryOperator {
                lhs,
                binop: BinOp::And(_) | BinOp::Or(_),
                rhs,
            } => {
                self.test(lhs);
                self.conditionally(|walk| walk.test(rhs))
            }
            _ => {
                let shape = self.evaluate(expression).shape;
                self.note_test(&shape)
            }
        }
    }

    fn note_test(&mut self, shape: &Shape) -> bool {
        if let Shape::Outcome(call) = shape {
            self.facts.calls[*call].is_tested = true;
        }
        let Shape::Name(name) = shape else {
            return false;
        };
        self.facts.tested.insert(name.dotted());
        true
    }

    fn conditionally<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped(|walk| {
            walk.context.is_conditional = true;
            body(walk)
        })
    }

    /// What an expression is. If that is a name, its caller has still to note the read.
    pub(super) fn value(&mut self, expression: &Expression) -> Value {
        match expression {
            Expression::String(token) => return self.string(token),
            Expression::Parentheses { expression, .. } => return self.value(expression),
            Expression::BinaryOperator { lhs, binop, rhs } => return self.binary(lhs, binop, rhs),
            Expression::TableConstructor(table) => return self.table(table),
            Expression::FunctionCall(call) => {
                return unplaced(self.chain(call.prefix(), call.suffixes()));
            }
            Expression::Var(Var::Expression(field)) => {
                return unplaced(self.chain(field.prefix(), field.suffixes()));
            }
            Expression::Var(Var::Name(token)) => {
                let (shape, span) = (self.variable(token), span_of(token));
                return Value { shape, span };
            }
            Expression::UnaryOperator { unop, expression } => match unop {
                UnOp::Not(_) => drop(self.test(expression)),
                _ => drop(self.evaluate(expression)),
            },
            Expression::Function(function) => {
                return unplaced(self.function(function.body(), false));
            }
            _ => {}
        }
        unplaced(Shape::Unknown)
    }

    fn binary(&mut self, left: &Expression, operator: &BinOp, right: &Expression) -> Value {
        match operator {
            BinOp::TwoDots(_) => return joined(self.evaluate(left), &self.evaluate(right)),
            BinOp::And(_) | BinOp::Or(_) => {
                // In `table.unpack or unpack`, only one of the two need exist.
                let is_fallback = self.test(left) && matches!(operator, BinOp::Or(_));
                if is_fallback {
                    self.conditionally(|walk| walk.test(right));
                } else if let last @ Shape::Outcome(_) =
                    self.conditionally(|walk| walk.evaluate(right)).shape
                {
                    return unplaced(last);
                }
            }
            BinOp::TwoEqual(_) | BinOp::TildeEqual(_) if is_nil(left) || is_nil(right) => {
                self.test(left);
                self.test(right);
            }
            _ => self.evaluate_all([left, right]),
        }
        unplaced(Shape::Unknown)
    }

    fn string(&self, token: &TokenReference) -> Value {
        let text = literal::text_of(self.spelling(token));
        Value {
            shape: text.map_or(Shape::Unknown, |text| Shape::Text(text.into())),
            span: span_of(token),
        }
    }

    fn table(&mut self, table: &TableConstructor) -> Value {
        let mut entries = Vec::new();
        for field in table.fields() {
            entries.push(match field {
                Field::NoKey(value) => (None, self.evaluate(value)),
                Field::NameKey { key, value, .. } => {
                    (Some(self.spelling(key).into()), self.evaluate(value))
                }
                Field::ExpressionKey { key, value, .. } => {
                    let key = self.evaluate(key);
                    (Some(key.text().unwrap_or(ANY).into()), self.evaluate(value))
                }
                _ => continue,
            });
        }
        let (opening, closing) = table.braces().tokens();
        Value {
            shape: Shape::Table(entries),
            span: span_of(opening).start..span_of(closing).end,
        }
    }

    /// The table in which a name that is no local is looked up.
    pub(super) fn environment(&self) -> Shape {
        let own = self.local(ENVIRONMENT);
        own.map_or(Shape::Name(Name::default()), |local| local.shape.clone())
    }

    pub(super) fn variable(&mut self, token: &TokenReference) -> Shape {
        let name = self.spelling(token);
        match self.local(name) {
            Some(local) => local.shape.clone(),
            None if name == ENVIRONMENT => self.environment(),
            None => self.index(self.environment(), Some((name.into(), span_of(token)))),
        }
    }

    pub(super) fn key(&mut self, index: &Index) -> Key {
        match index {
            Index::Dot { name, .. } => Some((self.spelling(name).into(), span_of(name))),
            Index::Brackets { expression, .. } => {
                let key = self.evaluate(expression);
                self.computed_key(&key)
            }
            _ => None,
        }
    }

    fn computed_key(&mut self, key: &Value) -> Key {
        let text = key.text()?;
        self.facts.computed_keys.insert(key.span.start);
        Some((text.into(), key.span.clone()))
    }

    pub(super) fn index(&mut self, table: Shape, key: Key) -> Shape {
        let field = key.as_ref().map(|(key, _)| &**key);
        self.facts.changes_directory |= field == Some("chdir");
        self.facts.changes_search |= field == Some("searchers");
        match (table, key) {
            (Shape::Name(name), Some((key, _))) if name.0.is_empty() && &*key == "_G" => {
                Shape::Name(name)
            }
            (Shape::Name(mut name), Some(key)) if name.0.len() < MAX_PARTS => {
                name.0.push(key);
                Shape::Name(name)
            }
            (table, _) => {
                self.read(&table);
                Shape::Unknown
            }
        }
    }

    /// A start and its indexes and calls, such as `a.b(c):d()`.
    pub(super) fn chain<'s>(
        &mut self,
        prefix: &Prefix,
        suffixes: impl Iterator<Item = &'s Suffix>,
    ) -> Shape {
        let mut shape = match prefix {
            Prefix::Name(token) => self.variable(token),
            Prefix::Expression(expression) => self.value(expression).shape,
            _ => Shape::Unknown,
        };
        for suffix in suffixes {
            shape = match suffix {
                Suffix::Index(index) => {
                    let is_globals = matches!(&shape, Shape::Name(name) if name.0.is_empty());
                    let key = self.key(index);
                    let field = self.index(shape, key);
                    // `_G.name` is how one asks for a global that may be missing.
                    if is_globals {
                        self.note_test(&field);
                    }
                    field
                }
                Suffix::Call(ast::Call::AnonymousCall(arguments)) => self.call(shape, arguments),
                Suffix::Call(ast::Call::MethodCall(method)) => {
                    self.read(&shape);
                    let key = (self.spelling(method.name()).into(), span_of(method.name()));
                    let function = self.index(shape, Some(key));
                    self.read(&function);
                    self.call(Shape::Unknown, method.args())
                }
                _ => Shape::Unknown,
            };
        }
        shape
    }

    fn arguments(&mut self, arguments: &FunctionArgs) -> Vec<Value> {
        match arguments {
            FunctionArgs::Parentheses { arguments, .. } => {
                arguments.iter().map(|each| self.evaluate(each)).collect()
            }
            FunctionArgs::String(token) => vec![self.string(token)],
            FunctionArgs::TableConstructor(table) => vec![self.table(table)],
            _ => Vec::new(),
        }
    }

    fn call(&mut self, callee: Shape, arguments: &FunctionArgs) -> Shape {
        let Shape::Name(function) = callee else {
            self.arguments(arguments);
            return Shape::Unknown;
        };
        let called = function.dotted();
        let of_library = called.strip_prefix(TEST_LIBRARY).unwrap_or_default();
        let is_catcher = matches!(&*called, "pcall" | "xpcall") || of_library == ".raises";
        let arguments = self.scoped(|walk| {
            walk.context.is_given_to_catcher |= is_catcher;
            walk.arguments(arguments)
        });
        if is_catcher && let Some(Shape::Function(calls)) = arguments.first().map(|it| &it.shape) {
            self.caught.insert(calls.clone());
        }
        // The test library can be required even where the language has no `require`.
        if let ("require", [name]) = (&*called, &arguments[..])
            && name.text() == Some(LIBRARY)
        {
            return Shape::Name(Name(vec![(TEST_LIBRARY.into(), name.span.clone())]));
        }
        self.read(&Shape::Name(function.clone()));
        self.note_stand_ins(of_library, &arguments);
        let result = self.follow_builtin(&called, &arguments);
        let result = result.unwrap_or(Shape::Outcome(self.facts.calls.len()));
        self.facts.calls.push(Call {
            function,
            arguments,
            is_conditional: self.context.is_conditional,
            is_protected: self.context.is_protected,
            is_tested: false,
        });
        result
    }

    fn note_stand_ins(&mut self, of_library: &str, arguments: &[Value]) {
        let under_root = |name: &str| format!("{ROOT_TABLE}.{name}");
        let first = arguments.first().map(|first| &first.shape);
        let names = match (of_library, first, arguments.get(1).and_then(Value::text)) {
            (".http", ..) => ["http.request", "http.request_all"].map(under_root).into(),
            (".stub", Some(Shape::Text(name)), _) => {
                vec![under_root(name.trim_start_matches("airsstack."))]
            }
            (".stub", Some(Shape::Name(table)), Some(key)) => {
                vec![Vec::from_iter(table.parts().chain([key])).join(".")]
            }
            _ => Vec::new(),
        };
        self.facts.stand_ins.extend(names);
    }

    /// The built-in functions that test, define or give a name.
    fn follow_builtin(&mut self, called: &str, arguments: &[Value]) -> Option<Shape> {
        match (called, arguments) {
            ("type", [value]) => drop(self.note_test(&value.shape)),
            ("rawset", [table, key, ..]) => self.define(&table.shape, key.text().unwrap_or(ANY)),
            ("setmetatable", [table, ..]) => self.define(&table.shape, ANY),
            ("rawget", [table, key]) => {
                let key = self.computed_key(key);
                let field = self.index(table.shape.clone(), key);
                self.note_test(&field);
            }
            ("airsstack.ext.granted", _) => self.facts.asks_for_grants = true,
            ("dofile", _) => self.facts.may_define_any = true,
            ("require", [name]) if name.text() == Some(ROOT_TABLE) => {
                return Some(Shape::Name(Name(vec![(
                    ROOT_TABLE.into(),
                    name.span.clone(),
                )])));
            }
            _ => {}
        }
        None
    }
}
