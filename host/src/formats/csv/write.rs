//! CSV and TSV, with quotes only where they are needed.

use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_json::{Decimal, Kind, text};
use jsonmill_runtime::batch::{Array, Batch};
use jsonmill_sdk::Value;
use serde_json::Value as Json;

use super::options::{CsvWriteOptions, WriteOptions, delimiter_named};
use super::plain_cells::PlainCells;
use crate::Result;
use crate::output::spooled::{TableFile, TableFormat};
use crate::output::text::{RowFormat, RowRun};
use crate::output::{Commit, OutputFormat, Planned, Wanted};

/// PostgreSQL's `COPY` stops without a word at a line that holds only this.
const POSTGRES_END_OF_DATA: &str = r"\.";

pub struct CsvOutput;

impl OutputFormat for CsvOutput {
    fn plan(&self, options: Json, wanted: &Wanted) -> Result<Planned> {
        let CsvWriteOptions { delimiter, common } = wanted.place.read(options)?;
        let delimiter = delimiter_named(delimiter.as_deref(), wanted.place)?.unwrap_or(b',');
        let dialect = CsvSpelling { is_detected: true, ..CsvSpelling::new(delimiter, &common) };
        plan(dialect, &common, wanted)
    }
}

pub struct TsvOutput;

impl OutputFormat for TsvOutput {
    fn plan(&self, options: Json, wanted: &Wanted) -> Result<Planned> {
        let options: WriteOptions = wanted.place.read(options)?;
        plan(CsvSpelling::new(b'\t', &options), &options, wanted)
    }
}

fn plan(dialect: CsvSpelling, options: &WriteOptions, wanted: &Wanted) -> Result<Planned> {
    let choice = wanted.choice()?;
    if dialect.null.contains([dialect.delimiter.into(), '"', '\r', '\n']) {
        let problem = "`null` can't hold the separator, a quote or a line break";
        return Err(wanted.place.at("null").error(problem));
    }
    if choice.schema.open && options.live {
        let problem = "the data decides this port's columns, so a live table needs `columns`";
        return Err(wanted.place.at("live").error(problem));
    }
    let mut planned = if choice.schema.open {
        Planned::tables(choice, OpenColumns(dialect))
    } else {
        let header = dialect.header(choice.schema.fields.iter().map(|field| field.name()));
        Planned::rows(choice, FixedColumns { dialect, header, has_blank_line: AtomicBool::new(false) })
    };
    planned.is_live = options.live;
    planned.fixes_timestamps = options.fixed_timestamps;
    Ok(planned)
}

struct FixedColumns {
    dialect: CsvSpelling,
    header: String,
    has_blank_line: AtomicBool,
}

impl RowFormat for FixedColumns {
    fn head(&self) -> &str {
        &self.header
    }

    #[inline]
    fn write_row(
        &self,
        out: &mut String,
        columns: &[Array],
        row: usize,
        scratch: &mut String,
    ) -> jsonmill_sdk::Result<()> {
        if matches!(columns, [only] if only.is_null(row)) && self.dialect.null.is_empty() {
            self.has_blank_line.store(true, Ordering::Relaxed);
        }
        self.dialect.write_row(
            out,
            columns,
            #[inline(always)]
            |column| column.get(row),
            scratch,
        );
        Ok(())
    }

    fn write_run(&self, batch: &Batch, first: usize, most_bytes: usize) -> Option<RowRun> {
        let dialect = &self.dialect;
        // These ask more of a cell than what bytes it holds. So does a table of one column.
        let is_unusual = dialect.excel || !dialect.null.is_empty() || !dialect.is_safe_for_scalars();
        if is_unusual || batch.columns.len() < 2 {
            return None;
        }
        let columns = Vec::from_iter(batch.columns.iter().map(PlainCells::new));
        let delimiter = dialect.delimiter;
        let mut text = Vec::new();
        let mut cell = String::new();
        let mut rows = 0;
        for row in first..batch.rows() {
            for column in &columns {
                if !column.write(&mut text, row, delimiter) {
                    text.extend_from_slice(dialect.spell(column.array, row, &mut cell).as_bytes());
                }
                text.push(delimiter);
            }
            // The last cell has a line break in place of its delimiter.
            text.pop();
            text.push(b'\n');
            rows += 1;
            text.reserve(RowRun::room_to_add(text.len(), rows, batch.rows() - row));
            if text.len() > most_bytes {
                break;
            }
        }
        Some(RowRun { text, rows })
    }

