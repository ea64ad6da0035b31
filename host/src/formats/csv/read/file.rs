//! Makes rows of the records of one CSV file.

use std::sync::Arc;

use jsonmill_abi::Text;
use jsonmill_json::text::quote;
use jsonmill_runtime::batch::Builder;
use jsonmill_sdk::{Code, Conversion, Error, Field, Result, Value};

use super::cell_rules::CellRules;
use super::cells::{Cells, cells, find};
use super::header::Header;
use super::shortcut::{Run, Shortcut};
use super::{breaks, joined};
use crate::input::text::{Parser, Scratch, Span};

/// The columns of all files of one input.
pub struct CsvColumns {
    pub fields: Vec<Field>,
    /// By column, unless it stays text.
    pub conversions: Vec<Option<Conversion>>,
    pub rules: CellRules,
}

/// One file, whose header says which column each cell belongs to.
pub struct CsvFile {
    columns: Arc<CsvColumns>,
    pub header: Header,
    /// For each cell of a record: its column, and the shortcut for that.
    cells: Vec<(usize, Shortcut)>,
}

impl Parser for CsvFile {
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
        for &column in &header.absent {
            to[column].push(Value::Null);
        }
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
            for _ in 0..count {
                to[column].push(Value::Null);
            }
        }
        Ok(count)
    }

    fn check_joined_lines(&self, record: &[u8]) -> Result<(), String> {
        breaks::check_hidden_rows(record, &self.header)?;
        joined::check(record, &self.header, self.columns.rules.trusts_quotes)
    }

    fn may_have_stray_breaks(&self, text: &[u8]) -> bool {
        breaks::may_have_stray(text, self.header.dialect)
    }

    fn check_stray_breaks(&self, record: &str) -> Result<()> {
        if breaks::has_stray(record, self.header.dialect, self.columns.rules.trims) {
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
        if cells.len() > self.header.columns.len() {
            return None;
        }
        let members = self.header.columns.iter().zip(&cells).map(|(&column, cell)| {
            let is_null = !cell.is_quoted && cell.raw.is_empty();
            let value = if is_null { "null".to_owned() } else { quote(&cell.text()) };
            format!("{}:{value}", quote(self.columns.fields[column].name()))
        });
        Some(format!("{{{}}}", Vec::from_iter(members).join(",")))
    }
}

impl CsvFile {
    pub fn new(columns: Arc<CsvColumns>, header: Header) -> CsvFile {
        let takes_text_as_is = !columns.rules.trims && columns.rules.nulls.is_empty();
        let mut cells = Vec::new();
        for &column in &header.columns {
            let shortcut = if takes_text_as_is {
                Shortcut::of(columns.conversions[column].as_ref())
            } else {
                Shortcut::None
            };
            cells.push((column, shortcut));
        }
        CsvFile { columns, header, cells }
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
        let Some(cell) = cell.and_then(|cell| columns.rules.unless_null(cell)) else {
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
                to.push(columns.rules.convert(text, conversion, converted).map_err(named)?);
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
