//! Finds the header of a CSV file, and from it the separator.

use jsonmill_sdk::{Conversion, Settings, Type};

use super::cells::cells;
use super::trial::{MOST_CELLS, TrialSplit, Verdict, sample, weigh};
use crate::input::text::{CsvDialect, NOT_UTF8, Window};
use crate::{Error, Result};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How much is read in search of a header, at most and before a file of one column is taken for that.
const MOST_SEARCHED_BYTES: usize = 64 << 20;
const ENOUGH_BYTES: usize = 1 << 20;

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

impl HeaderSearch<'_> {
    pub fn delimiters(named: Option<u8>, is_tsv: bool) -> Vec<u8> {
        match named {
            Some(only) => vec![only],
            None if is_tsv => vec![b'\t'],
            None => DELIMITERS.to_vec(),
        }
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
            } else if bytes.len() > self.settings.record_bytes.min(MOST_SEARCHED_BYTES) {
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
        let mut splits = Vec::new();
        for &delimiter in delimiters {
            let dialect = CsvDialect { delimiter, terminator, has_quotes: self.has_quotes, columns: 0 };
            let records = sample(bytes, dialect, skipped, ended);
            if !records.is_empty() {
                splits.push(TrialSplit { dialect, records });
            }
        }
        let may_have_titles = self.skip_rows.is_none() && self.has_header.is_none();
        let has_enough = self.has_header.is_some() || ended || bytes.len() > ENOUGH_BYTES;
        let Some(Verdict { split, titles, rival, comma_fits }) = weigh(&splits, may_have_titles, has_enough)
        else {
            return Ok(None);
        };
        let dialect = split.dialect;
        let record = &split.records[titles];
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
            columns: Vec::new(),
            absent: Vec::new(),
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
    let Some(first) = first else { return false };
    // Until something follows the returns, a line feed may yet come.
    let after = bytes[first..].iter().find(|&&byte| byte != b'\r');
    bytes[first] == b'\r' && after.is_some_and(|&byte| byte != b'\n')
}
