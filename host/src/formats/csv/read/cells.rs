//! CSV records as cells and columns.
//!
//! The csv crate can't tell an empty cell from `""`, which here are null and the empty string.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use jsonmill_abi::Text;
use jsonmill_json::text::quote;
use jsonmill_sdk::batch::Builder;
use jsonmill_sdk::{Code, Conversion, Error, Field, Result, Type, Value};

use super::header::Header;
use super::shortcut::{Run, Shortcut};
use super::{breaks, joined};
use crate::input::text::{CsvDialect, Parser, Scratch, Span};
use crate::job::file;

pub struct Cell<'a> {
    /// Without the outer quotes.
    raw: &'a str,
    pub is_quoted: bool,
    has_doubled_quotes: bool,
}

impl<'a> Cell<'a> {
    pub fn text(&self) -> Cow<'a, str> {
        if self.has_doubled_quotes { self.raw.replace("\"\"", "\"").into() } else { self.raw.into() }
    }

    pub fn is_filled(&self) -> bool {
        !self.raw.trim().is_empty()
    }

    /// A quote that neither opens nor closes it, as when a quoted cell is split at the wrong separator.
    pub fn has_stray_quote(&self) -> bool {
        !self.is_quoted && self.raw.contains('"')
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BadQuote {
    NeverClosed,
    TextFollows,
}

impl fmt::Display for BadQuote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = match self {
            BadQuote::NeverClosed => "a quoted cell is never closed",
            BadQuote::TextFollows => {
                "text follows a closing quote; a quote inside a quoted cell must be doubled"
            }
        };
        write!(f, "{problem}; if quotes are plain text in this file, set `quote = false`")
    }
}

pub struct Cells<'a> {
    rest: Option<&'a str>,
    dialect: CsvDialect,
}

pub fn cells(record: &str, dialect: CsvDialect) -> Cells<'_> {
    Cells { rest: Some(record), dialect }
}

/// Most cells are short, and calling `memchr` costs more than looking at two words.
#[inline(always)]
fn find(wanted: u8, bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let Some((near, far)) = bytes.split_first_chunk::<16>() else {
        return bytes.iter().position(|&byte| byte == wanted);
    };
    for (word, before) in near.as_chunks().0.iter().zip([0, 8]) {
        let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(wanted));
        let hits = differences.wrapping_sub(ONES) & !differences & ONES << 7;
        if hits != 0 {
            return Some(before + hits.trailing_zeros() as usize / 8);
        }
    }
    memchr::memchr(wanted, far).map(|at| at + near.len())
}

impl<'a> Iterator for Cells<'a> {
    type Item = Result<Cell<'a>, BadQuote>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.rest.take()?;
        let CsvDialect { delimiter, has_quotes, .. } = self.dialect;
        let spaces = |text: &str| text.bytes().take_while(|&byte| byte == b' ' && delimiter != b' ').count();
        let opened = if has_quotes { rest[spaces(rest)..].strip_prefix('"') } else { None };
        let Some(inside) = opened else {
            let end = find(delimiter, rest.as_bytes());
            self.rest = end.map(|end| &rest[end + 1..]);
            let raw = &rest[..end.unwrap_or(rest.len())];
            return Some(Ok(Cell { raw, is_quoted: false, has_doubled_quotes: false }));
        };
        let mut end = 0;
        let mut has_doubled_quotes = false;
        loop {
            let Some(quote) = memchr::memchr(b'"', &inside.as_bytes()[end..]) else {
                return Some(Err(BadQuote::NeverClosed));
            };
            end += quote;
            if inside.as_bytes().get(end + 1) != Some(&b'"') {
                break;
            }
            (end, has_doubled_quotes) = (end + 2, true);
        }
        let after = &inside[end + 1..];
        match after.as_bytes().get(spaces(after)) {
            Some(&byte) if byte == delimiter => self.rest = Some(&after[spaces(after) + 1..]),
            Some(_) => {
                return Some(Err(BadQuote::TextFollows));
            }
            None => {}
        }
        Some(Ok(Cell { raw: &inside[..end], is_quoted: true, has_doubled_quotes }))
    }
}

