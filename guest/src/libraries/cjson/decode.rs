//! JSON as Lua CJSON reads it, with its messages. It takes more than serde_json would: any bytes
//! in a string, and by default NaN, infinity and hexadecimal numbers.
//!
//! SAFETY, throughout: the caller is in a protected call, and `enter` reserves room for every
//! push. A memory error leaves these frames without drops, so they own nothing across a push.

use std::ffi::c_char;

use mlua::{ffi, lua_State};

unsafe extern "C" {
    fn strtod(start: *const c_char, end: *mut *const c_char) -> f64;
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Mark(u8),
    /// The bytes are in `Decoder::string`.
    Text,
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::Mark(b'{') => "T_OBJ_BEGIN",
            Self::Mark(b'}') => "T_OBJ_END",
            Self::Mark(b'[') => "T_ARR_BEGIN",
            Self::Mark(b']') => "T_ARR_END",
            Self::Mark(b':') => "T_COLON",
            Self::Mark(_) => "T_COMMA",
            Self::Text => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid(what) => what,
        }
    }
}

type Read = Result<(), String>;

pub struct Decoder<'a> {
    /// Ends with a NUL that is not part of the document, so every scan stops within it.
    text: &'a [u8],
    at: usize,
    /// Where the last token began, or where it went wrong.
    token_at: usize,
    string: Vec<u8>,
    max_depth: usize,
    invalid_numbers: bool,
}

impl<'a> Decoder<'a> {
    pub fn new(text_with_nul: &'a [u8], max_depth: usize, invalid_numbers: bool) -> Self {
        Self {
            text: text_with_nul,
            at: 0,
            token_at: 0,
            string: Vec::new(),
            max_depth,
            invalid_numbers,
        }
    }

    /// Pushes the value of the whole text.
    pub unsafe fn document(&mut self, state: *mut lua_State) -> Read {
        if self.text.len() > 2 && self.text[..2].contains(&0) {
            return Err("JSON parser does not support UTF-16 or UTF-32".into());
        }
        let first = self.token();
        unsafe { self.value(state, first, 0) }?;
        self.expect(Token::End, "the end")
    }

    fn unexpected(&self, wanted: &str, found: Token) -> String {
        let (found, position) = (found.name(), self.token_at + 1);
        format!("Expected {wanted} but found {found} at character {position}")
    }

    fn expect(&mut self, token: Token, wanted: &str) -> Read {
        match self.token() {
            found if found == token => Ok(()),
            found => Err(self.unexpected(wanted, found)),
        }
    }

    unsafe fn value(&mut self, state: *mut lua_State, token: Token, depth: usize) -> Read {
        unsafe {
            match token {
                Token::Mark(b'{') => return self.object(state, depth + 1),
                Token::Mark(b'[') => return self.array(state, depth + 1),
                Token::Text => {
                    ffi::lua_pushlstring(state, self.string.as_ptr().cast(), self.string.len());
                }
                Token::Number(number) => ffi::lua_pushnumber(state, number),
                Token::Boolean(truth) => ffi::lua_pushboolean(state, truth.into()),
                Token::Null => ffi::lua_pushlightuserdata(state, std::ptr::null_mut()),
                _ => return Err(self.unexpected("value", token)),
            }
        }
        Ok(())
    }

    /// Pushes the table for an array or an object.
    unsafe fn enter(&self, state: *mut lua_State, depth: usize) -> Read {
        if depth > self.max_depth || unsafe { ffi::lua_checkstack(state, 3) } == 0 {
            let position = self.at;
            return Err(format!(
                "Found too many nested data structures ({depth}) at character {position}"
            ));
        }
        unsafe { ffi::lua_createtable(state, 0, 0) };
        Ok(())
    }

    unsafe fn array(&mut self, state: *mut lua_State, depth: usize) -> Read {
        unsafe { self.enter(state, depth) }?;
        let (mut token, mut position) = (self.token(), 1);
        if token == Token::Mark(b']') {
            return Ok(());
        }
        loop {
            unsafe {
                self.value(state, token, depth)?;
                ffi::lua_rawseti(state, -2, position);
            }
            match self.token() {
                Token::Mark(b']') => return Ok(()),
                Token::Mark(b',') => (token, position) = (self.token(), position + 1),
                found => return Err(self.unexpected("comma or array end", found)),
            }
        }
    }

