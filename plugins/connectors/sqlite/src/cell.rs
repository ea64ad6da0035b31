//! Values as SQLite stores them, and what a column's affinity would do to them.

use std::borrow::Cow;

use jsonmill_sdk::connector::RowField;
use jsonmill_sdk::json::{Decimal, Kind, exact_float, plain_integer};
use jsonmill_sdk::{Type, Value};
use rusqlite::Statement;
use rusqlite::types::Null;

/// SQLite writes a float as text with at most this many digits.
const FLOAT_TEXT_DIGITS: usize = 15;
/// From about here on, floats no longer hold every whole number.
const SPARSE_FLOATS: f64 = 9e15;

/// What SQLite converts a column's values to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Affinity {
    None,
    Text,
    /// An integer where that is exact, or else a float.
    Numeric,
    Real,
}

impl Affinity {
    /// By SQLite's rules, in their order.
    pub fn of(declared: &str) -> Affinity {
        let declared = declared.to_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        if has(&["INT"]) {
            Affinity::Numeric
        } else if has(&["CHAR", "CLOB", "TEXT"]) {
            Affinity::Text
        } else if declared.is_empty() || has(&["BLOB"]) {
            Affinity::None
        } else if has(&["REAL", "FLOA", "DOUB"]) {
            Affinity::Real
        } else {
            Affinity::Numeric
        }
    }

    /// Whether it would turn the text into a number that is spelled otherwise, as `007` into 7.
    #[inline]
    fn changes_text(self, text: &str) -> bool {
        if matches!(self, Affinity::None | Affinity::Text) || Decimal::parse(text.trim()).is_none() {
            return false;
        }
        match plain_integer(text) {
            Some(integer) if integer.to_string() == text => self == Affinity::Real && !fits_float(integer),
            _ => true,
        }
    }
}

pub enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
}

impl<'a> Cell<'a> {
    /// `None` if a column of this affinity would store another value.
    #[inline]
    pub fn new(value: Value<'a>, field: &RowField, affinity: Affinity) -> Option<Cell<'a>> {
        let cell = Cell::plain(value, field);
        match cell {
            Cell::Integer(integer) if affinity == Affinity::Real && !fits_float(integer) => None,
            // SQLite would write fewer digits than the float has.
            Cell::Real(_) if affinity == Affinity::Text && significant_digits(value) > FLOAT_TEXT_DIGITS => {
                value.text().map(Cell::Text)
            }
            // The integer that such a float becomes has other digits than those that were given.
            Cell::Real(real)
                if affinity == Affinity::Numeric
                    && real.abs() > SPARSE_FLOATS
                    && !matches!(value, Value::Number(_)) =>
            {
                Some(value.to_i64().map_or(cell, Cell::Integer))
            }
            Cell::Text(ref text) if affinity.changes_text(text) => None,
            _ => Some(cell),
        }
    }

    /// The cell for a column that leaves it as it is.
    #[inline]
    fn plain(value: Value<'a>, field: &RowField) -> Cell<'a> {
        match value {
            Value::Null => Cell::Null,
            Value::Integer(integer) => Cell::Integer(integer),
            Value::Number(number) => Cell::Real(number),
            Value::Boolean(value) => Cell::Integer(value.into()),
            Value::Json(json) if !field.is_untyped => Cell::Text(json.as_str().into()),
            // Among values of other kinds, `true` stays a word, so that it can be told from 1.
            Value::Json(json) if field.column_type == Type::Boolean => {
                Cell::Integer((json.as_str() == "true").into())
            }
            Value::Json(json) if json.kind() == Kind::Number => Cell::of_digits(json.as_str()),
            Value::BigNumber(digits) => Cell::of_digits(digits),
            _ => Cell::Text(value.text().unwrap_or_default()),
        }
    }

    #[inline]
    pub fn bind(&self, statement: &mut Statement, parameter: usize) -> rusqlite::Result<()> {
        match self {
            Cell::Null => statement.raw_bind_parameter(parameter, Null),
            Cell::Integer(integer) => statement.raw_bind_parameter(parameter, integer),
            Cell::Real(real) => statement.raw_bind_parameter(parameter, real),
            Cell::Text(text) => statement.raw_bind_parameter(parameter, &**text),
        }
    }

    /// A number that no machine number holds keeps its digits as text.
    fn of_digits(digits: &'a str) -> Cell<'a> {
        if let Some(integer) = plain_integer(digits) {
            Cell::Integer(integer)
        } else if let Some(float) = exact_float(digits) {
            Cell::Real(float)
        } else {
            Cell::Text(digits.into())
        }
    }
}

fn fits_float(integer: i64) -> bool {
    integer as f64 as i128 == i128::from(integer)
}

fn significant_digits(value: Value) -> usize {
    Decimal::parse(&value.text().unwrap_or_default()).map_or(0, |number| number.digits().count())
}
