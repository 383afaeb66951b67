//! The lines that hold code, read from a dumped function.
//!
//! Lua's API gives a function's lines only once it has been made, and much code that never runs is
//! in functions that are never made. The layout is that of Lua 5.4's `ldump.c`.

const HEADER_BYTES: usize = 32;
const INSTRUCTION_BYTES: usize = 4;
const OPCODE_MASK: u8 = 0x7f;
/// Other jumps are sent straight to its target, so it may be passed by.
const OP_JMP: u8 = 56;
/// Runs before a function's first line.
const OP_VARARGPREP: u8 = 81;
/// In place of a step, this says that the line is in the list of absolute lines.
const ABSOLUTE_LINE: i8 = -0x80;
const NUMBER_TAGS: [u8; 2] = [0x03, 0x13];
const STRING_TAGS: [u8; 2] = [0x04, 0x14];

/// The lines of the function and of all those inside it, in order.
pub fn lines_with_code(dump: &[u8]) -> Vec<u32> {
    let (mut reader, mut lines) = (Reader(dump), Vec::new());
    if reader.take(HEADER_BYTES).is_some() {
        reader.function(&mut lines);
    }
    lines.sort_unstable();
    lines.dedup();
    lines
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self) -> Option<usize> {
        let mut number = 0;
        loop {
            let byte = self.take(1)?[0];
            number = (number << 7) | usize::from(byte & 0x7f);
            if byte & 0x80 != 0 {
                return Some(number);
            }
        }
    }

    fn list(&mut self, item_bytes: usize) -> Option<&'a [u8]> {
        let count = self.number()?;
        self.take(count.checked_mul(item_bytes)?)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.take(length.saturating_sub(1))
    }

    /// Lua's parser bounds how deep functions nest.
    fn function(&mut self, lines: &mut Vec<u32>) -> Option<()> {
        let (_source, mut line, _last_line) = (self.string()?, self.number()?, self.number()?);
        let _parameters_and_stack = self.take(3)?;
        let code = self.list(INSTRUCTION_BYTES)?;
        self.skip_constants()?;
        let _upvalues = self.list(3)?;
        for _ in 0..self.number()? {
            self.function(lines)?;
        }
        let steps = self.list(1)?;
        let absolute = (0..self.number()?).map(|_| self.number().and_then(|_| self.number()));
        let mut absolute = absolute.collect::<Option<Vec<_>>>()?.into_iter();
        // The last instruction is the return that Lua adds, which an explicit one leaves unreached.
        let written = &steps[..steps.len().saturating_sub(1)];
        for (instruction, &step) in code.chunks(INSTRUCTION_BYTES).zip(written) {
            line = match step as i8 {
                ABSOLUTE_LINE => absolute.next()?,
                step => line.checked_add_signed(step.into())?,
            };
            if ![OP_JMP, OP_VARARGPREP].contains(&(instruction[0] & OPCODE_MASK)) {
                lines.push(line as u32);
            }
        }
        self.skip_names()
    }

    fn skip_constants(&mut self) -> Option<()> {
        for _ in 0..self.number()? {
            let tag = self.take(1)?[0];
            if NUMBER_TAGS.contains(&tag) {
                self.take(8)?;
            } else if STRING_TAGS.contains(&tag) {
                self.string()?;
            }
        }
        Some(())
    }

    /// Those of the locals, each with its range, and then those of the upvalues.
    fn skip_names(&mut self) -> Option<()> {
        for _ in 0..self.number()? {
            let _local = (self.string()?, self.number()?, self.number()?);
        }
        for _ in 0..self.number()? {
            self.string()?;
        }
        Some(())
    }
}
