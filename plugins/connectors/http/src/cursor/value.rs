//! A value at the cursor's path, and the order of such values.

use std::cmp::Ordering;

use jsonmill_sdk::json::Decimal;
use jsonmill_sdk::{Conversion, Type, Value};

/// Values have an order only within their kind.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueKind {
    Time,
    Number,
    Text,
}

impl ValueKind {
    /// The kind of most of the values. Text loses a tie, since a placeholder such as `N/A` is text.
    pub fn commonest(values: &[&CursorValue]) -> Option<ValueKind> {
        if values.is_empty() {
            return None;
        }
        let count = |kind: &ValueKind| values.iter().filter(|value| value.kind == *kind).count();
        [ValueKind::Text, ValueKind::Number, ValueKind::Time].into_iter().max_by_key(count)
    }

    pub fn name(self) -> &'static str {
        match self {
            ValueKind::Time => "a time",
            ValueKind::Number => "a number",
            ValueKind::Text => "text",
        }
    }
}

#[derive(Clone)]
pub struct CursorValue {
    /// As the API spells it, which is how it is sent back.
    pub text: String,
    /// In microseconds since 1970, if it is a time and no number.
    pub instant: Option<i64>,
    pub kind: ValueKind,
}

/// What is finer than a microsecond is cut, which at worst brings a record again.
fn instant(text: &str) -> Option<i64> {
    let conversion = Conversion::declared(Some(Type::Timestamp.into()), None, Some(true)).ok()?;
    match conversion.apply(Value::String(text), &mut String::new()) {
        Ok(Value::Timestamp(micros)) => Some(micros),
        _ => None,
    }
}

impl CursorValue {
    pub fn new(text: String) -> CursorValue {
        // The id 20260131 is no date.
        if Decimal::parse(&text).is_some() {
            return CursorValue { text, instant: None, kind: ValueKind::Number };
        }
        let instant = instant(&text);
        let kind = if instant.is_some() { ValueKind::Time } else { ValueKind::Text };
        CursorValue { text, instant, kind }
    }

    /// Times by instant, numbers by value, and all else as text.
    pub fn compare(&self, other: &CursorValue) -> Ordering {
        if let (Some(own), Some(others)) = (self.instant, other.instant) {
            return own.cmp(&others);
        }
        match (Decimal::parse(&self.text), Decimal::parse(&other.text)) {
            (Some(own), Some(others)) => own.cmp(&others),
            _ => self.text.cmp(&other.text),
        }
    }

    /// Whether a request from this cursor may bring a record of this value. Without a cursor, any may come,
    /// and so may one of another kind.
    pub fn is_reached_from(&self, cursor: Option<&CursorValue>) -> bool {
        cursor.is_none_or(|cursor| self.kind != cursor.kind || self.compare(cursor).is_ge())
    }
}
