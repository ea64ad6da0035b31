//! Finds the header of a CSV file, and from it the separator.

use std::cmp::Reverse;

use jsonmill_json::Decimal;
use jsonmill_sdk::{Conversion, Settings, Type};

use super::cells::{Cell, cells};
use crate::input::text::{CsvDialect, Dialect, NOT_UTF8, Splitter, Window, without_returns};
use crate::{Error, Result};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many records are looked at. Titles, the header and a row or two must be among them.
const SAMPLE: usize = 24;
const MOST_CELLS: usize = 1 << 16;
/// More lines of one cell than this are a table of their own, unless something sets them off.
const FEW_TITLES: usize = 3;

#[derive(Default)]
pub struct Header {
    pub dialect: CsvDialect,
    /// Commas would split the header and its rows as evenly as its separator does.
    pub comma_fits: bool,
    /// 0 if the file has none.
    pub line: u64,
    /// Where the rows start.
    pub data_offset: u64,
    pub data_line: u64,
    pub names: Vec<String>,
    /// Empty cells after the last name, which rows may have too.
    pub padding: usize,
    /// A space follows each separator.
    pub is_spaced: bool,
    /// Title lines that were found above it.
    pub titles: usize,
    /// A later line that could be the header too.
    pub rival: Option<u64>,
    /// Nothing said that there is one, and it has numbers among its names.
    pub looks_like_data: bool,
    /// For each name, the input's column; and the input's columns that this file lacks.
    pub columns: Vec<usize>,
    pub absent: Vec<usize>,
}

impl Header {
    /// What the user may not expect of how this file is read.
    pub fn notes(&self, trims: bool) -> Vec<String> {
        let line = self.line;
        let mut notes = Vec::new();
        if self.titles > 0 {
            notes.push(format!("skipped the title above the header on line {line}; `skip_rows` sets this"));
        }
        if self.comma_fits {
            let taken = char::from(self.dialect.delimiter).escape_default();
            notes.push(format!(
                "took `{taken}` for the separator, though `,` fits too; `delimiter` settles it"
            ));
        }
        if let Some(rival) = self.rival {
            notes.push(format!(
                "took line {line} for the header; if that is a title and line {rival} is the header, set `skip_rows = {}`",
                rival - 1
            ));
        }
        if self.is_spaced && !trims {
            notes.push(
                "a space follows each separator in the header; such spaces stay in names and unquoted text, unless `trim = true`".to_owned(),
            );
        }
        if self.looks_like_data {
            notes.push(format!(
                "took line {line} for the header, though it looks like data; `header = false` or `header = true` settles it"
            ));
        }
        notes
    }
}

pub struct HeaderSearch<'a> {
    /// The separators to try, the likeliest first.
    pub delimiters: Vec<u8>,
    pub has_quotes: bool,
    pub skip_rows: Option<u64>,
    /// `None` looks for one, below any titles.
    pub has_header: Option<bool>,
    pub settings: &'a Settings,
}

struct Record<'a> {
    bytes: &'a [u8],
    cells: usize,
    filled: usize,
    numbers: usize,
    has_stray_quote: bool,
    line: u64,
    start: usize,
    end: usize,
    next_line: u64,
}

impl Record<'_> {
    /// One lower-case word directly above the next line is the header of one column, and no title.
    fn is_column_name(&self, next: &Record) -> bool {
        let is_word = self.bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte));
        is_word
            && !self.bytes[0].is_ascii_uppercase()
            && !self.bytes[0].is_ascii_digit()
            && next.line == self.next_line
    }
}

/// The records as one separator splits them.
struct Reading<'a> {
    dialect: CsvDialect,
    records: Vec<Record<'a>>,
}

