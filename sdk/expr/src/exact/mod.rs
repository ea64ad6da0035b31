//! Decimal arithmetic that loses no digit.

mod units;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Mul, Sub};

use jsonmill_sdk::json::Decimal;
use jsonmill_sdk::{Code, Error, Result, Value};
pub(crate) use units::Units;

/// A decimal number with a fixed count of places. Equality and order go by value.
///
/// ```
/// use jsonmill_expr::Exact;
///
/// let total = &Exact::parse("19.90").unwrap() * &Exact::from(3);
/// assert_eq!(total.to_string(), "59.70");
/// assert_eq!(total.round(0).to_string(), "60");
/// ```
#[derive(Clone, Debug)]
pub struct Exact {
    /// The number without its point.
    pub(crate) units: Units,
    /// How many of those digits stand after the point.
    pub(crate) scale: u32,
}

impl From<i64> for Exact {
    #[inline]
    fn from(integer: i64) -> Exact {
        Exact { units: Units::Small(integer.into()), scale: 0 }
    }
}

/// The units and scale of an exact number that fits a word, as prices and quantities do.
pub(crate) type Short = (i64, u32);

/// The most digits of which a word holds any.
pub(crate) const SHORT_DIGITS: u32 = 18;

/// Reads a number that is short and has no exponent, as nearly all are.
#[inline]
pub(crate) fn parse_short(text: &str) -> Option<Short> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    if digits.len() > SHORT_DIGITS as usize || !digits.first()?.is_ascii_digit() {
        return None;
    }
    let mut units = 0;
    let mut scale = 0;
    for (at, &byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => units = units * 10 + i64::from(byte - b'0'),
            b'.' if scale == 0 && at + 1 < digits.len() => scale = (digits.len() - at - 1) as u32,
            _ => return None,
        }
    }
    Some((if digits.len() < text.len() { -units } else { units }, scale))
}

#[inline(always)]
pub(crate) fn short(value: Value<'_>) -> Option<Short> {
    match value {
        Value::BigNumber(digits) => parse_short(digits),
        Value::Integer(integer) => Some((integer, 0)),
        _ => None,
    }
}

/// `None` if it has a fraction.
#[inline(always)]
pub(crate) fn whole_short((units, scale): Short) -> Option<i64> {
    let one = 10i64.checked_pow(scale)?;
    if units % one == 0 { Some(units / one) } else { None }
}

impl Exact {
    /// The most digits that [`parse`](Self::parse) reads and [`write`](Self::write) writes.
    pub const MOST_DIGITS: usize = 1000;

    /// Reads a JSON number. The error rejects the row, as `limit` if it has too many digits when written out.
    #[inline]
    pub fn parse(text: &str) -> Result<Exact> {
        match parse_short(text) {
            Some((units, scale)) => Ok(Exact { units: Units::Small(units.into()), scale }),
            None => Exact::parse_long(text),
        }
    }

    fn parse_long(text: &str) -> Result<Exact> {
        let Some(number) = Decimal::parse(text) else {
            return Err(Error::reject(Code::BAD_VALUE, format!("{} is not a number", Error::excerpt(text))));
        };
        let magnitude = number.magnitude();
        let scale = number.scale();
        if magnitude.max(1) + scale > Exact::MOST_DIGITS as i64 {
            return Err(too_long(&Error::excerpt(text)));
        }
        let digits: String = number.digits().map(char::from).collect();
        let units = Units::parse(&digits).unwrap_or(Units::Small(0));
        let zeros = Units::power(10, (magnitude + scale - digits.len() as i64) as u32);
        let sign = Units::Small(number.signum().into());
        Ok(Exact { units: units.times(&zeros).times(&sign), scale: scale as u32 })
    }

    /// Appends the number with all its places. The error rejects the row as `limit`.
    pub fn write(&self, out: &mut String) -> Result<()> {
        if self.write_unchecked(out) > Exact::MOST_DIGITS { Err(too_long("the result")) } else { Ok(()) }
    }

    /// Gives the count of digits.
    fn write_unchecked(&self, out: &mut String) -> usize {
        let mut buffer = itoa::Buffer::new();
        let signed: Cow<str> = match self.units.to_i64() {
            Some(units) => buffer.format(units).into(),
            None => self.units.to_string().into(),
        };
        let digits = match signed.strip_prefix('-') {
            Some(digits) => {
                out.push('-');
                digits
            }
            None => &signed,
        };
        let scale = self.scale as usize;
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        out.push_str(if whole.is_empty() { "0" } else { whole });
        if scale > 0 {
            out.push('.');
            out.extend(std::iter::repeat_n('0', scale - fraction.len()));
            out.push_str(fraction);
        }
        whole.len().max(1) + scale
    }

    /// -1, 0 or 1.
    pub fn signum(&self) -> i8 {
        self.units.signum()
    }

