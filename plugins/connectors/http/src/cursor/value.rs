//! A value at the cursor's path, and the order of such values.

use std::cmp::Ordering;

use jsonmill_sdk::json::Decimal;

use crate::request::Scalar;

/// Values have an order only within their kind. Where as many are of one kind as of another, the later one here
/// is taken for the cursor's, since a placeholder such as `N/A` is text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ValueKind {
    Text,
    Number,
    Time,
}

impl ValueKind {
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
    pub scalar: Scalar,
    /// In microseconds since 1970, if it is a time.
    pub instant: Option<i64>,
    pub kind: ValueKind,
}

impl CursorValue {
    pub fn new(scalar: Scalar, instant: Option<i64>) -> CursorValue {
        let kind = if instant.is_some() {
            ValueKind::Time
        } else if Decimal::parse(&scalar.text).is_some() {
            ValueKind::Number
        } else {
            ValueKind::Text
        };
        CursorValue { scalar, instant, kind }
    }

    pub fn text(&self) -> &str {
        &self.scalar.text
    }

    /// Times by instant, numbers by value, and all else as text.
    pub fn compare(&self, other: &CursorValue) -> Ordering {
        if let (Some(own), Some(others)) = (self.instant, other.instant) {
            return own.cmp(&others);
        }
        match (Decimal::parse(self.text()), Decimal::parse(other.text())) {
            (Some(own), Some(others)) => own.cmp(&others),
            _ => self.text().cmp(other.text()),
        }
    }

    /// Whether a request from this cursor may bring a record of this value. Without a cursor, any may come,
    /// and so may one of another kind.
    pub fn is_reached_from(&self, cursor: Option<&CursorValue>) -> bool {
        cursor.is_none_or(|cursor| self.kind != cursor.kind || self.compare(cursor).is_ge())
    }

    /// The later of the two, if the limit is a time. Otherwise this one.
    pub fn not_before<'v>(&'v self, limit: Option<&'v CursorValue>) -> &'v CursorValue {
        match limit {
            Some(limit) if self.instant.is_some() && limit.instant > self.instant => limit,
            _ => self,
        }
    }
}
