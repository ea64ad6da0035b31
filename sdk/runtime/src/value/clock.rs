//! What the ways of reading a time have in common.

use std::ops::RangeInclusive;

pub const MICROS_PER_DAY: i64 = 86_400_000_000;
/// The years 0 to 9999, as days since 1970.
pub const DAYS: RangeInclusive<i64> = -719_528..=2_932_896;

/// A time as a text gives it, in microseconds.
pub(super) struct Clock {
    /// What the clock shows, counted from 1970.
    pub local: i64,
    /// How far that is ahead of UTC, if the text says.
    pub offset: Option<i64>,
}

/// Of the digits after a second's point. Those past the sixth must be zeros, unless they may be cut.
pub(super) fn fraction_as_micros(digits: &[u8], truncates: bool) -> Option<i64> {
    const PLACES: usize = 6;
    let (kept, finer) = digits.split_at(digits.len().min(PLACES));
    if kept.is_empty() || (!truncates && finer.iter().any(|&digit| digit != b'0')) {
        return None;
    }
    let value = kept.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
    Some(value * 10i64.pow((PLACES - kept.len()) as u32))
}
