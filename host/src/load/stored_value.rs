//! What a stored value becomes when its column gets another type.

use jsonmill_json::{Decimal, Kind};
use jsonmill_sdk::{Conversion, Type, Value};

use crate::{Error, Result};

/// What a converted value borrows from.
#[derive(Default)]
pub struct Scratch {
    read: String,
    converted: String,
}

pub fn misfit(text: &str) -> Error {
    Error::run(format!("the stored value {} doesn't convert exactly", jsonmill_sdk::Error::excerpt(text)))
}

/// Converts a value of the type `from`, as a query has spelled it. It fails rather than lose anything, be it
/// only the zeros of `007`. A time may be spelled anew.
pub fn convert<'s>(
    text: &'s str,
    from: Type,
    to: &Conversion,
    scratch: &'s mut Scratch,
) -> Result<Value<'s>> {
    let stored = match (from, text) {
        (Type::String, _) => Value::String(text),
        // PostgreSQL's spelling.
        (Type::Boolean, "t" | "f") => Value::Boolean(text == "t"),
        // SQLite takes any value into any column.
        _ => Conversion::from(from).apply(text, &mut scratch.read).unwrap_or(Value::String(text)),
    };
    let converted = match to.target() {
        // Text becomes a JSON string, where the type `json` would parse it.
        Some(Type::Json) => Conversion::untyped().apply(stored, &mut scratch.converted),
        _ => to.apply(stored, &mut scratch.converted),
    };
    let converted = converted.map_err(|_| misfit(text))?;
    let is_text = match stored {
        Value::Json(json) => json.kind() == Kind::String,
        other => matches!(other, Value::String(_)),
    };
    let before = stored.text().unwrap_or_default();
    let after = converted.text().unwrap_or_default();
    let is_exact = match converted {
        Value::Null => false,
        Value::Integer(_) | Value::Number(_) | Value::BigNumber(_) if !is_text => {
            Decimal::parse(&before) == Decimal::parse(&after)
        }
        Value::Integer(_) | Value::Number(_) | Value::BigNumber(_) | Value::Boolean(_) => before == after,
        _ => true,
    };
    if is_exact { Ok(converted) } else { Err(misfit(text)) }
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
        let mut scratch = Scratch::default();
        let converted = convert(text, from, &to.into(), &mut scratch).ok().map(|value| {
            let mut json = String::new();
            value.write_json(&mut json);
            json
        });
        assert_eq!(converted.as_deref(), wanted, "{text}");
    }
}
