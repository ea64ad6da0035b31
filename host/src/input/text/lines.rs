//! Formats with one record a line: `jsonl`, `text`, and `csv`, whose quoted cells may span lines.
//! A JSON text sequence is the same with another separator.

use super::flaw::Position;
use super::framed::{Framed, Span, Spans};
use super::index::{Indexed, index};
use super::stream::Stream;
use super::survey::Survey;
use super::window::{CHUNK_BYTES, Window, blank_length, count_lines};
use super::{Context, Framer, Framing, PassedOver, SHOWN_BYTES};
use crate::{Error, Result};

const LENIENT_BYTES: u64 = 16 << 20;
/// The separators of this much CSV stay in the nearest cache.
const SURVEYED_BYTES: usize = 16 << 10;
/// Each takes up to 16 bytes, be it null.
const BATCH_CELLS: usize = 1 << 19;
pub const RECORD_SEPARATOR: u8 = 0x1E;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Text,
    JsonLines,
    JsonSequence,
    /// As `Text` or `JsonLines`, with carriage returns alone for line ends, as old Macs write them.
    Returns {
        is_json: bool,
    },
    Csv(CsvDialect),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct CsvDialect {
    pub delimiter: u8,
    pub terminator: u8,
    /// Otherwise a quote is a character like any other.
    pub has_quotes: bool,
    /// How many values each record becomes, however few cells it has.
    pub columns: usize,
}

