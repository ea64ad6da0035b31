//! Numbers as their digits, compared and converted without a float in between.

use std::cmp::Ordering;

/// A decimal number of any size, borrowed from its text. Equality and order go by value.
#[derive(Clone, Copy, Debug)]
pub struct Decimal<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    /// As written, from the `e` on; empty without one.
    suffix: &'a str,
    exponent: i64,
}

impl<'a> Decimal<'a> {
    /// Reads a JSON number, and also `+1`, `007`, `.5` and `5.`.
    pub fn parse(text: &'a str) -> Option<Self> {
        let split_digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = split_digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let exponent = match suffix {
            "" => 0,
            _ => suffix.strip_prefix(['e', 'E']).and_then(parse_exponent)?,
        };
        let negative = text.starts_with('-');
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        Some(Decimal { negative, whole, fraction, suffix, exponent })
    }

    /// The significant digits as ASCII, without leading or trailing zeros. Zero has none.
    pub fn digits(self) -> impl Iterator<Item = u8> + 'a {
        let mut whole = self.whole.trim_start_matches('0');
        let mut fraction = self.fraction.trim_end_matches('0');
        if whole.is_empty() {
            fraction = fraction.trim_start_matches('0');
        } else if fraction.is_empty() {
            whole = whole.trim_end_matches('0');
        }
        whole.bytes().chain(fraction.bytes())
    }

    /// The value is `0.digits` times ten to this power. It is 0 for zero.
    pub fn magnitude(self) -> i64 {
        let whole_digits = self.whole.trim_start_matches('0').len();
        if whole_digits > 0 {
            return self.exponent + whole_digits as i64;
        }
        match self.fraction.bytes().position(|digit| digit != b'0') {
            Some(leading_zeros) => self.exponent - leading_zeros as i64,
            None => 0,
        }
    }

    /// How many places after the point the text spells out, trailing zeros included.
    pub fn scale(self) -> i64 {
        (self.fraction.len() as i64 - self.exponent).max(0)
    }

    pub(crate) fn has_exponent(self) -> bool {
        !self.suffix.is_empty()
    }

    /// -1, 0 or 1.
    pub fn signum(self) -> i8 {
        i8::from(self.digits().next().is_some()) * if self.negative { -1 } else { 1 }
    }

    /// The value times ten to the power `scale`, if that is whole and fits.
    pub fn to_scaled(self, scale: i64) -> Option<i128> {
        let mut value = 0i128;
        let mut zeros = self.magnitude() + scale;
        for digit in self.digits() {
            value = value.checked_mul(10)?.checked_add(i128::from(digit - b'0'))?;
            zeros -= 1;
        }
        if value != 0 {
            value = value.checked_mul(10i128.checked_pow(u32::try_from(zeros).ok()?)?)?;
        }
        Some(if self.negative { -value } else { value })
    }

    /// The value, if it is whole and fits.
    pub fn to_i64(self) -> Option<i64> {
        self.to_scaled(0)?.try_into().ok()
    }

    /// Appends the number as JSON spells it, keeping its digits: `+007.50` gives `7.50`.
    pub fn write_json(self, out: &mut String) {
        let whole = self.whole.trim_start_matches('0');
        out.push_str(if self.negative { "-" } else { "" });
        out.push_str(if whole.is_empty() { "0" } else { whole });
        out.push_str(if self.fraction.is_empty() { "" } else { "." });
        out.push_str(self.fraction);
        out.push_str(self.suffix);
    }
}

/// Exponents past a quintillion are all alike, which keeps the arithmetic above from overflowing.
fn parse_exponent(text: &str) -> Option<i64> {
    const CAP: i64 = 1_000_000_000_000_000_000;
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let size = digits.parse().unwrap_or(CAP).min(CAP);
    Some(if text.starts_with('-') { -size } else { size })
}

impl Ord for Decimal<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.signum().cmp(&other.signum()).then_with(|| {
            let size =
                self.magnitude().cmp(&other.magnitude()).then_with(|| self.digits().cmp(other.digits()));
            if self.negative { size.reverse() } else { size }
        })
    }
}

impl PartialOrd for Decimal<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal<'_> {}
