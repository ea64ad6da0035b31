//! A sum of floats that rounds only once, so that it doesn't depend on their order.

use crate::Exact;
use crate::exact::Units;

/// A float is a sign, 11 bits of exponent and these of fraction (IEEE 754).
const FRACTION_BITS: u32 = 52;
const EXPONENT_MASK: u64 = 0x7FF;
const EXPONENT_BIAS: i32 = 1023;
/// Within this exponent, 128 bits of units neither overflow a float nor lose digits near zero.
const SAFE_EXPONENT: u32 = 800;

/// `units` times two to the power `exponent`.
#[derive(Clone)]
pub struct FloatSum {
    pub units: Units,
    pub exponent: i32,
}

impl FloatSum {
    pub fn of(number: f64) -> FloatSum {
        let bits = number.to_bits();
        let fraction = bits & ((1 << FRACTION_BITS) - 1);
        let biased = (bits >> FRACTION_BITS & EXPONENT_MASK) as i32;
        // All but the numbers nearest to zero have a leading one that isn't stored.
        let mantissa = if biased == 0 { fraction } else { fraction | 1 << FRACTION_BITS };
        if mantissa == 0 {
            return FloatSum { units: Units::Small(0), exponent: 0 };
        }
        let zeros = mantissa.trailing_zeros();
        let units = i128::from(mantissa >> zeros) * if number < 0.0 { -1 } else { 1 };
        let exponent = biased.max(1) - EXPONENT_BIAS - FRACTION_BITS as i32 + zeros as i32;
        FloatSum { units: Units::Small(units), exponent }
    }

    pub fn add(&mut self, other: &FloatSum) {
        let exponent = self.exponent.min(other.exponent);
        let aligned = |sum: &FloatSum| sum.units.times(&Units::power(2, sum.exponent.abs_diff(exponent)));
        *self = FloatSum { units: aligned(self).plus(&aligned(other)), exponent };
    }

    /// The nearest float, which may be infinite.
    pub fn to_f64(&self) -> f64 {
        let size = self.exponent.unsigned_abs();
        match self.units {
            Units::Small(units) if size < SAFE_EXPONENT => {
                units as f64 * f64::from_bits(((EXPONENT_BIAS + self.exponent) as u64) << FRACTION_BITS)
            }
            // Halving is multiplying by five and moving the point.
            _ if self.exponent < 0 => {
                Exact { units: self.units.times(&Units::power(5, size)), scale: size }.to_f64()
            }
            _ => Exact { units: self.units.times(&Units::power(2, size)), scale: 0 }.to_f64(),
        }
    }
}

#[test]
fn nothing_is_lost_on_the_way() {
    let sum = |numbers: &[f64]| {
        let mut sum = FloatSum::of(0.0);
        numbers.iter().for_each(|&number| sum.add(&FloatSum::of(number)));
        sum.to_f64()
    };
    assert_eq!(sum(&[0.1; 10]), 1.0);
    assert_eq!(sum(&[1e308, 1e308, 5e-324, -1e308, -1e308]), 5e-324);
    assert_eq!(sum(&[1e16, 1.0, -1e16]), 1.0);
    assert_eq!(sum(&[1e308, 1e308]), f64::INFINITY);
}
