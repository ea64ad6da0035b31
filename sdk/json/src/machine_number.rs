//! Which machine numbers hold a JSON number without loss.

use crate::Decimal;

/// Floats hold every whole number up to this one.
const DENSE: f64 = (1u64 << 53) as f64;

/// A float keeps any decimal of this many digits.
const SAFE_DIGITS: usize = 15;

/// The float that reads back as exactly this number, if there is one. A whole number that is written out
/// must also be what the float is worth: the float nearest to 1234567890123456800 prints so, but ends in 768.
#[inline]
pub fn exact_float(digits: &str) -> Option<f64> {
    let float: f64 = digits.parse().ok().filter(|float: &f64| float.is_finite())?;
    let has_exponent = digits.contains(['e', 'E']);
    if digits.len() <= SAFE_DIGITS && !has_exponent {
        return Some(float);
    }
    let number = Decimal::parse(digits);
    let prints_alike = Decimal::parse(&format!("{float:e}")) == number;
    let is_equal = has_exponent || float.abs() < DENSE || Decimal::parse(&format!("{float:.0}")) == number;
    if prints_alike && is_equal { Some(float) } else { None }
}

/// The integer that is spelled just so. `-0` is none, since it would lose its sign.
#[inline]
pub fn plain_integer(digits: &str) -> Option<i64> {
    if digits == "-0" { None } else { digits.parse().ok() }
}
