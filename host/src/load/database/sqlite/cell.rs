//! Values as SQLite stores them, and what a column's affinity would do to them.

use std::borrow::Cow;

use jsonmill_json::{Decimal, Kind, exact_float, plain_integer};
use jsonmill_sdk::{Field, Type, Value};
use rusqlite::Statement;
use rusqlite::types::Null;

use crate::arrow::Storage;

/// A column whose cells vary gets no type, since SQLite would then turn the text `007` into 7.
pub fn declared(field: &Field) -> &'static str {
    match field.declared_type() {
        Some(Type::Integer) => "INTEGER",
        Some(Type::Number) => "REAL",
        Some(Type::Boolean) => "BOOLEAN",
        Some(Type::BigNumber) | None => "",
        Some(_) => "TEXT",
    }
}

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
    pub fn new(
        value: Value<'a>,
        (field, storage): &(Field, Storage),
        affinity: Affinity,
    ) -> Option<Cell<'a>> {
        let cell = match value {
            Value::Null => Cell::Null,
            Value::Integer(integer) => Cell::Integer(integer),
            Value::Number(number) => Cell::Real(number),
            Value::Boolean(value) => Cell::Integer(value.into()),
            Value::Json(json) if field.declared_type().is_some() => Cell::Text(json.as_str().into()),
            Value::Json(json) if *storage == Storage::As(Type::Boolean) => {
                Cell::Integer((json.as_str() == "true").into())
            }
            Value::Json(json) if json.kind() == Kind::Number => Cell::of_digits(json.as_str()),
            Value::BigNumber(digits) => Cell::of_digits(digits),
            _ => Cell::Text(value.text().unwrap_or_default()),
        };
        let is_kept = match (&cell, affinity) {
            (Cell::Integer(integer), Affinity::Real) => fits_float(*integer),
            // SQLite may write fewer digits than the float has.
            (Cell::Real(_), Affinity::Text) if significant_digits(value) > 15 => {
                return value.text().map(Cell::Text);
            }
            // The integer that such a float becomes has other digits than those that were given.
            (Cell::Real(real), Affinity::Numeric)
                if real.abs() > 9e15 && !matches!(value, Value::Number(_)) =>
            {
                return Some(value.to_i64().map_or(cell, Cell::Integer));
            }
            (Cell::Text(text), Affinity::Numeric | Affinity::Real)
                if Decimal::parse(text.trim()).is_some() =>
            {
                let integer = plain_integer(text).filter(|integer| integer.to_string() == *text);
                integer.is_some_and(|integer| affinity == Affinity::Numeric || fits_float(integer))
            }
            _ => true,
        };
        is_kept.then_some(cell)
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

    fn of_digits(digits: &'a str) -> Cell<'a> {
        let number = plain_integer(digits).map(Cell::Integer).or_else(|| exact_float(digits).map(Cell::Real));
        number.unwrap_or(Cell::Text(digits.into()))
    }
}

fn fits_float(integer: i64) -> bool {
    integer as f64 as i128 == i128::from(integer)
}

fn significant_digits(value: Value) -> usize {
    Decimal::parse(&value.text().unwrap_or_default()).map_or(0, |number| number.digits().count())
}