    fn note(&self) -> Option<&str> {
        let note = "a null in a table of one column is a blank line, which most readers skip";
        if self.has_blank_line.load(Ordering::Relaxed) { Some(note) } else { None }
    }
}

/// Its header waits for the last row.
struct OpenColumns(CsvSpelling);

impl TableFormat for OpenColumns {
    const IS_TYPED: bool = false;

    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()> {
        let TableFile { table, blocks, writing, .. } = file;
        let mut out = file.create()?;
        let encode = |&place| {
            let block = blocks.read(place)?;
            let mut text = String::with_capacity(block.len());
            let mut scratch = String::new();
            let written = table.rows_of(&block, |row| {
                self.0.write_row(&mut text, row, |&value| value, &mut scratch);
                Ok(())
            });
            written.map(|()| text)
        };
        if !table.columns.is_empty() {
            out.copy(self.0.header(table.names()).as_bytes());
            let mut places = blocks.places.iter();
            let push = |text: String| {
                out.push(text.into());
                Ok(())
            };
            writing.pool.map_in_order(places.len(), || Ok(places.next()), encode, push)?;
        }
        commit.add(out, file.rows)
    }
}

struct CsvSpelling {
    delimiter: u8,
    /// Readers find its separator from the text, as they do not for TSV.
    is_detected: bool,
    excel: bool,
    null: String,
}

/// Without an early exit or a call, so that the compiler makes vector code of it.
#[inline(always)]
fn any(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    let block = |block: &[u8]| block.iter().fold(false, |found, &byte| found | test(byte));
    if let Some(last) = bytes.last_chunk::<32>() {
        block(bytes.as_chunks::<32>().0.as_flattened()) | block(last)
    } else if let Some((first, last)) = bytes.first_chunk::<16>().zip(bytes.last_chunk::<16>()) {
        block(first) | block(last)
    } else if let Some((first, last)) = bytes.first_chunk::<8>().zip(bytes.last_chunk::<8>()) {
        block(first) | block(last)
    } else {
        bytes.iter().any(|&byte| test(byte))
    }
}

/// Whether it has no comma, and a space after any other separator. Our reader takes no such line for a header
/// below a title, so it needs no quotes.
fn is_prose(cell: &str) -> bool {
    // Nearly every cell has no separator at all, and this finds that out many times faster than splitting.
    if !any(cell.as_bytes(), |byte| (byte == b',') | (byte == b';') | (byte == b'\t') | (byte == b'|')) {
        return !cell.trim_ascii().is_empty();
    }
    let mut after_separators = cell.split([';', '\t', '|']).skip(1);
    !cell.contains(',') && !cell.trim_ascii().is_empty() && after_separators.all(|rest| rest.starts_with(' '))
}

impl CsvSpelling {
    fn new(delimiter: u8, options: &WriteOptions) -> CsvSpelling {
        let null = options.null.clone().unwrap_or_default();
        CsvSpelling { delimiter, is_detected: false, excel: options.excel, null }
    }