/// A record without the carriage returns before its line feed. Text that Windows has converted twice has two.
#[inline]
pub fn without_returns(mut record: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r'] = record {
        record = rest;
    }
    record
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

    fn has_joined_lines(&self) -> bool {
        self.lines > 0 && matches!(self.dialect, Dialect::Csv(_))
    }

    /// The offset of the line break that ends the record.
    #[inline]
    pub fn end(&mut self, bytes: &[u8]) -> Option<usize> {
        let (delimiter, terminator) = match self.dialect {
            Dialect::Text | Dialect::JsonLines => return memchr::memchr(b'\n', bytes),
            Dialect::Returns { .. } => return memchr::memchr(b'\r', bytes),
            Dialect::Csv(csv) if !csv.has_quotes => return memchr::memchr(csv.terminator, bytes),
            Dialect::Csv(csv) => (csv.delimiter, csv.terminator),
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
    /// `Text` or `JsonLines`, unless the start of the window's file shows that only carriage returns end its lines.
    pub fn of_lines(window: &mut Window, is_json: bool) -> Result<Dialect> {
        // What a pipe has given so far may be a part of one line.
        if !window.is_pipe() {
            window.top_up()?;
            let start = window.bytes();
            if memchr::memchr(b'\n', start).is_none() && without_returns(start).contains(&b'\r') {
                return Ok(Dialect::Returns { is_json });
            }
        }
        Ok(if is_json { Dialect::JsonLines } else { Dialect::Text })
    }

    fn is_json(self) -> bool {
        matches!(self, Dialect::JsonLines | Dialect::JsonSequence | Dialect::Returns { is_json: true })
    }

    /// Whether an empty record stands for a row. A blank line does only in a table of one column.
    fn is_empty_row(self, record: &[u8]) -> bool {
        matches!(self, Dialect::Csv(csv) if csv.columns == 1 || record.contains(&csv.delimiter))
    }

    #[inline]
    pub fn is_empty(self, record: &[u8]) -> bool {
        match self {
            Dialect::Text | Dialect::Returns { is_json: false } => false,
            Dialect::JsonLines | Dialect::JsonSequence | Dialect::Returns { is_json: true } => {
                blank_length(record) == record.len()
            }
            Dialect::Csv(CsvDialect { delimiter, .. }) => {
                record.iter().all(|&byte| byte == delimiter || byte.is_ascii_whitespace())
            }
        }
    }
}

impl Framing for Dialect {
    fn framer(&self, window: Window, position: Position) -> Box<dyn Framer> {
        Box::new(Lines { window, dialect: *self, line: position.line, refused: None, empty_rows: 0 })
    }

    fn batch_rows(&self, context: &Context) -> usize {
        match self {
            Dialect::Csv(csv) => context.batch_rows.min(BATCH_CELLS / csv.columns.max(1)).max(1),
            _ => context.batch_rows,
        }
    }

    fn guess_start(&self, bytes: &[u8], from: usize) -> Option<usize> {
        let before = from.checked_sub(1)?;
        let mut splitter = Splitter::new(*self);
        if let Dialect::Csv(CsvDialect { delimiter, terminator, .. }) = *self {
            splitter.quoted =
                seems_quoted(bytes.get(before.saturating_sub(1)..)?, [delimiter, terminator, b'\r']);
        }
        splitter.end(bytes.get(before..)?).map(|end| from + end)
    }
}

/// Whether the second byte seems to lie in a quoted cell, going by the next quote that has no double.
fn seems_quoted(bytes: &[u8], separators: [u8; 3]) -> bool {
    let bytes = &bytes[..bytes.len().min(16 << 10)];
    let mut at = 1;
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
    empty_rows: u64,
}

impl Framer for Lines {
    fn is_done(&self) -> bool {
        self.refused.is_none() && self.window.is_done()
    }

    fn place(&self) -> (u64, Position) {
        (self.window.position, Position { line: self.line, column: 1 })
    }

    fn take_passed_over(&mut self) -> PassedOver {
        PassedOver { empty_rows: std::mem::take(&mut self.empty_rows), ..PassedOver::default() }
    }

    fn next(&mut self, context: &Context) -> Result<Option<Framed>> {
        if let Some(mut splitter) = self.refused.take() {
            let found = self.window.skip_until(u64::MAX, |bytes| splitter.end(bytes))?;
            // It was never held, so nobody can tell whether its lines are records.
            if matches!(self.dialect, Dialect::Csv(_)) && splitter.quoted && splitter.lines > 1 {
                let problem = format!(
                    "line {}: a quote is never closed, and would take the rest of the file",
                    self.line
                );
                return Err(Error::reading(&self.window.name, problem));
            }
            self.pass_end(found, &splitter)?;
        }
        self.window.top_up()?;
        let most = if self.dialect.is_json() {
            context.threshold
        } else {
            context.settings.record_bytes.min(1 << 20)
        };
        while !self.window.is_done() {
            let (spans, used) = self.split(most, self.dialect.batch_rows(context));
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
        while at < bytes.len().min(self.window.room()) && spans.records.len() < batch_rows {
            let mut splitter = Splitter::new(self.dialect);
            let Some(end) =
                splitter.end(&bytes[at..]).map(|end| at + end).or(self.window.ended.then_some(bytes.len()))
            else {
                break;
            };
            let record = without_returns(&bytes[at..end]);
            if record.len() > most {
                break;
            } else if self.dialect.is_empty(record) {
                self.empty_rows += u64::from(self.dialect.is_empty_row(record));
            } else {
                if splitter.has_joined_lines() {
                    spans.joined.push(spans.records.len());
                }
                spans.is_unended = at + record.len() == bytes.len();
                spans.records.push(Span::new(at..at + record.len(), self.line));
            }
            self.line += splitter.lines_to_next();
            at = bytes.len().min(end + 1);
        }
        (spans, at)
    }

    /// The start of what `split` does, for as far as a [`Survey`] of CSV gets.
    fn split_surveyed(&mut self, most: usize, batch_rows: usize, spans: &mut Spans) -> usize {
        let Dialect::Csv(CsvDialect { delimiter, terminator, has_quotes: true, .. }) = self.dialect else {
            return 0;
        };
        let bytes = self.window.bytes();
        let room = self.window.room();
        let mut at = 0;
        let Spans { records, separators, joined, .. } = spans;
        separators.reserve(bytes.len().min(room) / 16);
        loop {
            let start = at;
            let length = SURVEYED_BYTES.min((batch_rows - records.len()).saturating_mul(256));
            let piece = &bytes[..bytes.len().min(start + length)];
            let mut survey = Survey::new(piece, start, [delimiter, terminator], separators);
            while let Some(found) = survey.next(separators) {
                let record = without_returns(&bytes[at..found.end]);
                if at >= room || records.len() == batch_rows || record.len() > most {
                    return at;
                } else if self.dialect.is_empty(record) {
                    self.empty_rows += u64::from(self.dialect.is_empty_row(record));
                } else {
                    if found.lines > 0 {
                        joined.push(records.len());
                    }
                    let cells = found.cells.start as u32..found.cells.end as u32;
                    let has_doubled_quotes = found.has_doubled_quotes;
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
        let backing = self.window.keep()?;
        let start = self.window.position;
        let line = self.line;
        let limit = context.settings.record_bytes as u64;
        let mut splitter = Splitter::new(self.dialect);
        let found = self.window.skip_until(limit + 1, |bytes| splitter.end(bytes))?;
        self.window.stop_keeping();
        let name = self.window.name.clone();
        let read = |offset, length: u64| {
            backing.read(offset, length as usize).map_err(|error| Error::reading(&name, error))
        };
        let mut length = self.window.position - start;
        let tail = read(length.saturating_sub(4), length.min(4))?;
        let returns = tail.len() - without_returns(&tail).len();
        length -= returns as u64;
        let head = &head[..head.len().min(length as usize)];
        if length > limit {
            self.refused = Some(splitter);
            return Ok(Some(Framed::refused(context.settings.too_large(), head, line)));
        }
        self.pass_end(found, &splitter)?;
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
            let Indexed { document, flaw } =
                index(&mut window, &mut Position { line, column: blank as u64 + 1 }, true, context)?;
            // A broken line of modest size goes on as text, which a lenient step may yet read.
            // So does any from a pipe, since a broken document keeps only its start, and no file has the rest.
            if flaw.is_none() || (length > LENIENT_BYTES && !self.window.is_pipe()) {
                return Ok(Some(Framed::Document { document, line }));
            }
        }
        let record = read(0, length)?;
        if self.dialect.is_empty(&record) {
            self.empty_rows += u64::from(self.dialect.is_empty_row(&record));
            return Ok(None);
        }
        let mut spans = Spans::from(vec![Span::new(0..length as usize, line)]);
        spans.joined.extend(splitter.has_joined_lines().then_some(0));
        spans.is_unended = !found && returns == 0;
        Ok(Some(Framed::Spans(record, spans)))
    }
}