/// The columns of all files of one input.
pub struct Columns {
    pub fields: Vec<Field>,
    /// By column, unless it stays text.
    pub conversions: Vec<Option<Conversion>>,
    /// The job has said that quotes enclose cells.
    pub trusts_quotes: bool,
    pub decimal_comma: bool,
    pub thousands: Option<char>,
    pub trims: bool,
    pub nulls: Vec<String>,
}

/// One file.
pub struct Table {
    columns: Arc<Columns>,
    pub header: Header,
    /// For each cell of a record: its column, and the shortcut for that.
    cells: Vec<(usize, Shortcut)>,
}

impl Parser for Table {
    fn builders(&self) -> Vec<Builder> {
        self.columns.fields.iter().map(|field| Builder::new(field.column_type())).collect()
    }

    fn push(&self, record: &str, to: &mut [Builder], sources: &[Text], scratch: &mut Scratch) -> Result<()> {
        // `start` is past the record's end once its last cell is taken.
        let header = &self.header;
        let bytes = record.as_bytes();
        let mut start = 0;
        for &(column, shortcut) in &self.cells {
            let builder = &mut to[column];
            if let Some(rest @ [first, ..]) = bytes.get(start..)
                && !matches!(first, b'"' | b' ')
            {
                let end = start + find(header.dialect.delimiter, rest).unwrap_or(rest.len());
                if record.get(start..end).is_some_and(|cell| shortcut.push(cell, builder, sources)) {
                    start = end + 1;
                    continue;
                }
            }
            let rest = self.push_next(record.get(start..), column, builder, sources, scratch)?;
            start = rest.map_or(usize::MAX, |rest| record.len() - rest.len());
        }
        let cells = Cells { rest: record.get(start..), dialect: header.dialect };
        header.absent.iter().for_each(|&column| _ = to[column].push(Value::Null));
        if cells.rest.is_none() { Ok(()) } else { self.check_surplus(cells) }
    }

    fn push_many(
        &self,
        records: &[Span],
        separators: &[u32],
        to: &mut [Builder],
        sources: &[Text],
        scratch: &mut Scratch,
    ) -> Result<usize> {
        let count = records.iter().take_while(|record| record.cells.len() == self.cells.len()).count();
        let run = Run { records: &records[..count], separators, sources };
        for (place, &(column, shortcut)) in self.cells.iter().enumerate() {
            let builder = &mut to[column];
            let other = |rest: &str, builder: &mut _| {
                self.push_next(Some(rest), column, builder, sources, scratch).map(drop)
            };
            match shortcut {
                // Each of these gets a loop of its own, which needn't ask for each cell what it has.
                Shortcut::Text => run.push_column(place, Shortcut::Text, builder, other)?,
                Shortcut::Integer => run.push_column(place, Shortcut::Integer, builder, other)?,
                _ => run.push_column(place, shortcut, builder, other)?,
            }
        }
        for &column in &self.header.absent {
            (0..count).for_each(|_| _ = to[column].push(Value::Null));
        }
        Ok(count)
    }

    fn check_joined_lines(&self, record: &[u8]) -> Result<(), String> {
        breaks::check_hidden_rows(record, &self.header)?;
        joined::check(record, &self.header, self.columns.trusts_quotes)
    }

    fn may_have_stray_breaks(&self, text: &[u8]) -> bool {
        breaks::may_have_stray(text, self.header.dialect)
    }

    fn check_stray_breaks(&self, record: &str) -> Result<()> {
        if breaks::has_stray(record, self.header.dialect, self.columns.trims) {
            return Err(Error::reject(Code::BAD_ROW, breaks::problem(self.header.dialect)));
        }
        Ok(())
    }

    fn check_unended(&self, record: &str) -> Result<()> {
        let wanted = self.header.columns.len();
        let found: Vec<_> = cells(record, self.header.dialect).take(wanted).collect();
        let problem = if record.ends_with('\0') {
            "the last row ends in zero bytes".to_owned()
        } else if found.len() < wanted && found.iter().all(Result::is_ok) {
            format!("the last row has {} of {wanted} cells", found.len())
        } else {
            return Ok(());
        };
        Err(Error::reject(Code::BAD_ROW, format!("{problem} and no line end, so the file may have been cut")))
    }

