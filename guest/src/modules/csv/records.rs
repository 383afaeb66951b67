//! Splits text into records, and records into cells.

use csv_core::{ReadRecordResult, ReaderBuilder};
use mlua::BorrowedBytes;

use super::quotes::Quotes;
use super::{MAX_COLUMNS, can_separate, guess, simple_line};
use crate::failure::{Raise, error};
use crate::modules::lines::Reader;

const MAX_RECORD_BYTES: usize = 4 << 20;

pub enum Source {
    Text(BorrowedBytes),
    File(Reader, Vec<u8>),
}

impl Source {
    pub fn file(reader: Reader) -> Self {
        Self::File(reader, Vec::new())
    }

    fn chunk(&self) -> &[u8] {
        match self {
            Self::Text(text) => text,
            Self::File(_, chunk) => chunk,
        }
    }
}

/// Where a cell lies in its record's text. Mirrors `struct airsl_cell` in `lua/modules.c`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Cell {
    pub start: usize,
    pub end: usize,
}

pub struct Records {
    operation: &'static str,
    source: Source,
    /// How much of the source's chunk has been read.
    at: usize,
    separator: u8,
    parser: csv_core::Reader,
    /// The parser's output: a record without its quotes, and where each cell of it ends.
    unquoted: Vec<u8>,
    ends: Vec<usize>,
    /// Whether the current record's cells lie in the source's chunk, and not in `unquoted`.
    in_place: bool,
    pub cells: Vec<Cell>,
    /// Where the current record starts.
    line: u64,
    next_line: u64,
    after_return: bool,
}

impl Records {
    pub fn new(
        operation: &'static str,
        source: Source,
        separator: Option<u8>,
        skipped_lines: u64,
    ) -> mlua::Result<Self> {
        let mut records = Self {
            operation,
            source,
            at: 0,
            separator: b',',
            parser: csv_core::Reader::default(),
            unquoted: vec![0; 256],
            ends: vec![0; 16],
            in_place: true,
            cells: Vec::new(),
            line: 1,
            next_line: 1,
            after_return: false,
        };
        records.refill()?;
        let announced = records.skip_preamble()?;
        records.skip_lines(skipped_lines)?;
        records.separator = match separator.or(announced) {
            Some(known) => known,
            None => guess::separator(records.rest()).map_err(|cause| records.fault(cause))?,
        };
        records.parser = ReaderBuilder::new().delimiter(records.separator).build();
        // The parser would take its first input for the start of the file, and look for a mark.
        records
            .parser
            .read_record(b"\n", &mut records.unquoted, &mut records.ends);
        Ok(records)
    }

    pub fn fault(&self, cause: impl std::fmt::Display) -> mlua::Error {
        error(format!("{}: line {}: {cause}", self.operation, self.line))
    }

    pub fn separator(&self) -> u8 {
        self.separator
    }

    /// What the current record's `cells` are parts of.
    pub fn text(&self) -> &[u8] {
        if self.in_place {
            self.source.chunk()
        } else {
            &self.unquoted
        }
    }

    pub fn cell(&self, cell: Cell) -> &[u8] {
        &self.text()[cell.start..cell.end]
    }

    pub fn close(&mut self) {
        if let Source::File(reader, chunk) = &mut self.source {
            reader.close();
            // The collector does not see these buffers, and so is in no hurry to free them.
            (*chunk, self.unquoted, self.at) = (Vec::new(), Vec::new(), 0);
        }
    }

