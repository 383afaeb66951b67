//! A pass over the tokens, which does not recurse, before the parser, which does.

use full_moon::LuaVersion;
use full_moon::ast::BinOp;
use full_moon::tokenizer::{Lexer, LexerResult, Symbol, Token, TokenReference, TokenType};

use super::MAX_DEPTH;
use crate::check::lint::finding::Span;

/// A statement of the same length as `break`, which the parser takes only at the end of a block.
const IN_PLACE_OF_BREAK: &str = "::b::";

/// A comment that runs to the end of its line.
pub struct Comment {
    pub span: Span,
    /// A byte of the line that it is about: its own, or the next with code if it stands alone.
    pub subject: usize,
}

pub struct Scan {
    /// The source without what Lua takes and the parser does not. Every byte keeps its place.
    pub parsable: String,
    pub comments: Vec<Comment>,
    /// Not counting space and comments.
    pub tokens: usize,
    pub too_deep_at: Option<usize>,
}

/// A bracket or a block that is open.
#[derive(Default)]
struct Level {
    /// Of the expression so far. Lua bounds nesting, but not a chain such as `1 + 1 + 1`.
    operators: usize,
    /// The depth of that expression's deepest operand.
    inner: usize,
    /// The depth of the deepest expression before it.
    deepest: usize,
    holds_parameters: bool,
}

impl Level {
    fn depth(&self) -> usize {
        self.deepest.max(self.operators + self.inner)
    }
}

/// Where the scan is, as far as that decides what a token means.
#[derive(Default)]
struct Nesting {
    open: Vec<Level>,
    current: Level,
    awaits_parameters: bool,
    /// Whether a `;` here would end a statement, and not be one.
    follows_statement: bool,
}

impl Nesting {
    fn take(&mut self, token: &Token) {
        use Symbol::*;
        let TokenType::Symbol { symbol } = *token.token_type() else {
            self.follows_statement = true;
            return;
        };
        self.follows_statement = !matches!(symbol, Semicolon | Do | Then | Else | Repeat);
        match symbol {
            LeftParen | LeftBracket | LeftBrace | Function | Do | If | Repeat => {
                self.open.push(std::mem::take(&mut self.current));
                self.current.holds_parameters = self.awaits_parameters && symbol == LeftParen;
                self.awaits_parameters = symbol == Function;
            }
            RightParen | RightBracket | RightBrace | End | Until => {
                let outer = self.open.pop().unwrap_or_default();
                let closed = std::mem::replace(&mut self.current, outer);
                self.current.inner = self.current.inner.max(closed.depth() + 1);
                self.follows_statement = !closed.holds_parameters;
                if symbol == Until {
                    self.end_expression();
                }
            }
            Comma | Semicolon | Equal | Local | Return | Then | Else | ElseIf | While | For => {
                self.end_expression();
            }
            _ => {
                let bare = TokenReference::new(Vec::new(), token.clone(), Vec::new());
                let is_operator = BinOp::precedence_of_token(&bare).is_some();
                self.current.operators += usize::from(is_operator || matches!(symbol, Not | Hash));
            }
        }
    }

    fn end_expression(&mut self) {
        let level = &mut self.current;
        (level.deepest, level.operators, level.inner) = (level.depth(), 0, 0);
    }
}

impl Scan {
    pub fn of(text: &str) -> Self {
        let mut scan = Self {
            parsable: with_plain_space(text),
            comments: Vec::new(),
            tokens: 0,
            too_deep_at: None,
        };
        let mut lexer = Lexer::new_lazy(&scan.parsable, LuaVersion::lua54());
        let (mut nesting, mut is_after_code) = (Nesting::default(), false);
        // The comments from this index on stand alone, and wait for a line with code.
        let mut waiting = 0;
        while let Some(lexed) = lexer.process_next() {
            let (LexerResult::Ok(token) | LexerResult::Recovered(token, _)) = lexed else {
                continue;
            };
            let span = token.start_position().bytes()..token.end_position().bytes();
            match token.token_type() {
                TokenType::SingleLineComment { .. } => {
                    let subject = span.start;
                    scan.comments.push(Comment { span, subject });
                    if is_after_code {
                        waiting = scan.comments.len();
                    }
                }
                TokenType::Whitespace { characters } => is_after_code &= !characters.contains('\n'),
                trivia if trivia.is_trivia() => {}
                code => {
                    for comment in &mut scan.comments[waiting..] {
                        comment.subject = span.start;
                    }
                    (waiting, is_after_code) = (scan.comments.len(), true);
                    scan.tokens += 1;
                    scan.smooth(code, &span, &nesting);
                    nesting.take(&token);
                    if nesting.open.len() + nesting.current.depth() > MAX_DEPTH {
                        scan.too_deep_at.get_or_insert(span.start);
                    }
                }
            }
        }
        scan
    }

    fn smooth(&mut self, token: &TokenType, span: &Span, nesting: &Nesting) {
        let replacement = match token {
            TokenType::Symbol { symbol } => match symbol {
                Symbol::Break => IN_PLACE_OF_BREAK,
                Symbol::Semicolon if !nesting.follows_statement => " ",
                _ => return,
            },
            _ => return,
        };
        self.parsable.replace_range(span.clone(), replacement);
    }
}

/// Blanks a `#!` line, form feeds, and all but the first line break after a `\z`.
fn with_plain_space(text: &str) -> String {
    let skipped = match text.starts_with('#') {
        true => text.find('\n').unwrap_or(text.len()),
        false => 0,
    };
    let rest = text[skipped..].replace(['\u{b}', '\u{c}'], " ");
    let mut plain = " ".repeat(skipped);
    for piece in rest.split_inclusive("\\z") {
        let code = piece.trim_ascii_start();
        let space = &piece[..piece.len() - code.len()];
        // In a comment, the first is what ends it.
        let kept = space.find('\n').map_or(space.len(), |at| at + 1);
        plain.extend([&space[..kept], &space[kept..].replace('\n', " "), code]);
    }
    plain
}