    /// Its cells by name if they fit the header.
    fn show(&self, record: &str) -> Option<String> {
        let cells = cells(record, self.header.dialect).take(self.header.columns.len() + 1);
        let cells = cells.collect::<Result<Vec<_>, _>>().ok()?;
        let members = self.header.columns.iter().zip(&cells).map(|(&column, cell)| {
            let is_null = !cell.is_quoted && cell.raw.is_empty();
            let value = if is_null { "null".to_owned() } else { quote(&cell.text()) };
            format!("{}:{value}", quote(self.columns.fields[column].name()))
        });
        (cells.len() <= self.header.columns.len())
            .then(|| format!("{{{}}}", Vec::from_iter(members).join(",")))
    }
}

impl Table {
    pub fn new(columns: Arc<Columns>, header: Header) -> Table {
        let takes_text_as_is = !columns.trims && columns.nulls.is_empty();
        let cell = |&column: &usize| match takes_text_as_is {
            true => (column, Shortcut::of(columns.conversions[column].as_ref())),
            false => (column, Shortcut::None),
        };
        Table { cells: header.columns.iter().map(cell).collect(), columns, header }
    }

    /// Pushes the cell that `rest` starts with, whatever its form, and gives what follows it.
    #[inline(never)]
    fn push_next<'a>(
        &self,
        rest: Option<&'a str>,
        column: usize,
        to: &mut Builder,
        sources: &[Text],
        [undoubled, converted]: &mut Scratch,
    ) -> Result<Option<&'a str>> {
        let mut cells = Cells { rest, dialect: self.header.dialect };
        let columns = &*self.columns;
        let cell = cells.next().transpose().map_err(|problem| Error::reject(Code::BAD_ROW, problem))?;
        let Some(cell) = cell.and_then(|cell| columns.unless_null(cell)) else {
            to.push(Value::Null);
            return Ok(cells.rest);
        };
        let mut text = cell.raw;
        if cell.has_doubled_quotes {
            undoubled.clear();
            undoubled.extend(cell.raw.split_inclusive('"').step_by(2));
            text = undoubled;
        }
        match &columns.conversions[column] {
            None => _ = to.push_text(text, sources),
            Some(conversion) if Shortcut::of(Some(conversion)).push(text, to, sources) => {}
            Some(conversion) => {
                let named = |error: Error| error.context(format!("`{}`", columns.fields[column].name()));
                to.push(columns.convert(text, conversion, converted).map_err(named)?);
            }
        }
        Ok(cells.rest)
    }

    /// Cells past the header's may only be padding.
    #[cold]
    fn check_surplus(&self, cells: Cells) -> Result<()> {
        let header = &self.header;
        let mut surplus = 0;
        let mut are_empty = true;
        for cell in cells {
            surplus += 1;
            are_empty &= cell.is_ok_and(|cell| !cell.is_filled());
        }
        if surplus <= header.padding && are_empty {
            return Ok(());
        }
        let named = header.columns.len();
        let line = header.line;
        let message = match (named + surplus, line) {
            (cells, 0) => {
                format!("the row has {cells} cells, but there are {named} columns; list them all in `names`")
            }
            (cells, _) if named == 1 => format!(
                "the row has {cells} cells, but the header on line {line} names 1; if that is no header, set `skip_rows`; if the file has one column, quote its values or set a `delimiter` that they don't hold"
            ),
            (cells, _) => format!(
                "the row has {cells} cells, but the header on line {line} names {named}; if that is no header, set `skip_rows` or `delimiter`"
            ),
        };
        Err(Error::reject(Code::BAD_ROW, message))
    }
}

impl Columns {
    pub fn new(fields: Vec<Field>, conversions: Vec<Option<Conversion>>, options: &file::Input) -> Columns {
        Columns {
            fields,
            conversions,
            trusts_quotes: options.quote == Some(true),
            decimal_comma: options.decimal.as_deref() == Some(","),
            thousands: options.thousands,
            trims: options.trim == Some(true),
            nulls: options.nulls.clone().unwrap_or_default(),
        }
    }