    /// Rounds half away from zero, and keeps `places` places. A negative count rounds to tens, hundreds
    /// and so on. Counts past twice [`MOST_DIGITS`](Self::MOST_DIGITS) are all alike.
    pub fn round(&self, places: i64) -> Exact {
        let most = 2 * Exact::MOST_DIGITS as i64;
        let places = places.clamp(-most, most);
        let Ok(cut @ 1..) = u32::try_from(i64::from(self.scale) - places) else {
            // No digit is cut off, so zeros are added.
            return Exact { units: self.units_at(places as u32).into_owned(), scale: places as u32 };
        };
        // Half of the last place that stays, away from zero. The division then cuts toward zero.
        let half = Units::power(10, cut - 1).times(&Units::Small(5 * i128::from(self.signum())));
        let units = self.units.plus(&half).quotient(&Units::power(10, cut));
        Exact { units: units.times(&Units::power(10, (-places).max(0) as u32)), scale: places.max(0) as u32 }
    }

    /// The largest whole number that is no greater.
    pub fn floor(&self) -> Exact {
        let whole = self.truncate();
        if whole > *self { &whole - &Exact::from(1) } else { whole }
    }

    /// The smallest whole number that is no less.
    pub fn ceil(&self) -> Exact {
        let whole = self.truncate();
        if whole < *self { &whole + &Exact::from(1) } else { whole }
    }

    fn truncate(&self) -> Exact {
        Exact { units: self.units.quotient(&Units::power(10, self.scale)), scale: 0 }
    }

    /// How many whole times `divisor` goes into it, and what remains. `None` if that is zero.
    pub fn divide(&self, divisor: &Exact) -> Option<(Exact, Exact)> {
        if divisor.signum() == 0 {
            return None;
        }
        let quotient = Exact { scale: 0, ..self.combine(divisor, Units::quotient) };
        Some((quotient, self.combine(divisor, Units::remainder)))
    }

    /// The nearest float, which may be infinite.
    pub fn to_f64(&self) -> f64 {
        match self.units.to_i64() {
            // Both are exact as floats, so their quotient is the nearest.
            Some(units) if units.unsigned_abs() < 1 << 53 && self.scale <= 15 => {
                units as f64 / 10i64.pow(self.scale) as f64
            }
            _ => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    /// `scale` must be no less than its own.
    #[inline]
    fn units_at(&self, scale: u32) -> Cow<'_, Units> {
        if scale == self.scale {
            return Cow::Borrowed(&self.units);
        }
        Cow::Owned(self.units.times(&Units::power(10, scale - self.scale)))
    }

    #[inline]
    fn combine(&self, other: &Exact, operation: impl Fn(&Units, &Units) -> Units) -> Exact {
        let scale = self.scale.max(other.scale);
        Exact { units: operation(&self.units_at(scale), &other.units_at(scale)), scale }
    }
}

#[cold]
fn too_long(what: &str) -> Error {
    Error::reject(Code::LIMIT, format!("{what} has more than {} digits when written out", Exact::MOST_DIGITS))
}

impl Add for &Exact {
    type Output = Exact;

    #[inline]
    fn add(self, other: &Exact) -> Exact {
        self.combine(other, Units::plus)
    }
}

impl Sub for &Exact {
    type Output = Exact;

    #[inline]
    fn sub(self, other: &Exact) -> Exact {
        self.combine(other, Units::minus)
    }
}

impl Mul for &Exact {
    type Output = Exact;

    #[inline]
    fn mul(self, other: &Exact) -> Exact {
        Exact { units: self.units.times(&other.units), scale: self.scale.saturating_add(other.scale) }
    }
}

impl Ord for Exact {
    fn cmp(&self, other: &Exact) -> Ordering {
        (self - other).signum().cmp(&0)
    }
}

impl PartialOrd for Exact {
    fn partial_cmp(&self, other: &Exact) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Exact {
    fn eq(&self, other: &Exact) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Exact {}

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write_unchecked(&mut text);
        f.write_str(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::Exact;

    fn exact(text: &str) -> Exact {
        Exact::parse(text).unwrap()
    }

    #[test]
    fn every_spelling_keeps_its_places() {
        for (text, wanted) in
            [("1e2", "100"), ("1.50e1", "15.0"), ("-25e-4", "-0.0025"), ("0e9999", "0"), ("-0.00", "0.00")]
        {
            assert_eq!(exact(text).to_string(), wanted);
        }
        assert!(Exact::parse("1e999").is_ok());
        assert!(
            ["1e1000", "1e-1000", "0e-99999999999", "1.2.3"].iter().all(|text| Exact::parse(text).is_err())
        );
    }

    #[test]
    fn arithmetic_goes_on_past_128_bits() {
        let large = exact("99999999999999999999999999999999999999.5");
        assert_eq!(large.round(0).to_string(), format!("1{}", "0".repeat(38)));
        assert_eq!((&(&large * &large) - &(&large * &large)).to_string(), "0.00");
        assert_eq!((&large * &large).divide(&large).unwrap().0, large.floor());
    }

    #[test]
    fn rounding_is_half_away_from_zero() {
        for (text, places, wanted) in [
            ("-2.5", 0, "-3"),
            ("2.449", 1, "2.4"),
            ("1.5", 3, "1.500"),
            ("150", -2, "200"),
            ("7", i64::MIN, "0"),
        ] {
            assert_eq!(exact(text).round(places).to_string(), wanted);
        }
        assert_eq!([exact("-1.2").floor(), exact("-1.2").ceil()], [exact("-2"), exact("-1")]);
    }
}
