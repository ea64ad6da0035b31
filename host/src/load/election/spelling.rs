//! Keys and versions in a form that is the same however they were spelled.

use std::cmp::Ordering;

use jsonmill_json::text::quote;
use jsonmill_json::{Decimal, Kind};
use jsonmill_sdk::{Conversion, Field, Type, Value};

use crate::load::rows::MICROS_PER_DAY;
use crate::{Error, Result};

/// A JSON array of texts. `_jsonmill_deleted` keeps keys so, and so this must never change.
pub fn key_text<'a>(values: impl Iterator<Item = Value<'a>>) -> String {
    let mut parts = Vec::new();
    for mut value in values {
        let has_free_spelling = match value {
            Value::Json(json) => json.kind() == Kind::Number,
            other => matches!(other, Value::BigNumber(_)),
        };
        // `7.0` is the key `7`.
        if has_free_spelling && let Some(whole) = value.to_i64() {
            value = Value::Integer(whole);
        }
        parts.push(quote(&value.text().unwrap_or_default()));
    }
    format!("[{}]", parts.join(","))
}

/// How a record's version compares with a stored one. Both are texts of the version's column.
pub fn compare_versions(new: &str, stored: &str, column: &Field) -> Result<Ordering> {
    let column_type = column.column_type();
    let Some(stored_rank) = version_rank(stored, column_type) else {
        let name = column.name();
        let wanted = column_type.name();
        return Err(Error::run(format!(
            "the stored `{name}` has the value `{stored}`, which is no {wanted}"
        )));
    };
    Ok(version_rank(new, column_type).cmp(&Some(stored_rank)))
}

/// Bytes that sort as the versions do, however a database has spelled them. `None` if it is no version of this type.
fn version_rank(version: &str, column_type: Type) -> Option<Vec<u8>> {
    let value = match column_type {
        // A column of dates may have grown into one of timestamps.
        Type::Date | Type::Timestamp => {
            Value::Timestamp(micros(version, Type::Timestamp).or_else(|| micros(version, Type::Date))?)
        }
        Type::Number => Value::Number(version.parse().ok()?),
        _ if Decimal::parse(version).is_some() => Value::BigNumber(version),
        _ => return None,
    };
    let mut rank = Vec::new();
    value.write_key(&mut rank);
    Some(rank)
}

fn micros(text: &str, read_as: Type) -> Option<i64> {
    match Conversion::from(read_as).apply(text, &mut String::new()) {
        Ok(Value::Timestamp(micros)) => Some(micros),
        Ok(Value::Date(days)) => Some(i64::from(days) * MICROS_PER_DAY),
        _ => None,
    }
}

#[test]
fn versions_rank_by_their_value() {
    assert!(version_rank("9", Type::Integer) < version_rank("10", Type::Integer));
    assert_eq!(version_rank("7.0", Type::BigNumber), version_rank("7", Type::BigNumber));
    assert_eq!(
        version_rank("2026-01-31", Type::Date),
        version_rank("2026-01-31 02:00:00+02", Type::Timestamp)
    );
    assert_eq!(version_rank("soon", Type::Timestamp), None);
    assert_eq!(key_text([Value::BigNumber("7.0"), Value::String("7.0")].into_iter()), r#"["7","7.0"]"#);
}
