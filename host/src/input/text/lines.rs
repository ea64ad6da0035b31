//! Formats with one record a line: `jsonl`, `text`, and `csv`, whose quoted cells may span lines.
//! A JSON text sequence is the same with another separator.

use super::flaw::Position;
use super::framed::{Framed, Span, Spans};
use super::index::index;
use super::stream::Stream;
use super::survey::Survey;
use super::window::{CHUNK_BYTES, Window, blank_length, count_lines};
use super::{Context, Framer, Framing, SHOWN_BYTES};
use crate::{Error, Result};

const LENIENT_BYTES: u64 = 16 << 20;
/// The separators of this much CSV stay in the nearest cache.
const SURVEYED_BYTES: usize = 16 << 10;
pub const RECORD_SEPARATOR: u8 = 0x1E;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Text,
    JsonLines,
    JsonSequence,
    Csv { delimiter: u8, terminator: u8 },
}

/// Finds the end of one record, which may come in several pieces.
pub struct Splitter {
    dialect: Dialect,
    quoted: bool,
    /// Whether a quote at the start of the next piece would open a quoted cell, or go on with one.
    at_cell_start: bool,
    /// Line breaks inside the record.
    pub lines: u64,
}

impl Splitter {
    pub fn new(dialect: Dialect) -> Splitter {
        Splitter { dialect, quoted: false, at_cell_start: true, lines: 0 }
    }

    /// How many lines below this record the next one starts.
    #[inline]
    fn lines_to_next(&self) -> u64 {
        self.lines + u64::from(self.dialect != Dialect::JsonSequence)
    }

    /// The offset of the line break that ends the record.
    #[inline]
    pub fn end(&mut self, bytes: &[u8]) -> Option<usize> {
        let (delimiter, terminator) = match self.dialect {
            Dialect::Text | Dialect::JsonLines => return memchr::memchr(b'\n', bytes),
            Dialect::Csv { delimiter, terminator } => (delimiter, terminator),
            Dialect::JsonSequence => {
                let end = memchr::memchr(RECORD_SEPARATOR, bytes);
                self.lines += count_lines(&bytes[..end.unwrap_or(bytes.len())]);
                return end;
            }
        };
        let mut from = 0;
        loop {
            let found = memchr::memchr2(b'"', terminator, &bytes[from..]).map(|at| from + at);
            let passed = &bytes[from..found.unwrap_or(bytes.len())];
            if let Some(&last) = passed.iter().rev().find(|&&byte| byte != b' ' || delimiter == b' ') {
                self.at_cell_start = last == delimiter;
            }
            let at = found?;
            match (bytes[at] == b'"', self.quoted) {
                (false, false) => return Some(at),
                (false, true) => self.lines += 1,
                // A doubled quote closes the cell and opens it again.
                (true, true) => (self.quoted, self.at_cell_start) = (false, true),
                (true, false) => self.quoted = self.at_cell_start,
            }
            from = at + 1;
        }
    }
}

impl Dialect {
    fn is_json(self) -> bool {
        matches!(self, Dialect::JsonLines | Dialect::JsonSequence)
    }

    #[inline]
    pub fn is_empty(self, record: &[u8]) -> bool {
        match self {
            Dialect::Text => false,
            Dialect::JsonLines | Dialect::JsonSequence => blank_length(record) == record.len(),
            Dialect::Csv { delimiter, .. } => {
                record.iter().all(|&byte| byte == delimiter || byte.is_ascii_whitespace())
            }
        }
    }
}

impl Framing for Dialect {
    fn framer(&self, window: Window, position: Position) -> Box<dyn Framer> {
        Box::new(Lines { window, dialect: *self, line: position.line, refused: None })
    }

    fn guess_start(&self, bytes: &[u8], from: usize) -> Option<usize> {
        let (before, mut splitter) = (from.checked_sub(1)?, Splitter::new(*self));
        if let Dialect::Csv { delimiter, terminator } = *self {
            splitter.quoted =
                seems_quoted(bytes.get(before.saturating_sub(1)..)?, [delimiter, terminator, b'\r']);
        }
        splitter.end(bytes.get(before..)?).map(|end| from + end)
    }
}

/// Whether the second byte seems to lie in a quoted cell, going by the next quote that has no double.
fn seems_quoted(bytes: &[u8], separators: [u8; 3]) -> bool {
    let (bytes, mut at) = (&bytes[..bytes.len().min(16 << 10)], 1);
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr(b'"', rest)) {
        let start = at + found;
        at = start + bytes[start..].iter().take_while(|&&byte| byte == b'"').count();
        if (at - start) % 2 == 1 {
            return !separators.contains(&bytes[start - 1])
                && bytes.get(at).is_some_and(|next| separators.contains(next));
        }
    }
    false
}

struct Lines {
    window: Window,
    dialect: Dialect,
    line: u64,
    /// A refused record is passed over only when the job goes on, so that refusing is quick.
    refused: Option<Splitter>,
}

impl Framer for Lines {
    fn is_done(&self) -> bool {
        self.refused.is_none() && self.window.is_done()
    }

    fn place(&self) -> (u64, Position) {
        (self.window.position, Position { line: self.line, column: 1 })
    }