    /// Moves to the next record that is not blank. False at the end.
    #[inline(always)]
    pub fn advance(&mut self) -> mlua::Result<bool> {
        while self.skip_line_breaks()? {
            self.line = self.next_line;
            self.cells.clear();
            let starts_with_quote = self.rest().starts_with(b"\"");
            let end = simple_line::split(
                self.source.chunk(),
                self.at,
                self.separator,
                &mut self.cells,
            );
            self.in_place = end.is_some();
            match end {
                Some(end) => self.at = end,
                None => self.parse_record()?,
            }
            let text = self.text();
            let is_blank = |cell: &Cell| {
                text[cell.start..cell.end]
                    .iter()
                    .all(u8::is_ascii_whitespace)
            };
            // A lone `""` is how a file of one column writes an empty cell.
            if !self.cells.iter().all(is_blank) || (starts_with_quote && self.cells.len() == 1) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn rest(&self) -> &[u8] {
        &self.source.chunk()[self.at..]
    }

    /// Takes the next chunk of a file. False at the end.
    fn refill(&mut self) -> mlua::Result<bool> {
        let Source::File(reader, chunk) = &mut self.source else {
            return Ok(false);
        };
        *chunk = reader
            .next_chunk()
            .or_raise(self.operation)?
            .unwrap_or_default();
        self.at = 0;
        Ok(!chunk.is_empty())
    }

    /// Skips a byte-order mark, and Excel's `sep=;` line, whose separator it gives.
    fn skip_preamble(&mut self) -> mlua::Result<Option<u8>> {
        match self.rest() {
            [0xEF, 0xBB, 0xBF, ..] => self.at += 3,
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
                return Err(self.fault("the text is UTF-16; save it as UTF-8"));
            }
            _ => {}
        }
        let (length, word, separator) = match *self.rest() {
            [s, e, p, b'=', separator, b'\r' | b'\n', ..] => (5, [s, e, p], separator),
            [b'"', s, e, p, b'=', separator, b'"', b'\r' | b'\n', ..] => (7, [s, e, p], separator),
            _ => return Ok(None),
        };
        let is_named = word.eq_ignore_ascii_case(b"sep") && can_separate(separator);
        self.at += if is_named { length } else { 0 };
        Ok(is_named.then_some(separator))
    }

    /// Passes over the first `count` lines, whatever quotes they have.
    fn skip_lines(&mut self, count: u64) -> mlua::Result<()> {
        while self.skip_line_breaks()? && self.next_line <= count {
            let is_text = |byte: &&u8| !matches!(byte, b'\r' | b'\n');
            self.at += self.rest().iter().take_while(is_text).count();
        }
        self.line = self.next_line;
        Ok(())
    }

    /// False if nothing follows them.
    #[inline(always)]
    fn skip_line_breaks(&mut self) -> mlua::Result<bool> {
        loop {
            match self.rest().first().copied() {
                Some(byte @ (b'\r' | b'\n')) => {
                    self.next_line += u64::from(byte == b'\r' || !self.after_return);
                    self.after_return = byte == b'\r';
                    self.at += 1;
                }
                Some(_) => {
                    self.after_return = false;
                    return Ok(true);
                }
                None if self.refill()? => {}
                None => return Ok(false),
            }
        }
    }

    #[inline(never)]
    fn parse_record(&mut self) -> mlua::Result<()> {
        let (mut written, mut count, mut at_end) = (0, 0, false);
        let mut quotes = None;
        loop {
            at_end = at_end || (self.rest().is_empty() && !self.refill()?);
            // The parser takes the end of its input for a closing quote. A line break it does not.
            let input = if at_end {
                b"\n"
            } else {
                &self.source.chunk()[self.at..]
            };
            let line_before = self.parser.line();
            let (result, read, bytes, cells) = self.parser.read_record(
                input,
                &mut self.unquoted[written..],
                &mut self.ends[count..],
            );
            self.next_line += self.parser.line() - line_before;
            (written, count) = (written + bytes, count + cells);
            // Most records are one line in one piece, and need no second look.
            if quotes.is_some()
                || result != ReadRecordResult::Record
                || memchr::memchr2(b'\r', b'\n', &input[..read.saturating_sub(1)]).is_some()
            {
                let so_far: Quotes = quotes.unwrap_or_default();
                quotes = Some(so_far.after(&input[..read], self.separator));
                if quotes == Some(Quotes::Mismatched) {
                    return Err(self.fault("a quote is never closed, except by one in a later row"));
                }
            }
            if !at_end {
                self.at += read;
            }
            if written > MAX_RECORD_BYTES {
                return Err(self.fault(format_args!(
                    "the row is longer than {MAX_RECORD_BYTES} bytes; is a quote left open?"
                )));
            }
            if count > MAX_COLUMNS {
                return Err(self.fault(format_args!("the row has more than {MAX_COLUMNS} cells")));
            }
            match result {
                ReadRecordResult::OutputFull => self.unquoted.resize(2 * written, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * count, 0),
                ReadRecordResult::InputEmpty if at_end => {
                    return Err(self.fault("a quote is never closed"));
                }
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::Record | ReadRecordResult::End => {
                    self.after_return = input[..read].ends_with(b"\r");
                    self.next_line += u64::from(self.after_return);
                    break;
                }
            }
        }
        let mut start = 0;
        self.cells.clear();
        self.cells
            .extend(self.ends[..count].iter().map(|&end| Cell {
                start: std::mem::replace(&mut start, end),
                end,
            }));
        Ok(())
    }
}
