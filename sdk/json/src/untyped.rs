//! The order of text that nobody has given a type, such as the cells of a CSV file.

use std::cmp::Ordering;

use crate::Decimal;

impl<'a> Decimal<'a> {
    /// As [`parse`](Self::parse), for a number as people write it: spaces may surround it, and it has no
    /// exponent, since `12E3` is as likely a code.
    pub fn parse_plain(text: &'a str) -> Option<Self> {
        Decimal::parse(text.trim_ascii()).filter(|number| !number.has_exponent())
    }
}

/// [Plain numbers](Decimal::parse_plain) come first, by value, and other text follows by code point.
///
/// Equal values such as `07` and `7` go by their spelling, so only the same text is equal.
pub fn compare_untyped(left: &str, right: &str) -> Ordering {
    let by_value = match (Decimal::parse_plain(left), Decimal::parse_plain(right)) {
        (Some(left), Some(right)) => left.cmp(&right),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => Ordering::Equal,
    };
    by_value.then_with(|| left.cmp(right))
}
