//! A walk over the tree that follows scopes. This file has the statements.

mod expressions;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use full_moon::ast::{
    Assignment, BinOp, Block, Expression, FunctionBody, FunctionDeclaration, If, LastStmt,
    LocalAssignment, Parameter, Stmt, Suffix, Var,
};
use full_moon::tokenizer::TokenReference;

use super::facts::{ANY, Facts, Local, Name, Read, Shape};
use crate::check::lint::finding::Span;

/// Nothing is known below a function of a module, as in `airsstack.fs.read`.
const MAX_PARTS: usize = 3;
const ENVIRONMENT: &str = "_ENV";

#[derive(Clone, Copy, Default)]
struct Context {
    is_conditional: bool,
    is_protected: bool,
    /// Whether this is an argument of a function that catches errors.
    is_given_to_catcher: bool,
    is_in_function: bool,
}

#[derive(Default)]
struct Walk<'a> {
    text: &'a str,
    facts: Facts,
    /// Where the locals that are assigned to later are declared. What they hold is unknown.
    reassigned: HashSet<usize>,
    /// The latest local in scope, as an index of the facts' locals.
    scope: Option<usize>,
    /// For each name, the locals in scope that have it.
    visible: HashMap<Arc<str>, Vec<usize>>,
    context: Context,
    /// The calls of each named function that is given to one that catches errors.
    caught: HashSet<Range<usize>>,
}

pub fn facts_of(chunk: &Block, text: &str) -> Facts {
    let walk = |reassigned| {
        let mut walk = Walk {
            text,
            reassigned,
            ..Walk::default()
        };
        walk.block(chunk);
        walk
    };
    // A loop or a function can use a local above the line that reassigns it, so that takes a pass.
    let Walk {
        mut facts, caught, ..
    } = walk(walk(HashSet::new()).reassigned);
    for call in caught.into_iter().flatten() {
        facts.calls[call].is_protected = true;
    }
    facts.returns_value =
        matches!(chunk.last_stmt(), Some(LastStmt::Return(last)) if !last.returns().is_empty());
    facts
}

fn span_of(token: &TokenReference) -> Span {
    let token = token.token();
    token.start_position().bytes()..token.end_position().bytes()
}