impl Reading<'_> {
    /// The place of the first record with several filled cells, if the next has the separator too.
    fn first_wide(&self) -> Option<usize> {
        let at = self.records.iter().position(|record| record.filled > 1)?;
        let mut below = self.records[at + 1..].iter().take(if at == 0 { SAMPLE } else { 1 }).peekable();
        (below.peek().is_none() || below.any(|row| row.cells > 1)).then_some(at)
    }

    /// A header such as `,,name` has one filled cell too, but no title stands in the last column.
    fn unnamed_header_above(&self, at: usize) -> Option<usize> {
        let above = &self.records[at.checked_sub(1)?];
        let row = &self.records[at];
        let ends_filled = above.bytes.trim_ascii_end().last() != Some(&self.dialect.delimiter);
        let is_adjacent = above.next_line == row.line || (at == 1 && row.cells == 2);
        (above.cells == row.cells && ends_filled && is_adjacent).then_some(at - 1)
    }

    /// Titles are a few lines above a table that goes on.
    fn has_titles_above(&self, at: usize) -> bool {
        let titles = &self.records[..at];
        let header = &self.records[at];
        let rows = &self.records[at + 1..];
        if titles[0].is_column_name(&self.records[1]) || header.numbers == header.filled {
            return false;
        }
        let is_set_off = titles[at - 1].next_line < header.line || titles.iter().all(|title| title.cells > 1);
        let wide = rows.iter().filter(|row| row.cells > 1).count();
        if is_set_off {
            wide * 2 >= rows.len()
        } else if self.is_prose(header, rows) {
            false
        } else {
            wide * 2 > rows.len() && (at <= FEW_TITLES || wide >= at)
        }
    }

    /// Text such as `late; resent` is likelier a value of one column than a header. Many tables have a space
    /// after each comma, so there, numbers below a line that has none speak for a header.
    fn is_prose(&self, record: &Record, rows: &[Record]) -> bool {
        let heads_numbers = record.numbers == 0 && rows.iter().any(|row| row.numbers > 0);
        if self.has_commas() && heads_numbers {
            return false;
        }
        let mut after_separators = record.bytes.split(|&byte| byte == self.dialect.delimiter).skip(1);
        after_separators.all(|rest| rest.starts_with(b" "))
    }

    /// The place of the header, if this separator gives a table of several columns.
    fn header(&self, may_have_titles: bool) -> Option<usize> {
        let wide = self.first_wide()?;
        let at = self.unnamed_header_above(wide).unwrap_or(wide);
        (at == 0 || (may_have_titles && self.has_titles_above(at))).then_some(at)
    }

    fn has_commas(&self) -> bool {
        self.dialect.delimiter == b','
    }

    fn fit(&self, at: usize) -> Fit {
        let header = &self.records[at];
        let fitting = self.records[at + 1..].iter().filter(|row| row.cells == header.cells).count();
        let has_stray_quotes = self.records[at..].iter().any(|record| record.has_stray_quote);
        Fit { header_line: header.line, rows: Reverse(fitting), has_stray_quotes }
    }

    /// The least is the likeliest. Of separators that fit alike the comma loses, since text and numbers are
    /// full of commas, while the others seldom stand in every row by chance.
    fn rank(&self, at: usize) -> impl Ord + use<> {
        let fit = self.fit(at);
        let yields = self.has_commas() && fit.rows != Reverse(0);
        (fit, yields, Reverse(self.records[at].filled), self.has_commas())
    }
}

/// How well a separator makes a table. The least is the best, and the fields count in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    header_line: u64,
    /// Those with as many cells as the header.
    rows: Reverse<usize>,
    has_stray_quotes: bool,
}

/// The first record as the header, once no title can be expected any more.
fn untitled<'r, 'a>(readings: &'r [Reading<'a>], has_enough: bool) -> Option<&'r Reading<'a>> {
    let widest =
        readings.iter().min_by_key(|reading| (reading.records[0].line, Reverse(reading.records[0].cells)))?;
    let (first, more) = widest.records.split_first()?;
    let is_one_column =
        more.len() > FEW_TITLES || more.first().is_some_and(|next| first.is_column_name(next));
    (has_enough || first.filled > 1 || is_one_column).then_some(widest)
}

