//! What a stored value becomes when its column gets another type.

use jsonmill_json::{Decimal, Kind};
use serde::{Deserialize, Serialize};

use super::table::TableColumn;
use crate::{Conversion, Error, Result, Type, Value};

/// A change of one column's type.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retyping {
    /// The column, as SQL, and its new SQL type.
    pub column: TableColumn,
    /// The type of the values that it holds.
    pub from: Type,
    /// The type that they get.
    pub to: Type,
    /// The job declares no type, and `to` is the narrowest that holds the values.
    #[serde(default)]
    pub is_untyped: bool,
}

impl Retyping {
    /// For a host, or a test of a database.
    pub fn new(column: TableColumn, from: Type, to: Type) -> Retyping {
        Retyping { column, from, to, is_untyped: false }
    }
}

/// Converts stored values one by one, for a database that has no statement for it.
///
/// It fails rather than lose anything, be it only the zeros of `007`. A time may be spelled anew.
pub struct StoredConversion {
    from: Type,
    to: Conversion,
    /// What the stored value and the converted one borrow from.
    stored_text: String,
    converted_text: String,
}

impl StoredConversion {
    /// For a column that holds values of the type `from`.
    pub fn new(from: Type, to: impl Into<Conversion>) -> StoredConversion {
        let mut to = to.into();
        // Text becomes a JSON string, where the type `json` would parse it.
        if to.target() == Some(Type::Json) {
            to = Conversion::untyped();
        }
        StoredConversion { from, to, stored_text: String::new(), converted_text: String::new() }
    }

    /// Converts a value as a query has spelled it.
    pub fn apply<'s>(&'s mut self, text: &'s str) -> Result<Value<'s>> {
        let stored = match self.from {
            Type::String => Value::String(text),
            // PostgreSQL's spelling.
            Type::Boolean if text == "t" || text == "f" => Value::Boolean(text == "t"),
            // SQLite takes any value into any column.
            from => Conversion::from(from).apply(text, &mut self.stored_text).unwrap_or(Value::String(text)),
        };
        convert_exactly(&self.to, stored, &mut self.converted_text)
            .ok_or_else(|| StoredConversion::misfit(text))
    }

    /// Converts a value that has its type already. A null stays one.
    pub fn convert<'s>(&'s mut self, stored: Value<'s>) -> Result<Value<'s>> {
        if stored.is_null() {
            return Ok(Value::Null);
        }
        convert_exactly(&self.to, stored, &mut self.converted_text)
            .ok_or_else(|| StoredConversion::misfit(&stored.text().unwrap_or_default()))
    }

    /// The error for a stored value that the new type can't hold.
    pub fn misfit(text: &str) -> Error {
        Error::fail(format!("the stored value {} doesn't convert exactly", Error::excerpt(text)))
    }
}

fn convert_exactly<'v>(to: &Conversion, stored: Value<'v>, scratch: &'v mut String) -> Option<Value<'v>> {
    to.apply(stored, scratch).ok().filter(|&converted| is_same_value(stored, converted))
}

fn is_same_value(stored: Value, converted: Value) -> bool {
    let was_text = match stored {
        Value::Json(json) => json.kind() == Kind::String,
        other => matches!(other, Value::String(_)),
    };
    let before = stored.text().unwrap_or_default();
    let after = converted.text().unwrap_or_default();
    match converted {
        Value::Null => false,
        // A number may change its spelling, but a text that becomes one may not.
        Value::Integer(_) | Value::Number(_) | Value::BigNumber(_) if !was_text => {
            Decimal::parse(&before) == Decimal::parse(&after)
        }
        Value::Integer(_) | Value::Number(_) | Value::BigNumber(_) | Value::Boolean(_) => before == after,
        _ => true,
    }
}

#[test]
fn a_value_converts_exactly_or_not_at_all() {
    for (text, from, to, wanted) in [
        ("7", Type::String, Type::Integer, Some("7")),
        ("007", Type::String, Type::Integer, None),
        ("", Type::String, Type::Integer, None),
        ("7.0", Type::BigNumber, Type::Integer, Some("7")),
        ("7.5", Type::BigNumber, Type::Integer, None),
        ("9007199254740993", Type::Integer, Type::Number, None),
        ("t", Type::Boolean, Type::String, Some("\"true\"")),
        ("1", Type::Integer, Type::Boolean, None),
        ("[1]", Type::String, Type::Json, Some("\"[1]\"")),
        ("2026-01-31 12:00:00+02", Type::Timestamp, Type::String, Some("\"2026-01-31T10:00:00Z\"")),
        ("2026-01-31T10:00:00Z", Type::Timestamp, Type::Date, None),
    ] {
        let mut conversion = StoredConversion::new(from, to);
        let converted = conversion.apply(text).ok().map(|value| {
            let mut json = String::new();
            value.write_json(&mut json);
            json
        });
        assert_eq!(converted.as_deref(), wanted, "{text}");
    }
}
