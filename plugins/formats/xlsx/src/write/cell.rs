//! One value as a cell. What Excel's numbers and dates can't hold exactly is written as text.

use jsonmill_sdk::Value;
use jsonmill_sdk::json::{Decimal, Kind, exact_float};
use rust_xlsxwriter::{Format, Worksheet, XlsxError};

/// In UTF-16 units.
pub const MOST_CHARACTERS: usize = 32_767;
/// Excel drops any further digit of a number as soon as the cell is touched.
const MOST_DIGITS: usize = 15;
/// Excel's day number of 1970-01-01.
const EPOCH_DAY: i64 = 25_569;
/// The first day number that isn't shifted by Excel's 29 February 1900.
const FIRST_TRUE_DAY: i64 = 61;
const MICROS_PER_DAY: i64 = 86_400_000_000;
/// A fraction of a day holds milliseconds, and nothing finer.
const MICROS_PER_MILLI: i64 = 1000;

/// What makes a number show as a date or a time.
pub struct CellStyles {
    date: Format,
    timestamp: Format,
}

impl CellStyles {
    pub fn new() -> CellStyles {
        CellStyles {
            date: Format::new().set_num_format("yyyy-mm-dd"),
            timestamp: Format::new().set_num_format("yyyy-mm-dd hh:mm:ss"),
        }
    }
}

pub fn write(
    sheet: &mut Worksheet,
    row: u32,
    column: u16,
    value: Value,
    styles: &CellStyles,
) -> Result<(), XlsxError> {
    match value {
        Value::Null => return Ok(()),
        Value::Boolean(value) => sheet.write_boolean(row, column, value)?,
        Value::Json(json) if json.kind() == Kind::Boolean => {
            sheet.write_boolean(row, column, json.as_str() == "true")?
        }
        Value::Date(days) if is_true_day(days.into()) => {
            sheet.write_number_with_format(row, column, f64::from(days) + EPOCH_DAY as f64, &styles.date)?
        }
        Value::Timestamp(micros)
            if micros % MICROS_PER_MILLI == 0 && is_true_day(micros.div_euclid(MICROS_PER_DAY)) =>
        {
            let days = micros as f64 / MICROS_PER_DAY as f64 + EPOCH_DAY as f64;
            sheet.write_number_with_format(row, column, days, &styles.timestamp)?
        }
        _ => match exact_number(value) {
            Some(number) => sheet.write_number(row, column, number)?,
            None => return write_text(sheet, row, column, &value.text().unwrap_or_default()),
        },
    };
    Ok(())
}

fn is_true_day(days_since_1970: i64) -> bool {
    days_since_1970 + EPOCH_DAY >= FIRST_TRUE_DAY
}

/// The value as a number, if it is one of which Excel keeps every digit.
fn exact_number(value: Value) -> Option<f64> {
    let digits = match value {
        Value::Number(number) => return Some(number),
        Value::Integer(integer) if integer.unsigned_abs() < 10u64.pow(MOST_DIGITS as u32) => {
            return Some(integer as f64);
        }
        Value::BigNumber(digits) => digits,
        Value::Json(json) if json.kind() == Kind::Number => json.as_str(),
        _ => return None,
    };
    if Decimal::parse(digits)?.digits().count() > MOST_DIGITS {
        return None;
    }
    exact_float(digits)
}

fn write_text(sheet: &mut Worksheet, row: u32, column: u16, text: &str) -> Result<(), XlsxError> {
    // The library counts characters, and Excel counts those beyond U+FFFF twice.
    if text.len() > MOST_CHARACTERS && text.encode_utf16().count() > MOST_CHARACTERS {
        return Err(XlsxError::MaxStringLengthExceeded);
    }
    sheet.write_string(row, column, text)?;
    Ok(())
}