    unsafe fn object(&mut self, state: *mut lua_State, depth: usize) -> Read {
        unsafe { self.enter(state, depth) }?;
        let mut key = self.token();
        if key == Token::Mark(b'}') {
            return Ok(());
        }
        loop {
            if key != Token::Text {
                return Err(self.unexpected("object key string", key));
            }
            unsafe { self.value(state, key, depth) }?;
            self.expect(Token::Mark(b':'), "colon")?;
            let token = self.token();
            unsafe {
                self.value(state, token, depth)?;
                ffi::lua_rawset(state, -3);
            }
            match self.token() {
                Token::Mark(b'}') => return Ok(()),
                Token::Mark(b',') => key = self.token(),
                found => return Err(self.unexpected("comma or object end", found)),
            }
        }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    /// Moves past `word` if it comes next.
    fn skip(&mut self, word: &[u8]) -> bool {
        let found = self.rest().starts_with(word);
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn token(&mut self) -> Token {
        while matches!(self.text[self.at], b' ' | b'\t' | b'\n' | b'\r') {
            self.at += 1;
        }
        self.token_at = self.at;
        let first = self.text[self.at];
        match first {
            mark @ (b'{' | b'}' | b'[' | b']' | b',' | b':') => {
                self.at += 1;
                Token::Mark(mark)
            }
            b'"' => self.quoted().unwrap_or_else(|what| {
                self.token_at = self.at;
                Token::Invalid(what)
            }),
            0 if self.at + 1 == self.text.len() => Token::End,
            b'-' | b'0'..=b'9' if !self.invalid_numbers && is_beyond_json(self.rest()) => {
                Token::Invalid("invalid number")
            }
            b'-' | b'0'..=b'9' => self.number(),
            _ if self.skip(b"true") => Token::Boolean(true),
            _ if self.skip(b"false") => Token::Boolean(false),
            _ if self.skip(b"null") => Token::Null,
            _ if self.invalid_numbers && is_beyond_json(self.rest()) => self.number(),
            _ => Token::Invalid("invalid token"),
        }
    }

    fn number(&mut self) -> Token {
        let rest = self.rest();
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &rest[..rest.iter().take_while(is_part).count()];
        // libc reads the longest number that the word starts with, but is slow at it.
        let (number, length) = match str::from_utf8(word).ok().and_then(|word| word.parse().ok()) {
            Some(number) => (number, word.len()),
            None => {
                let (start, mut end) = (rest.as_ptr().cast(), std::ptr::null());
                // SAFETY: the text ends with a NUL.
                (
                    unsafe { strtod(start, &raw mut end) },
                    end.addr() - start.addr(),
                )
            }
        };
        self.at += length;
        match length {
            0 => Token::Invalid("invalid number"),
            _ => Token::Number(number),
        }
    }

    /// On an error, `self.at` is where it lies.
    fn quoted(&mut self) -> Result<Token, &'static str> {
        self.at += 1;
        self.string.clear();
        loop {
            let rest = self.rest();
            let plain = rest
                .iter()
                .take_while(|byte| !matches!(byte, b'"' | b'\\' | 0))
                .count();
            self.string.extend_from_slice(&rest[..plain]);
            self.at += plain;
            match rest[plain] {
                b'"' => break,
                b'\\' => self.escape()?,
                _ => return Err("unexpected end of string"),
            }
        }
        self.at += 1;
        Ok(Token::Text)
    }

    fn escape(&mut self) -> Result<(), &'static str> {
        let (character, length) = match self.rest()[1] {
            b'u' => unicode_escape(self.rest()).ok_or("invalid unicode escape code")?,
            same @ (b'"' | b'\\' | b'/') => (same.into(), 2),
            b'b' => ('\x08', 2),
            b't' => ('\t', 2),
            b'n' => ('\n', 2),
            b'f' => ('\x0c', 2),
            b'r' => ('\r', 2),
            _ => return Err("invalid escape code"),
        };
        self.string
            .extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        self.at += length;
        Ok(())
    }
}

/// Whether `text` starts like a number that C reads and JSON forbids.
fn is_beyond_json(text: &[u8]) -> bool {
    match text.strip_prefix(b"-").unwrap_or(text) {
        [b'0', next, ..] => next.is_ascii_digit() || next.eq_ignore_ascii_case(&b'x'),
        _ if text.starts_with(b"+") => true,
        unsigned => unsigned.first_chunk::<3>().is_some_and(|word| {
            word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"nan")
        }),
    }
}

/// The character of the `\uXXXX`, or pair of them, that `text` starts with, and its length there.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    const LENGTH: usize = r"\uXXXX".len();
    let unit = |escape: &[u8]| {
        let mut digits = escape.strip_prefix(b"\\u")?.iter();
        digits.try_fold(0, |unit, &digit| {
            Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
        })
    };
    let units = text.chunks_exact(LENGTH).map_while(unit);
    let character = char::decode_utf16(units).next()?.ok()?;
    Some((character, LENGTH * character.len_utf16()))
}
