//! Which machine numbers hold a JSON number without loss.

use jsonmill_json::Decimal;

/// The float that reads back as exactly this number, if there is one. A whole number that is written out
/// must also be what the float is worth: the float nearest to 1234567890123456800 prints so, but ends in 768.
pub fn exact_float(digits: &str) -> Option<f64> {
    /// Floats hold every whole number up to this one.
    const DENSE: f64 = (1u64 << 53) as f64;
    let float: f64 = digits.parse().ok().filter(|float: &f64| float.is_finite())?;
    let has_exponent = digits.contains(['e', 'E']);
    // A float keeps any 15 digits.
    if digits.len() <= 15 && !has_exponent {
        return Some(float);
    }
    let number = Decimal::parse(digits);
    let prints_alike = Decimal::parse(&format!("{float:e}")) == number;
    let is_equal = has_exponent || float.abs() < DENSE || Decimal::parse(&format!("{float:.0}")) == number;
    (prints_alike && is_equal).then_some(float)
}

/// The integer that is spelled just so.
pub fn plain_integer(digits: &str) -> Option<i64> {
    if digits == "-0" { None } else { digits.parse().ok() }
}

/// FNV-1a, for hashes that are stored and so must never change.
pub fn hash(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
