//! Sheets in an Excel workbook. Text is never a formula, and nothing is cut or rounded.

use std::sync::Arc;

use jsonmill_json::{Decimal, Kind};
use jsonmill_sdk::Value;

use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use crate::digits::exact_float;
use crate::job::extension::Compression;
use crate::output::Commit;
use crate::output::file::OutFile;
use crate::output::spooled::{TableFile, TableFormat};
use crate::output::{Planned, Wanted};
use crate::parallel::Pool;
use crate::store::{Address, Showing, Transaction};
use crate::{Error, Result};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct XlsxOptions {
    /// The sheet. It may hold `{port}`. Default: the port's name.
    table: Option<String>,
}

pub struct XlsxOutput;

impl crate::output::OutputFormat for XlsxOutput {
    fn plan(&self, options: serde_json::Value, wanted: &Wanted) -> Result<Planned> {
        let options: XlsxOptions = wanted.place.read(options)?;
        let name = options.table.as_deref().unwrap_or("{port}").replace("{port}", wanted.port.name);
        let mut planned = plan(wanted, Sheet(name.clone()))?;
        planned.table = Some(name);
        Ok(planned)
    }

    fn holds_tables(&self) -> bool {
        true
    }

    fn longest_table_name(&self) -> Option<usize> {
        Some(31)
    }
}

const MOST_ROWS: u64 = 1_048_576;
const MOST_COLUMNS: usize = 16_384;
/// In UTF-16 units.
const MOST_CHARACTERS: usize = 32_767;
/// Excel drops any further digit of a number as soon as the cell is touched.
const MOST_DIGITS: usize = 15;
/// Excel's day number of 1970-01-01, and the first that isn't shifted by its 29 February 1900.
const EPOCH: i64 = 25_569;
const FIRST_DAY: i64 = 61;
const MICROS_PER_DAY: i64 = 86_400_000_000;

fn plan(wanted: &Wanted, sheet: Sheet) -> Result<Planned> {
    let choice = wanted.choice()?;
    let refuse = |problem: String| wanted.place.at("table").error(problem);
    sheet.check_size(0, choice.schema.fields.len()).map_err(refuse)?;
    rust_xlsxwriter::utility::check_sheet_name(&sheet.0).map_err(|error| {
        let name = &sheet.0;
        refuse(format!(
            "Excel doesn't take `{name}` as a sheet name (31 characters, none of [ ] : * ? / \\): {error}"
        ))
    })?;
    Ok(Planned::tables(choice, sheet))
}

/// With its name.
struct Sheet(String);

impl TableFormat for Sheet {
    fn check_size(&self, rows: u64, columns: usize) -> Result<(), String> {
        match (rows >= MOST_ROWS, columns > MOST_COLUMNS) {
            (true, _) => Err(format!("an Excel sheet holds at most {MOST_ROWS} rows, the header included")),
            (_, true) => Err(format!("an Excel sheet holds at most {MOST_COLUMNS} columns")),
            _ => Ok(()),
        }
    }

    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()> {
        let address = file.address()?;
        let in_memory = commit.is_crowded();
        commit.list(&address.name, Some(&self.0), file.rows);
        let compression = file.destination.compression;
        let pool = file.writing.pool.clone();
        let begin =
            || Ok(Book { workbook: workbook(), address: address.clone(), compression, pool, saved: None });
        write(&mut commit.join(&address, begin)?.workbook, &self.0, file, in_memory)
    }
}

/// A workbook that outputs add their sheets to.
struct Book {
    workbook: Workbook,
    address: Address,
    compression: Option<Compression>,
    pool: Arc<Pool>,
    saved: Option<Box<dyn Transaction>>,
}

impl Transaction for Book {
    fn prepare(&mut self) -> Result<()> {
        let mut file = OutFile::create(&self.address, Showing::AtCommit, self.compression, &self.pool)?;
        let mut workbook = std::mem::take(&mut self.workbook);
        let saved = guarded(|| workbook.save_to_writer(&mut file).map_err(Error::run));
        saved.map_err(|error| Error::writing(&self.address.name, error))?;
        self.saved = file.finish()?;
        self.saved.as_mut().map_or(Ok(()), |saved| saved.prepare())
    }

    fn sync(&mut self) -> Result<()> {
        self.saved.as_mut().map_or(Ok(()), |saved| saved.sync())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.saved.map_or(Ok(()), Transaction::commit)
    }
}

