//! Questions about numbers, answered on their digits.

use jsonmill_sdk::json::Decimal;

/// The power of ten of a number's last significant digit: 2 for `1200`, and -2 for `0.250`.
fn last_place(number: Decimal<'_>) -> i64 {
    number.magnitude() - number.digits().count() as i64
}

pub fn is_whole(number: Decimal<'_>) -> bool {
    last_place(number) >= 0
}

/// The value of `multipleOf`: `units` times ten to the power `place`.
pub struct Divisor {
    units: u128,
    place: i64,
}

impl Divisor {
    /// Ten times a remainder of this many digits still fits 128 bits.
    pub const MOST_DIGITS: usize = 37;

    /// `None` unless the number is positive and has at most `MOST_DIGITS` significant digits.
    pub fn new(number: Decimal<'_>) -> Option<Divisor> {
        if number.signum() <= 0 || number.digits().count() > Divisor::MOST_DIGITS {
            return None;
        }
        let units = number.digits().fold(0, |units, digit| units * 10 + u128::from(digit - b'0'));
        Some(Divisor { units, place: last_place(number) })
    }

    /// Takes time in proportion to the number's text, whatever its exponent.
    pub fn divides(&self, number: Decimal<'_>) -> bool {
        if number.signum() == 0 {
            return true;
        }
        // No multiple has a digit past the divisor's last.
        let Ok(zeros) = u64::try_from(last_place(number) - self.place) else { return false };
        // Each zero adds a factor 2 and a factor 5, and `units` has fewer of either than it has bits.
        let zeros = zeros.min(u128::BITS.into()) as usize;
        let mut remainder = 0;
        for digit in number.digits().chain(std::iter::repeat_n(b'0', zeros)) {
            remainder = (remainder * 10 + u128::from(digit - b'0')) % self.units;
        }
        remainder == 0
    }
}

#[test]
fn multiples_are_exact_at_any_size() {
    for (number, divisor, is_multiple) in [
        ("19.99", "0.01", true),
        ("0.30000000000000004", "0.1", false),
        ("-4.5", "1.5", true),
        ("0", "7", true),
        ("100", "40", false),
        ("200", "40", true),
        ("9007199254740993", "2", false),
        ("1e999999999", "1024", true),
        ("1e999999999", "3", false),
        ("1e-999999999", "0.5", false),
    ] {
        let divisor = Divisor::new(Decimal::parse(divisor).unwrap()).unwrap();
        assert_eq!(divisor.divides(Decimal::parse(number).unwrap()), is_multiple, "{number}");
    }
}