impl<'a> Walk<'a> {
    fn spelling(&self, token: &TokenReference) -> &'a str {
        self.text.get(span_of(token)).unwrap_or_default()
    }

    fn local(&self, name: &str) -> Option<&Local> {
        Some(&self.facts.locals[*self.visible.get(name)?.last()?])
    }

    fn declare(&mut self, token: &TokenReference, shape: Shape) {
        self.declare_at(self.spelling(token), span_of(token).start, shape);
    }

    fn declare_at(&mut self, name: &str, at: usize, shape: Shape) {
        let is_fixed = match shape {
            Shape::Table(_) => false,
            Shape::Outcome(_) => true,
            _ => !self.reassigned.contains(&at),
        };
        let (name, index) = (Arc::<str>::from(name), self.facts.locals.len());
        self.visible.entry(name.clone()).or_default().push(index);
        self.facts.locals.push(Local {
            name,
            outer: self.scope.replace(index),
            at,
            shape: if is_fixed { shape } else { Shape::Unknown },
        });
    }

    /// Undoes the declarations and the changes of context that `body` makes.
    fn scoped<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, context) = (self.scope, self.context);
        let result = body(self);
        while let Some(index) = self.scope.filter(|_| self.scope != outer) {
            let local = &self.facts.locals[index];
            self.visible.get_mut(&local.name).and_then(Vec::pop);
            self.scope = local.outer;
        }
        self.context = context;
        result
    }

    fn occurrence(&self, name: Name) -> Read {
        Read {
            name,
            is_conditional: self.context.is_conditional,
            scope: self.scope,
        }
    }

    fn read(&mut self, shape: &Shape) {
        if let Shape::Name(name) = shape {
            self.facts.reads.push(self.occurrence(name.clone()));
        }
    }

    /// Notes an assignment to a field of `table`.
    fn define(&mut self, table: &Shape, key: &str) {
        self.read(table);
        match table {
            Shape::Name(table) if !table.0.is_empty() => {
                (self.facts.defined).insert(format!("{}.{key}", table.dotted()));
            }
            Shape::Name(_) if key == ANY && self.context.is_in_function => {
                self.facts.may_define_any = true;
            }
            Shape::Name(_) => drop(self.facts.defined.insert(key.into())),
            _ => {}
        }
    }

    fn block(&mut self, block: &Block) {
        self.scoped(|walk| walk.statements(block));
    }

    fn statements(&mut self, block: &Block) {
        for statement in block.stmts() {
            self.statement(statement);
        }
        if let Some(LastStmt::Return(last)) = block.last_stmt() {
            self.evaluate_all(last.returns());
        }
    }

    fn evaluate_all<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expression>) {
        for expression in expressions {
            self.evaluate(expression);
        }
    }

    fn statement(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Assignment(assignment) => self.assign_all(assignment),
            Stmt::LocalAssignment(declaration) => self.declare_all(declaration),
            Stmt::LocalFunction(function) => {
                let local = self.facts.locals.len();
                self.declare(function.name(), Shape::Unknown);
                self.facts.locals[local].shape = self.function(function.body(), false);
            }
            Stmt::FunctionDeclaration(function) => self.named_function(function),
            Stmt::FunctionCall(call) => drop(self.chain(call.prefix(), call.suffixes())),
            Stmt::Do(inner) => self.block(inner.block()),
            Stmt::If(choice) => self.choice(choice),
            Stmt::While(repeated) => {
                self.test(repeated.condition());
                self.block(repeated.block());
            }
            // The condition sees the locals of the body.
            Stmt::Repeat(repeated) => self.scoped(|walk| {
                walk.statements(repeated.block());
                walk.test(repeated.until());
            }),
            Stmt::NumericFor(counted) => {
                self.evaluate_all(
                    [counted.start(), counted.end()]
                        .into_iter()
                        .chain(counted.step()),
                );
                self.loop_body([counted.index_variable()], counted.block());
            }
            Stmt::GenericFor(each) => {
                self.evaluate_all(each.expressions());
                self.loop_body(each.names(), each.block());
            }
            _ => {}
        }
    }

    fn loop_body<'t>(&mut self, names: impl IntoIterator<Item = &'t TokenReference>, body: &Block) {
        self.scoped(|walk| {
            for name in names {
                walk.declare(name, Shape::Unknown);
            }
            walk.statements(body);
        });
    }

    fn choice(&mut self, choice: &If) {
        self.test(choice.condition());
        self.scoped(|walk| {
            walk.context.is_conditional = true;
            walk.block(choice.block());
            for branch in choice.else_if().into_iter().flatten() {
                walk.test(branch.condition());
                walk.block(branch.block());
            }
            if let Some(otherwise) = choice.else_block() {
                walk.block(otherwise);
            }
        });
    }

    fn declare_all(&mut self, declaration: &LocalAssignment) {
        let (mut names, mut shapes) = (declaration.names().iter(), Vec::new());
        for expression in declaration.expressions() {
            let shape = self.value(expression).shape;
            let local = names.next().map(|name| self.spelling(name));
            match &shape {
                // `local setfenv = setfenv` does no harm until the local is used.
                Shape::Name(name) if name.parts().last() == local => {
                    let table = name.0.split_last().map(|(_, table)| table.to_vec());
                    self.read(&Shape::Name(Name(table.unwrap_or_default())));
                }
                _ => self.read(&shape),
            }
            shapes.push(shape);
        }
        // In `local file, cause = io.open(path)`, a test of either is a test of the call.
        let further = shapes
            .last()
            .filter(|last| matches!(last, Shape::Outcome(_)));
        for (position, name) in declaration.names().iter().enumerate() {
            let shape = shapes.get(position).or(further).cloned();
            self.declare(name, shape.unwrap_or_default());
        }
    }

    fn assign_all(&mut self, assignment: &Assignment) {
        let expressions = assignment.expressions().iter();
        let values = Vec::from_iter(expressions.map(|each| (each, self.evaluate(each).shape)));
        let further = values
            .last()
            .filter(|last| matches!(last.1, Shape::Outcome(_)));
        for (position, target) in assignment.variables().iter().enumerate() {
            let value = values.get(position).or(further);
            if let (Var::Name(token), Some((expression, shape))) = (target, value) {
                let name = self.spelling(token);
                match (self.visible.get(name).and_then(|all| all.last()), shape) {
                    (Some(&local), Shape::Outcome(_)) => {
                        self.facts.locals[local].shape = shape.clone()
                    }
                    // `n = n + 1` cannot be what gives `n` its first value.
                    (None, _) if self.computes_with(expression, name) => continue,
                    _ => {}
                }
            }
            self.assign(target);
        }
    }

    /// Whether `name` is an operand in `expression`, of an operator that fails on nil.
    fn computes_with(&self, expression: &Expression, name: &str) -> bool {
        match expression {
            Expression::Parentheses { expression, .. } => self.computes_with(expression, name),
            Expression::BinaryOperator {
                binop: BinOp::And(_) | BinOp::Or(_) | BinOp::TwoEqual(_) | BinOp::TildeEqual(_),
                ..
            } => false,
            Expression::BinaryOperator { lhs, rhs, .. } => {
                [lhs, rhs].iter().any(|side| match &***side {
                    Expression::Var(Var::Name(token)) => self.spelling(token) == name,
                    other => self.computes_with(other, name),
                })
            }
            _ => false,
        }
    }

    fn assign(&mut self, target: &Var) {
        match target {
            Var::Name(token) => {
                if let Shape::Name(name) = self.variable(token)
                    && self.local(self.spelling(token)).is_none()
                {
                    self.facts.assignments.push(self.occurrence(name));
                }
                self.assign_name(token);
            }
            Var::Expression(target) => {
                let suffixes: Vec<_> = target.suffixes().collect();
                if let Some((Suffix::Index(last), before)) = suffixes.split_last() {
                    let table = self.chain(target.prefix(), before.iter().copied());
                    let key = self.key(last);
                    self.define(&table, key.as_ref().map_or(ANY, |(key, _)| key));
                }
            }
            _ => {}
        }
    }

    fn assign_name(&mut self, token: &TokenReference) {
        let name = self.spelling(token);
        match self.local(name) {
            Some(local) => drop(self.reassigned.insert(local.at)),
            None if name == ENVIRONMENT => self.facts.may_define_any = true,
            None => self.define(&self.environment(), name),
        }
    }

    fn named_function(&mut self, function: &FunctionDeclaration) {
        let method = function.name().method_name();
        let names: Vec<_> = function.name().names().iter().chain(method).collect();
        match names[..] {
            [only] => self.assign_name(only),
            [first, ref between @ .., last] => {
                let mut table = self.variable(first);
                for name in between {
                    table = self.index(table, Some((self.spelling(name).into(), span_of(name))));
                }
                self.define(&table, self.spelling(last));
            }
            [] => {}
        }
        self.function(function.body(), method.is_some());
    }

    fn function(&mut self, body: &FunctionBody, is_method: bool) -> Shape {
        let first_call = self.facts.calls.len();
        self.scoped(|walk| {
            walk.context.is_in_function = true;
            walk.context.is_protected |= walk.context.is_given_to_catcher;
            if is_method {
                walk.declare_at("self", span_of(body.end_token()).start, Shape::Unknown);
            }
            for parameter in body.parameters() {
                if let Parameter::Name(name) = parameter {
                    walk.declare(name, Shape::Unknown);
                }
            }
            walk.statements(body.block());
        });
        Shape::Function(first_call..self.facts.calls.len())
    }
}