fn workbook() -> Workbook {
    let mut workbook = Workbook::new();
    // A fixed date, so that the same rows give the same bytes.
    if let Ok(date) = ExcelDateTime::from_ymd(2000, 1, 1) {
        workbook.set_properties(&DocProperties::new().set_creation_datetime(&date));
    }
    workbook
}

/// The library panics where its temporary file can't be written. That is a failure like any other.
fn guarded(work: impl FnOnce() -> Result<()>) -> Result<()> {
    Error::catch_expected("a temporary file failed", work)
}

/// A sheet keeps its rows in a temporary file, unless so many are open that it has to stay in memory.
fn write(workbook: &mut Workbook, name: &str, file: &TableFile, in_memory: bool) -> Result<()> {
    let table = file.table;
    let blocks = &file.blocks;
    let label = &file.destination.label;
    let formats = ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"].map(|format| Format::new().set_num_format(format));
    let written = guarded(|| {
        let sheet = if in_memory {
            workbook.add_worksheet()
        } else {
            workbook.add_worksheet_with_constant_memory().map_err(Error::run)?
        };
        sheet.set_name(name).and_then(|sheet| sheet.set_freeze_panes(1, 0)).map_err(Error::run)?;
        for (column, (field, _)) in (0..).zip(&table.columns) {
            if matches!(field.column_type(), jsonmill_sdk::Type::Date | jsonmill_sdk::Type::Timestamp) {
                sheet.set_column_width(column, 20).map_err(Error::run)?;
            }
        }
        let mut rows = 0..;
        let mut write_row = |values: &[Value]| {
            let row = rows.next().unwrap_or_default();
            (0..).zip(values).zip(table.names()).try_for_each(|((column, value), name)| {
                write_cell(sheet, (row, column), *value, &formats).map_err(|error| match error {
                    XlsxError::MaxStringLengthExceeded => {
                        Error::run(format!("row {row} of `{name}` is too long: an Excel cell holds at most {MOST_CHARACTERS} characters"))
                    }
                    other => Error::run(other),
                })
            })
        };
        write_row(&Vec::from_iter(table.names().map(Value::String)))?;
        table.rows(blocks, write_row)
    });
    written.map_err(
        |error| if error.kind == crate::ErrorKind::Run { Error::writing(label, error) } else { error },
    )
}

fn write_cell(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    value: Value,
    [date, time]: &[Format; 2],
) -> Result<(), XlsxError> {
    let is_short =
        |digits: &str| Decimal::parse(digits).is_some_and(|number| number.digits().count() <= MOST_DIGITS);
    let number = match value {
        Value::Null => return Ok(()),
        Value::Boolean(value) => return sheet.write_boolean(row, column, value).map(drop),
        Value::Json(json) if json.kind() == Kind::Boolean => {
            return sheet.write_boolean(row, column, json.as_str() == "true").map(drop);
        }
        Value::Date(days) if i64::from(days) + EPOCH >= FIRST_DAY => {
            return sheet
                .write_number_with_format(row, column, f64::from(days) + EPOCH as f64, date)
                .map(drop);
        }
        Value::Timestamp(micros)
            if micros % 1000 == 0 && micros.div_euclid(MICROS_PER_DAY) + EPOCH >= FIRST_DAY =>
        {
            return sheet
                .write_number_with_format(
                    row,
                    column,
                    micros as f64 / MICROS_PER_DAY as f64 + EPOCH as f64,
                    time,
                )
                .map(drop);
        }
        Value::Number(number) => Some(number),
        Value::Integer(integer) => {
            (integer.unsigned_abs() < 10u64.pow(MOST_DIGITS as u32)).then_some(integer as f64)
        }
        Value::BigNumber(digits) if is_short(digits) => exact_float(digits),
        Value::Json(json) if json.kind() == Kind::Number && is_short(json.as_str()) => {
            exact_float(json.as_str())
        }
        _ => None,
    };
    match (number, || value.text().unwrap_or_default()) {
        (Some(number), _) => sheet.write_number(row, column, number).map(drop),
        (None, text) => match text() {
            text if text.len() > MOST_CHARACTERS && text.encode_utf16().count() > MOST_CHARACTERS => {
                Err(XlsxError::MaxStringLengthExceeded)
            }
            text => sheet.write_string(row, column, text).map(drop),
        },
    }
}