    fn header<'a>(&self, names: impl Iterator<Item = &'a str>) -> String {
        let mut header = String::from(if self.excel { "\u{FEFF}" } else { "" });
        let names = Vec::from_iter(names);
        // Beside a comma, any other separator that fits would win.
        let is_ambiguous = self.delimiter == b',' || names.len() == 1;
        for (index, name) in names.into_iter().enumerate() {
            if index > 0 {
                header.push(self.delimiter.into());
            }
            let start = header.len();
            self.write_beside_null(&mut header, Value::String(name), &mut String::new());
            if is_ambiguous {
                self.quote_if_misleading(&mut header, start);
            }
        }
        header + "\n"
    }

    /// Quotes the cell from `start` on if a reader could take a part of it for the separator, or it for no row.
    #[inline(never)]
    fn quote_if_misleading(&self, out: &mut String, start: usize) {
        let cell = &out[start..];
        let has_separator = self.is_detected && cell.contains([',', ';', '\t', '|']);
        if !cell.starts_with('"') && (has_separator || cell.trim_ascii().is_empty()) {
            out.insert(start, '"');
            out.push('"');
        }
    }

    /// A value that came through an iterator's adapters would be copied in memory at each.
    #[inline(always)]
    fn write_row<'a, C>(
        &self,
        out: &mut String,
        cells: &'a [C],
        value: impl Fn(&'a C) -> Value<'a>,
        scratch: &mut String,
    ) {
        // It is ASCII already. The mask lets the compiler see that pushing it takes one byte.
        let delimiter = self.delimiter & 0x7F;
        let has_null_text = !self.null.is_empty();
        if let [only] = cells
            && !value(only).is_null()
        {
            let start = out.len();
            self.write_beside_null(out, value(only), scratch);
            if &out[start..] == POSTGRES_END_OF_DATA {
                out.insert(start, '"');
                out.push('"');
            } else if !is_prose(&out[start..]) {
                self.quote_if_misleading(out, start);
            }
            return out.push('\n');
        }
        let mut left = cells.len();
        for cell in cells {
            if has_null_text {
                self.write_beside_null(out, value(cell), scratch);
            } else {
                self.write_cell(out, value(cell), scratch);
            }
            left -= 1;
            out.push(char::from(if left == 0 { b'\n' } else { delimiter }));
        }
        if cells.is_empty() {
            out.push('\n');
        }
    }

    /// One cell, by the way that takes any value.
    #[inline(never)]
    fn spell<'a>(&self, column: &Array, row: usize, cell: &'a mut String) -> &'a str {
        cell.clear();
        self.write_cell(cell, column.get(row), &mut String::new());
        cell
    }

    /// A value that is spelled as null is gets quotes.
    #[inline(never)]
    fn write_beside_null(&self, out: &mut String, value: Value<'_>, scratch: &mut String) {
        let start = out.len();
        self.write_cell(out, value, scratch);
        if value.is_null() {
            out.push_str(&self.null);
        } else if out[start..] == self.null {
            out.insert(start, '"');
            out.push('"');
        }
    }

    /// Whether a number, a boolean or a date can never hold the delimiter.
    #[inline]
    fn is_safe_for_scalars(&self) -> bool {
        !matches!(self.delimiter, b'+' | b'-' | b'.' | b':')
    }

    #[inline(always)]
    fn write_cell(&self, out: &mut String, value: Value<'_>, scratch: &mut String) {
        match value {
            Value::Null => {}
            Value::String(text) => self.write_text(out, text),
            Value::Json(json) => match json.kind() {
                Kind::String => {
                    let inside = text::inside_quotes(json.as_str());
                    // Without an escape, a JSON string holds no quote and no line break.
                    if !self.excel
                        && !inside.is_empty()
                        && !any(inside.as_bytes(), |byte| (byte == self.delimiter) | (byte == b'\\'))
                    {
                        return out.push_str(inside);
                    } else if !self.excel {
                        return self.write_json_string(out, json.as_str());
                    }
                    scratch.clear();
                    text::write_unquoted(scratch, json.as_str());
                    self.write_text(out, scratch);
                }
                Kind::Number | Kind::Boolean if self.is_safe_for_scalars() => out.push_str(json.as_str()),
                _ => self.write_text(out, json.as_str()),
            },
            Value::Integer(integer) if self.delimiter != b'-' => Value::Integer(integer).write_text(out),
            _ => self.write_other(out, value),
        }
    }

    #[inline(never)]
    fn write_other(&self, out: &mut String, value: Value<'_>) {
        if self.is_safe_for_scalars() {
            value.write_text(out)
        } else {
            self.write_text(out, &value.text().unwrap_or_default())
        }
    }

    #[inline(always)]
    fn needs_quotes(&self, text: &str) -> bool {
        let delimiter = self.delimiter;
        let special = |byte| (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
        text.is_empty() || any(text.as_bytes(), special)
    }

    /// In one pass, on the guess that the cell needs quotes.
    fn write_json_string(&self, out: &mut String, quoted: &str) {
        let start = out.len();
        out.push('"');
        text::write_unquoted_doubling(out, quoted);
        if self.needs_quotes(&out[start + 1..]) {
            out.push('"');
        } else {
            out.remove(start);
        }
    }

    #[inline(always)]
    fn write_text(&self, out: &mut String, text: &str) {
        if self.excel || self.needs_quotes(text) { self.write_guarded(out, text) } else { out.push_str(text) }
    }

    #[inline(never)]
    fn write_guarded(&self, out: &mut String, text: &str) {
        let is_formula = self.excel
            && text.starts_with(['=', '+', '-', '@', '\t', '\r'])
            && Decimal::parse(text).is_none();
        let needs_quotes = self.needs_quotes(text);
        if needs_quotes {
            out.push('"');
        }
        if is_formula {
            out.push('\'');
        }
        let mut written = 0;
        let mut searched = if needs_quotes { 0 } else { text.len() };
        // Inlined, so that it beats `memchr` where quotes are many, as in nested JSON.
        while let Some(at) = text::find_special(&text.as_bytes()[searched..]).map(|at| searched + at) {
            if text.as_bytes()[at] == b'"' {
                out.push_str(&text[written..=at]);
                // The quote starts the next piece too, which doubles it.
                written = at;
            }
            searched = at + 1;
        }
        out.push_str(&text[written..]);
        if needs_quotes {
            out.push('"');
        }
    }
}