impl HeaderSearch<'_> {
    pub fn delimiters(named: Option<u8>, is_tsv: bool) -> Vec<u8> {
        named.or(is_tsv.then_some(b'\t')).map_or(DELIMITERS.to_vec(), |only| vec![only])
    }

    /// Reads on, but takes nothing from the window. `None` for an empty file.
    pub fn find(&self, window: &mut Window) -> Result<Option<Header>> {
        loop {
            window.grow()?;
            let bytes = window.bytes();
            if let Some(header) =
                self.decide(bytes, window.ended).map_err(|problem| Error::reading(&window.name, problem))?
            {
                return Ok(Some(header));
            } else if window.ended {
                return Ok(None);
            } else if bytes.len() > self.settings.record_bytes.min(64 << 20) {
                let problem = format!(
                    "no header ends within {} bytes (`record_bytes` under [limits], at most 64 MiB here)",
                    bytes.len()
                );
                return Err(Error::reading(&window.name, problem));
            }
        }
    }

    fn decide(&self, bytes: &[u8], ended: bool) -> Result<Option<Header>, String> {
        let terminator = if is_carriage_return_only(bytes, self.has_quotes) { b'\r' } else { b'\n' };
        // Excel's own way to name the separator.
        let (declared, skipped) = match bytes {
            [b's', b'e', b'p', b'=', delimiter @ 1..128, b'\r' | b'\n', ..] => (Some([*delimiter]), 1),
            _ => (None, 0),
        };
        let delimiters = declared.as_ref().map_or(&self.delimiters[..], |only| only);
        let skipped = self.skip_rows.unwrap_or(skipped);
        let read = |&delimiter| {
            let dialect = CsvDialect { delimiter, terminator, has_quotes: self.has_quotes, columns: 0 };
            Reading { dialect, records: sample(bytes, dialect, skipped, ended) }
        };
        let readings: Vec<_> =
            delimiters.iter().map(read).filter(|reading| !reading.records.is_empty()).collect();
        let may_have_titles = self.skip_rows.is_none() && self.has_header.is_none();
        let tables =
            || readings.iter().filter_map(|reading| Some((reading, reading.header(may_have_titles)?)));
        let mut comma_fits = false;
        let (reading, titles, rival) = match tables().min_by_key(|(reading, at)| reading.rank(*at)) {
            Some((reading, at)) => {
                comma_fits = !reading.has_commas()
                    && tables()
                        .any(|(other, header)| other.has_commas() && other.fit(header) == reading.fit(at));
                (reading, at, None)
            }
            None => {
                let Some(reading) =
                    untitled(&readings, self.has_header.is_some() || ended || bytes.len() > 1 << 20)
                else {
                    return Ok(None);
                };
                let wide = readings.iter().filter_map(|other| Some(other.records[other.first_wide()?].line));
                (reading, 0, wide.min().filter(|_| may_have_titles))
            }
        };

        let dialect = reading.dialect;
        let record = &reading.records[titles];
        if self.has_header == Some(false) {
            let names = (1..=record.cells).map(|number| format!("column_{number}")).collect();
            let data_offset = record.start as u64;
            let data_line = record.line;
            return Ok(Some(Header {
                dialect,
                comma_fits,
                data_offset,
                data_line,
                names,
                ..Header::default()
            }));
        }
        let at_line = |problem: &str| format!("line {}: {problem}", record.line);
        let text = std::str::from_utf8(record.bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| at_line(&format!("the header has {NOT_UTF8}")))?;
        if cells(text, dialect).nth(self.settings.columns.max(MOST_CELLS)).is_some() {
            return Err(at_line(&self.settings.too_wide().to_string()));
        }
        let mut names = cells(text, dialect)
            .map(|cell| cell.map(|cell| cell.text().into_owned()))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|problem| at_line(&problem.to_string()))?;
        let padding = names.iter().rev().take_while(|name| name.trim().is_empty()).count();
        names.truncate(names.len() - padding);
        for (index, name) in names.iter_mut().enumerate().filter(|(_, name)| name.trim().is_empty()) {
            *name = format!("column_{}", index + 1);
        }
        let is_spaced = names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' '));
        let looks_like_data = self.has_header.is_none() && names.iter().any(|name| looks_like_a_value(name));
        let line = record.line;
        let data_offset = record.end as u64;
        let data_line = record.next_line;
        let (columns, absent) = Default::default();
        Ok(Some(Header {
            dialect,
            comma_fits,
            line,
            data_offset,
            data_line,
            names,
            padding,
            is_spaced,
            titles,
            rival,
            looks_like_data,
            columns,
            absent,
        }))
    }
}

/// A number or a date. Years are usual names of columns.
fn looks_like_a_value(name: &str) -> bool {
    let is_year = name.trim().parse().is_ok_and(|year: u16| (1800..=2200).contains(&year));
    let converts = |to| Conversion::from(to).apply(name, &mut String::new()).is_ok();
    !is_year && (converts(Type::BigNumber) || converts(Type::Timestamp))
}

/// Old Macs end lines with a carriage return alone. The first line break outside quotes tells.
fn is_carriage_return_only(bytes: &[u8], has_quotes: bool) -> bool {
    let mut quoted = false;
    let first = bytes.iter().position(|&byte| {
        quoted ^= has_quotes && byte == b'"';
        !quoted && matches!(byte, b'\r' | b'\n')
    });
    first
        .and_then(|at| Some((bytes[at], *bytes[at..].iter().find(|&&byte| byte != b'\r')?)))
        .is_some_and(|pair| pair.0 == b'\r' && pair.1 != b'\n')
}

/// The first whole records that aren't empty, after `skipped` lines.
fn sample(bytes: &[u8], csv: CsvDialect, skipped: u64, is_complete: bool) -> Vec<Record<'_>> {
    let dialect = Dialect::Csv(csv);
    let mut records = Vec::new();
    let mut at = 0;
    let mut line = 1;
    while at < bytes.len() && records.len() < SAMPLE {
        let mut splitter = Splitter::new(dialect);
        let end = if line <= skipped {
            memchr::memchr(csv.terminator, &bytes[at..])
        } else {
            splitter.end(&bytes[at..])
        };
        let Some(end) = end.map(|end| at + end).or(is_complete.then_some(bytes.len())) else { break };
        let record = without_returns(&bytes[at..end]);
        let next = bytes.len().min(end + 1);
        let next_line = line + splitter.lines + 1;
        if line > skipped && !dialect.is_empty(record) {
            let text = String::from_utf8_lossy(record);
            let all: Vec<_> = cells(&text, csv).take(MOST_CELLS).collect();
            let filled = || all.iter().flatten().filter(|cell| cell.is_filled());
            let numbers = filled().filter(|cell| Decimal::parse(cell.text().trim()).is_some()).count();
            let cells = all.len();
            let filled = filled().count();
            records.push(Record {
                bytes: record,
                cells,
                filled,
                numbers,
                has_stray_quote: all.iter().flatten().any(Cell::has_stray_quote),
                line,
                start: at,
                end: next,
                next_line,
            });
        }
        (at, line) = (next, next_line);
    }
    records
}