    /// The value of a cell that is no longer in its file.
    pub fn read_text<'a>(&self, column: usize, text: &'a str, scratch: &'a mut String) -> Result<Value<'a>> {
        // Without its quotes, an empty cell would have been null already.
        let cell = Cell { raw: text, is_quoted: text.is_empty(), has_doubled_quotes: false };
        match (self.unless_null(cell), &self.conversions[column]) {
            (None, _) => Ok(Value::Null),
            (Some(cell), None) => Ok(Value::String(cell.raw)),
            (Some(cell), Some(conversion)) => self.convert(cell.raw, conversion, scratch),
        }
    }

    #[inline(always)]
    fn unless_null<'a>(&self, mut cell: Cell<'a>) -> Option<Cell<'a>> {
        if cell.is_quoted {
            return Some(cell);
        } else if self.trims {
            cell.raw = cell.raw.trim();
        }
        (!cell.raw.is_empty() && !self.nulls.iter().any(|null| null == cell.raw)).then_some(cell)
    }

    fn convert<'a>(
        &self,
        text: &'a str,
        conversion: &Conversion,
        scratch: &'a mut String,
    ) -> Result<Value<'a>> {
        let is_numeric = matches!(conversion.target(), Some(Type::Integer | Type::Number | Type::BigNumber));
        let thousands = self.thousands.filter(|&separator| text.contains(separator));
        let advise = |error: Error| {
            Error::reject(Code::BAD_VALUE, format!("{error}{}", self.advice(text.trim(), is_numeric)))
        };
        if !is_numeric || !self.decimal_comma && thousands.is_none() {
            return conversion.apply(text, scratch).map_err(advise);
        }
        let plain = thousands
            .map_or(Some(text.to_owned()), |separator| ungrouped(text.trim(), separator))
            .ok_or_else(|| {
                Error::reject(
                    Code::BAD_VALUE,
                    format!("{} isn't grouped in threes, as `thousands` has it", Error::excerpt(text)),
                )
            })?;
        if self.decimal_comma && plain.contains('.') {
            return Err(advise(Error::fail(format!(
                "{} has a point, but `decimal` is a comma",
                Error::excerpt(text)
            ))));
        }
        let pointed = if self.decimal_comma { plain.replace(',', ".") } else { plain };
        Ok(match conversion.apply(&pointed, &mut String::new()).map_err(advise)? {
            Value::Integer(integer) => Value::Integer(integer),
            Value::Number(number) => Value::Number(number),
            Value::BigNumber(digits) => {
                digits.clone_into(scratch);
                Value::BigNumber(scratch)
            }
            _ => Value::Null,
        })
    }

    /// The options under which a refused cell would be read.
    #[cold]
    fn advice(&self, text: &str, is_numeric: bool) -> String {
        const NULLS: [&str; 9] = ["na", "n/a", "#n/a", "null", "none", "nan", "-", "\\n", "."];
        let mut advice = String::new();
        if NULLS.contains(&&*text.to_lowercase()) {
            return format!("; if it means null, set `nulls = ['{text}']`");
        } else if is_numeric && !self.decimal_comma && text.matches(',').count() == 1 && !text.contains('.') {
            advice += "; for decimal commas, set `decimal = \",\"`";
        }
        let separators = [if self.decimal_comma { '.' } else { ',' }, '\'', ' ', '\u{A0}', '\u{202F}'];
        let groups = |&separator: &char| {
            is_numeric && text.contains(separator) && ungrouped(text, separator).is_some()
        };
        advice.extend(
            separators
                .into_iter()
                .find(groups)
                .map(|separator| format!("; for groups of digits, set `thousands = \"{separator}\"`")),
        );
        advice
    }
}

/// A number without its separators, if they part the digits before its decimal mark in threes.
fn ungrouped(text: &str, separator: char) -> Option<String> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, rest) = digits.split_at(
        digits.find(|next: char| !next.is_ascii_digit() && next != separator).unwrap_or(digits.len()),
    );
    let mut groups = whole.split(separator);
    let starts_well =
        groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
    (starts_well && groups.all(|group| group.len() == 3) && !rest.contains(separator))
        .then(|| text.replace(separator, ""))
}