#[test]
fn a_run_of_rows_is_written_as_each_row_alone() {
    use jsonmill_sdk::{JsonText, Type};

    let mut texts = Vec::new();
    for length in [0, 1, 9, 10, 11, 12, 13, 61, 62, 63, 64, 65, 127, 128, 129] {
        let plain = "x".repeat(length);
        for other in ["", ",", "\t", "\"", "\\", "\n", "\r", "é", "{"] {
            texts.extend([format!("{other}{plain}"), format!("{plain}{other}")]);
        }
    }
    let mut jsons = Vec::from_iter(texts.iter().map(|cell| text::quote(cell)));
    jsons.extend(
        ["-1.5e3", "123456789012", "1234567890123", "true", "{}", "[1]", r#"["a"]"#].map(String::from),
    );
    let mut integers = vec![i64::MIN, i64::MAX];
    for power in (0..19).map(|digits| 10i64.pow(digits)) {
        integers.extend([power, power - 1, -power, power / 7 * 3]);
    }
    let rows = 2 * jsons.len();
    let column = |column_type, values: Vec<Value>| {
        Array::from_values(column_type, values.into_iter().chain([Value::Null]).cycle().take(rows))
    };
    let columns = vec![
        column(Type::String, texts.iter().map(|cell| Value::String(cell)).collect()),
        column(Type::Json, jsons.iter().map(|json| Value::Json(JsonText::trusted(json))).collect()),
        column(Type::Integer, integers.into_iter().map(Value::Integer).collect()),
        column(Type::Boolean, vec![Value::Boolean(true), Value::Boolean(false)]),
        column(Type::Date, vec![Value::Date(20_000)]),
    ];
    let batch = Batch { origins: vec![Default::default(); rows].into(), columns };
    for delimiter in *b",\t\\{" {
        let dialect = CsvSpelling { delimiter, is_detected: true, excel: false, null: String::new() };
        let format = FixedColumns { dialect, header: String::new(), has_blank_line: AtomicBool::new(false) };
        let mut first = 0;
        while first < rows {
            let run = format.write_run(&batch, first, 1000).unwrap();
            let mut wanted = String::new();
            for row in first..first + run.rows {
                format.write_row(&mut wanted, &batch.columns, row, &mut String::new()).unwrap();
            }
            assert_eq!(String::from_utf8(run.text).unwrap(), wanted);
            first += run.rows;
        }
    }
}
