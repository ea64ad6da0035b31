//! Which types mix, and how values of one type convert and compare.

use std::cmp::Ordering;

use jsonmill_sdk::json::{self, Decimal, Kind, text};
use jsonmill_sdk::{Conversion, Result, Type, Value};

use crate::exact::{parse_short, whole_short};
use crate::memory::Memory;

pub fn is_textual(of: Type) -> bool {
    matches!(of, Type::String | Type::Json)
}

pub fn is_numeric(of: Type) -> bool {
    matches!(of, Type::Integer | Type::BigNumber | Type::Number)
}

pub fn is_time(of: Type) -> bool {
    matches!(of, Type::Date | Type::Timestamp)
}

/// The type in which two values meet.
pub fn common(left: Type, right: Type) -> Option<Type> {
    let either = |wanted| left == wanted || right == wanted;
    // Text and JSON convert to whatever the other side is.
    let both = |test: fn(Type) -> bool| [left, right].iter().all(|&of| test(of) || is_textual(of));
    if left == right {
        Some(left)
    } else if is_textual(left) && is_textual(right) {
        Some(Type::String)
    } else if both(is_numeric) {
        Some(if either(Type::Number) { Type::Number } else { Type::BigNumber })
    } else if both(is_time) {
        Some(if either(Type::Timestamp) { Type::Timestamp } else { Type::Date })
    } else if both(|of| of == Type::Boolean) {
        Some(Type::Boolean)
    } else {
        None
    }
}

/// As [`Conversion::apply`], but text that needs no change is borrowed.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn convert<'a>(value: Value<'a>, conversion: &Conversion, memory: &'a Memory) -> Result<Value<'a>> {
    match (value, conversion.target()) {
        (Value::Null, _) => return Ok(Value::Null),
        (Value::Json(json), Some(Type::String)) if json.kind() == Kind::String => {
            let inner = text::inside_quotes(json.as_str());
            if text::find_special(inner.as_bytes()).is_none() {
                return Ok(Value::String(inner));
            }
        }
        (Value::Json(json), Some(Type::Integer))
            if let Some(integer) = text::short_integer(json.as_str()) =>
        {
            return Ok(Value::Integer(integer));
        }
        (Value::Json(json), Some(Type::BigNumber)) if json.kind() == Kind::Number => {
            return Ok(Value::BigNumber(json.as_str()));
        }
        (Value::String(text), Some(Type::BigNumber)) if is_plain_number(text) => {
            return Ok(Value::BigNumber(text));
        }
        (Value::Integer(_), Some(Type::BigNumber)) => {
            return memory.write(|out| value.write_text(out)).map(Value::BigNumber);
        }
        (Value::Integer(integer), Some(Type::Number)) => return Ok(Value::Number(integer as f64)),
        (Value::BigNumber(digits), Some(Type::Integer))
            if let Some(integer) = parse_short(digits).and_then(whole_short) =>
        {
            return Ok(Value::Integer(integer));
        }
        _ => {}
    }
    memory.convert(conversion, value)
}

/// Whether the text is a number as JSON spells it, and so needs no respelling.
fn is_plain_number(text: &str) -> bool {
    let has_leading_zero = matches!(text.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..]);
    !has_leading_zero && parse_short(text).is_some()
}

/// For two values of one type, neither null.
#[inline]
pub fn compare(left: Value<'_>, right: Value<'_>) -> Ordering {
    match (left, right) {
        (Value::Integer(left), Value::Integer(right)) | (Value::Timestamp(left), Value::Timestamp(right)) => {
            left.cmp(&right)
        }
        (Value::String(left), Value::String(right)) => left.cmp(right),
        (Value::Date(left), Value::Date(right)) => left.cmp(&right),
        (Value::Boolean(left), Value::Boolean(right)) => left.cmp(&right),
        // Adding zero makes a negative zero equal to the positive one.
        (Value::Number(left), Value::Number(right)) => (left + 0.0).total_cmp(&(right + 0.0)),
        (Value::BigNumber(left), Value::BigNumber(right)) => compare_digits(left, right),
        _ => key(left).cmp(&key(right)),
    }
}

/// For untyped text and JSON, neither null. A JSON value that is no number makes both go as text.
pub fn compare_untyped(left: Value<'_>, right: Value<'_>) -> Ordering {
    if let (Value::String(left), Value::String(right)) = (left, right) {
        return json::compare_untyped(left, right);
    }
    let is_text = |value| matches!(value, Value::Json(json) if json.kind() != Kind::Number);
    let left_text = left.text().unwrap_or_default();
    let right_text = right.text().unwrap_or_default();
    if is_text(left) || is_text(right) {
        return left_text.cmp(&right_text);
    }
    // A JSON number is one also with an exponent.
    let number = |value, text| match value {
        Value::Json(_) => Decimal::parse(text),
        _ => Decimal::parse_plain(text),
    };
    let by_value = match (number(left, &left_text), number(right, &right_text)) {
        (Some(left), Some(right)) => left.cmp(&right),
        // Numbers come before other text.
        (left, right) => left.is_none().cmp(&right.is_none()),
    };
    by_value.then_with(|| left_text.cmp(&right_text))
}

fn compare_digits(left: &str, right: &str) -> Ordering {
    match (parse_short(left), parse_short(right)) {
        // Each is scaled by the other's places, which brings both to the same.
        (Some((left, left_scale)), Some((right, right_scale))) => {
            let left = i128::from(left) * i128::from(10i64.pow(right_scale));
            let right = i128::from(right) * i128::from(10i64.pow(left_scale));
            left.cmp(&right)
        }
        _ => Decimal::parse(left).cmp(&Decimal::parse(right)),
    }
}

fn key(value: Value<'_>) -> Vec<u8> {
    let mut key = Vec::new();
    value.write_key(&mut key);
    key
}
