//! Which machine numbers hold a JSON number without loss.

use jsonmill_json::Decimal;

/// The float that reads back as exactly this number, if there is one.
pub fn exact_float(digits: &str) -> Option<f64> {
    let float: f64 = digits.parse().ok().filter(|float: &f64| float.is_finite())?;
    let is_short = digits.len() <= 15 && !digits.contains(['e', 'E']);
    (is_short || Decimal::parse(&format!("{float:e}")) == Decimal::parse(digits)).then_some(float)
}

/// The integer that is spelled just so.
pub fn plain_integer(digits: &str) -> Option<i64> {
    digits.parse().ok().filter(|_| digits != "-0")
}

/// FNV-1a, for hashes that are stored and so must never change.
pub fn hash(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
