//! Formats with one record a line: `jsonl`, `text`, and `csv`, whose quoted cells may span lines.
//! A JSON text sequence is the same with another separator.

use super::dialect::{CsvDialect, Dialect, Splitter, without_returns};
use super::document::with_whole_text;
use super::flaw::Position;
use super::framed::{Framed, Span, Spans};
use super::index::{Indexed, index};
use super::stream::Stream;
use super::survey::CsvSurvey;
use super::window::{CHUNK_BYTES, Window, blank_length};
use super::{Context, Framer, Framing, PassedOver, SHOWN_BYTES};
use crate::{Error, Result};

/// A broken line up to this length is held as text, for a step that reads JSON5.
const LENIENT_BYTES: u64 = 16 << 20;
/// The separators of this much CSV stay in the nearest cache.
const SURVEYED_BYTES: usize = 16 << 10;
/// Each takes up to 16 bytes, be it null.
const BATCH_CELLS: usize = 1 << 19;
/// A longer record that is no JSON is first measured, so that one past the limit is never held.
const LONG_RECORD_BYTES: usize = 1 << 20;
/// Guesses from which lists get their first capacity: records in a chunk, and bytes in a cell and in a record.
const LIKELY_RECORDS: usize = 256;
const LIKELY_CELL_BYTES: usize = 16;
const LIKELY_RECORD_BYTES: usize = 256;
/// How far to look for a quote that tells whether a range starts within a cell.
const QUOTE_SEARCH_BYTES: usize = 16 << 10;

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
    let bytes = &bytes[..bytes.len().min(QUOTE_SEARCH_BYTES)];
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
            context.settings.record_bytes.min(LONG_RECORD_BYTES)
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
        let mut spans = Spans::from(Vec::with_capacity(LIKELY_RECORDS));
        let mut at = self.split_surveyed(most, batch_rows, &mut spans);
        let bytes = self.window.bytes();
        while at < bytes.len().min(self.window.room()) && spans.records.len() < batch_rows {
            let mut splitter = Splitter::new(self.dialect);
            let end = match splitter.end(&bytes[at..]) {
                Some(end) => at + end,
                None if self.window.ended => bytes.len(),
                None => break,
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

    /// The start of what `split` does, for as far as a [`CsvSurvey`] of CSV gets.
    fn split_surveyed(&mut self, most: usize, batch_rows: usize, spans: &mut Spans) -> usize {
        let Dialect::Csv(CsvDialect { delimiter, terminator, has_quotes: true, .. }) = self.dialect else {
            return 0;
        };
        let bytes = self.window.bytes();
        let room = self.window.room();
        let mut at = 0;
        let Spans { records, separators, joined, .. } = spans;
        separators.reserve(bytes.len().min(room) / LIKELY_CELL_BYTES);
        loop {
            let start = at;
            let length = SURVEYED_BYTES.min((batch_rows - records.len()).saturating_mul(LIKELY_RECORD_BYTES));
            let piece = &bytes[..bytes.len().min(start + length)];
            let mut survey = CsvSurvey::new(piece, start, [delimiter, terminator], separators);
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
                self.line += found.lines + 1;
                at = found.end + 1;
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
            let Indexed { document, flaw, .. } =
                index(&mut window, &mut Position { line, column: blank as u64 + 1 }, true, context)?;
            if flaw.is_none() {
                return Ok(Some(Framed::Document { document, line }));
            }
            // A broken line of modest size goes on as text, which a lenient step may yet read.
            if length > LENIENT_BYTES {
                return Ok(Some(Framed::Document {
                    document: with_whole_text(&document, backing, length),
                    line,
                }));
            }
        }
        let record = read(0, length)?;
        if self.dialect.is_empty(&record) {
            self.empty_rows += u64::from(self.dialect.is_empty_row(&record));
            return Ok(None);
        }
        let mut spans = Spans::from(vec![Span::new(0..length as usize, line)]);
        if splitter.has_joined_lines() {
            spans.joined.push(0);
        }
        spans.is_unended = !found && returns == 0;
        Ok(Some(Framed::Spans(record, spans)))
    }
}
