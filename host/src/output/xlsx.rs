//! Sheets in an Excel workbook. Text is never a formula, and nothing is cut or rounded.

use std::cell::Cell;
use std::io;
use std::sync::Once;

use jsonmill_json::{Decimal, Kind};
use jsonmill_sdk::Value;
use jsonmill_sdk::host::Schema;
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use super::Sink;
use super::table::{Blocks, Table, exact_float};
use crate::{Error, Result};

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

/// Gives the sheet's name back if it and the columns fit.
pub fn check(sheet: String, schema: &Schema) -> Result<String, String> {
    check_size(0, schema.fields.len())?;
    let problem = |error| {
        format!(
            "Excel doesn't take `{sheet}` as a sheet name (31 characters, none of [ ] : * ? / \\): {error}"
        )
    };
    rust_xlsxwriter::utility::check_sheet_name(&sheet).map_err(problem).map(|()| sheet)
}

pub fn check_size(rows: u64, columns: usize) -> Result<(), String> {
    match (rows >= MOST_ROWS, columns > MOST_COLUMNS) {
        (true, _) => Err(format!("an Excel sheet holds at most {MOST_ROWS} rows, the header included")),
        (_, true) => Err(format!("an Excel sheet holds at most {MOST_COLUMNS} columns")),
        _ => Ok(()),
    }
}

pub fn workbook() -> Workbook {
    let mut workbook = Workbook::new();
    // A fixed date, so that the same rows give the same bytes.
    if let Ok(date) = ExcelDateTime::from_ymd(2000, 1, 1) {
        workbook.set_properties(&DocProperties::new().set_creation_datetime(&date));
    }
    workbook
}

/// The library panics where its temporary file can't be written. That is a failure like any other.
fn guarded(work: impl FnOnce() -> Result<()>) -> Result<()> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                previous(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let result = Error::catch(work);
    IS_GUARDED.set(false);
    result.map_err(|error| Error { message: error.message.replace("internal error: ", ""), ..error })
}

pub fn save(workbook: &mut Workbook, sink: &mut Sink) -> io::Result<()> {
    guarded(|| workbook.save_to_writer(sink).map_err(Error::run)).map_err(io::Error::other)
}

/// A sheet keeps its rows in a temporary file, unless so many are open that it has to stay in memory.
pub fn write(
    (workbook, in_memory): (&mut Workbook, bool),
    name: &str,
    label: &str,
    table: &Table,
    blocks: &Blocks,
) -> Result<()> {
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
