//! Where a record ends in the formats that go by lines.

use super::window::{Window, blank_length, count_lines};
use crate::Result;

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
    pub(super) quoted: bool,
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
    pub(super) fn lines_to_next(&self) -> u64 {
        self.lines + u64::from(self.dialect != Dialect::JsonSequence)
    }

    pub(super) fn has_joined_lines(&self) -> bool {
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
            // Spaces before an opening quote are passed over, unless the space is the separator.
            if let Some(&last) = passed.iter().rev().find(|&&byte| byte != b' ' || delimiter == b' ') {
                self.at_cell_start = last == delimiter;
            }
            let at = found?;
            match (bytes[at] == b'"', self.quoted) {
                (false, false) => return Some(at),
                (false, true) => self.lines += 1,
                // A doubled quote closes the cell and opens it again.
                (true, true) => {
                    self.quoted = false;
                    self.at_cell_start = true;
                }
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

    pub(super) fn is_json(self) -> bool {
        matches!(self, Dialect::JsonLines | Dialect::JsonSequence | Dialect::Returns { is_json: true })
    }

    /// Whether an empty record stands for a row. A blank line does only in a table of one column.
    pub(super) fn is_empty_row(self, record: &[u8]) -> bool {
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