    fn next(&mut self, context: &Context) -> Result<Option<Framed>> {
        if let Some(mut splitter) = self.refused.take() {
            let found = self.window.skip_until(u64::MAX, |bytes| splitter.end(bytes))?;
            self.pass_end(found, &splitter)?;
        }
        self.window.top_up()?;
        let most = if self.dialect.is_json() {
            context.threshold
        } else {
            context.settings.record_bytes.min(1 << 20)
        };
        while !self.window.is_done() {
            let (spans, used) = self.split(most, context.batch_rows);
            if !spans.records.is_empty() {
                return Ok(Some(Framed::Spans(self.window.take(used, 0)?, spans)));
            }
            self.window.skip(used)?;
            if used > 0 {
                continue;
            } else if self.window.bytes().len() > most && self.window.is_on_trial {
                break;
            } else if self.window.bytes().len() > most {
                match self.long_record(context)? {
                    None => continue,
                    framed => return Ok(framed),
                }
            } else if self.window.ended {
                let damaged = self
                    .window
                    .damage
                    .take()
                    .map(|damage| Framed::damaged(damage, self.window.bytes(), self.line));
                self.window.skip(self.window.bytes().len())?;
                return Ok(damaged);
            }
            self.window.grow()?;
        }
        Ok(None)
    }
}

impl Lines {
    /// The whole records of at most `most` bytes that start the window, and the bytes that they use.
    fn split(&mut self, most: usize, batch_rows: usize) -> (Spans, usize) {
        let mut spans = Spans::from(Vec::with_capacity(256));
        let mut at = self.split_surveyed(most, batch_rows, &mut spans);
        let bytes = self.window.bytes();
        let is_complete = self.window.ended && self.window.damage.is_none();
        while at < bytes.len().min(self.window.room()) && spans.records.len() < batch_rows {
            let mut splitter = Splitter::new(self.dialect);
            let Some(end) =
                splitter.end(&bytes[at..]).map(|end| at + end).or(is_complete.then_some(bytes.len()))
            else {
                break;
            };
            let record = bytes[at..end].strip_suffix(b"\r").unwrap_or(&bytes[at..end]);
            if record.len() > most {
                break;
            } else if !self.dialect.is_empty(record) {
                spans.records.push(Span::new(at..at + record.len(), self.line));
            }
            self.line += splitter.lines_to_next();
            at = bytes.len().min(end + 1);
        }
        (spans, at)
    }

    /// The start of what `split` does, for as far as a [`Survey`] of CSV gets.
    fn split_surveyed(&mut self, most: usize, batch_rows: usize, spans: &mut Spans) -> usize {
        let Dialect::Csv { delimiter, terminator } = self.dialect else { return 0 };
        let (bytes, room, mut at) = (self.window.bytes(), self.window.room(), 0);
        let Spans { records, separators } = spans;
        separators.reserve(bytes.len().min(room) / 16);
        loop {
            let (start, length) = (at, SURVEYED_BYTES.min((batch_rows - records.len()).saturating_mul(256)));
            let piece = &bytes[..bytes.len().min(start + length)];
            let mut survey = Survey::new(piece, start, [delimiter, terminator], separators);
            while let Some(found) = survey.next(separators) {
                let record = bytes[at..found.end].strip_suffix(b"\r").unwrap_or(&bytes[at..found.end]);
                if at >= room || records.len() == batch_rows || record.len() > most {
                    return at;
                } else if !self.dialect.is_empty(record) {
                    let (cells, has_doubled_quotes) =
                        (found.cells.start as u32..found.cells.end as u32, found.has_doubled_quotes);
                    records.push(Span {
                        bytes: at..at + record.len(),
                        line: self.line,
                        cells,
                        has_doubled_quotes,
                    });
                }
                (self.line, at) = (self.line + found.lines + 1, found.end + 1);
            }
            // A stray quote or a long record has ended it early, as the next may well do.
            if at - start <= length / 2 {
                return at;
            }
        }
    }

    fn pass_end(&mut self, found: bool, splitter: &Splitter) -> Result<()> {
        self.line += splitter.lines_to_next();
        self.window.skip(usize::from(found))
    }

    /// Measures the record without holding it. A JSON container then stays on disk; anything else is
    /// read whole. `None` if it is blank.
    fn long_record(&mut self, context: &Context) -> Result<Option<Framed>> {
        let head = self.window.bytes()[..self.window.bytes().len().min(SHOWN_BYTES + 1)].to_vec();
        let (backing, start, line) = (self.window.keep()?, self.window.position, self.line);
        let (limit, mut splitter) = (context.settings.record_bytes as u64, Splitter::new(self.dialect));
        let found = self.window.skip_until(limit + 1, |bytes| splitter.end(bytes))?;
        self.window.stop_keeping();
        let name = self.window.name.clone();
        let read = |offset, length: u64| {
            backing.read(offset, length as usize).map_err(|error| Error::reading(&name, error))
        };
        let mut length = self.window.position - start;
        length -= u64::from(length > 0 && read(length - 1, 1)?[0] == b'\r');
        let head = &head[..head.len().min(length as usize)];
        if length > limit {
            self.refused = Some(splitter);
            return Ok(Some(Framed::refused(context.settings.too_large(), head, line)));
        }
        self.pass_end(found, &splitter)?;
        if !found && let Some(damage) = self.window.damage.take() {
            return Ok(Some(Framed::damaged(damage, head, line)));
        }
        let blank = blank_length(head);
        if self.dialect.is_json() && matches!(head.get(blank), Some(b'{' | b'[')) {
            let stream = Stream::Plain {
                file: backing.file.clone(),
                offset: backing.start + blank as u64,
                end: backing.start + length,
            };
            let mut window = Window::new(&name, stream, &context.control);
            window.counts_bytes = false;
            window.fill(CHUNK_BYTES)?;
            let document =
                index(&mut window, &mut Position { line, column: blank as u64 + 1 }, true, context)?;
            // A broken line of modest size goes on as text, which a lenient step may yet read.
            if document.failure().is_empty() || length > LENIENT_BYTES {
                return Ok(Some(Framed::Document { document, line }));
            }
        }
        let record = read(0, length)?;
        Ok((!self.dialect.is_empty(&record))
            .then(|| Framed::Spans(record, vec![Span::new(0..length as usize, line)].into())))
    }
}
