//! Whole numbers of any size, which stay in a register while they can.

use std::borrow::Cow;
use std::fmt;

use num_bigint::{BigInt, Sign};

#[derive(Clone, Debug)]
pub enum Units {
    Small(i128),
    /// Only what `Small` can't hold, so never zero.
    Big(BigInt),
}

macro_rules! operations {
    ($($name:ident: $checked:ident $operator:tt;)*) => {$(
        #[inline]
        pub fn $name(&self, other: &Units) -> Units {
            if let (Units::Small(left), Units::Small(right)) = (self, other)
                && let Some(result) = left.$checked(*right)
            {
                return Units::Small(result);
            }
            Units::from(&*self.big() $operator &*other.big())
        }
    )*};
}

impl Units {
    // A divisor must not be zero.
    operations! {
        plus: checked_add +;
        minus: checked_sub -;
        times: checked_mul *;
        quotient: checked_div /;
        remainder: checked_rem %;
    }

    #[inline]
    pub fn power(base: i128, exponent: u32) -> Units {
        base.checked_pow(exponent).map_or_else(|| Units::Big(BigInt::from(base).pow(exponent)), Units::Small)
    }

    pub fn parse(digits: &str) -> Option<Units> {
        digits.parse().map(Units::Small).ok().or_else(|| digits.parse().map(Units::Big).ok())
    }

    pub fn signum(&self) -> i8 {
        match self {
            Units::Small(units) => units.signum() as i8,
            Units::Big(units) if units.sign() == Sign::Minus => -1,
            Units::Big(_) => 1,
        }
    }

    #[inline]
    pub fn to_i64(&self) -> Option<i64> {
        match self {
            Units::Small(units) => i64::try_from(*units).ok(),
            Units::Big(_) => None,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Units::Small(_) => 0,
            Units::Big(units) => units.bits() as usize / 8,
        }
    }

    fn big(&self) -> Cow<'_, BigInt> {
        match self {
            Units::Small(units) => Cow::Owned(BigInt::from(*units)),
            Units::Big(units) => Cow::Borrowed(units),
        }
    }
}

impl From<BigInt> for Units {
    fn from(units: BigInt) -> Units {
        i128::try_from(&units).map_or(Units::Big(units), Units::Small)
    }
}

impl fmt::Display for Units {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Units::Small(units) => units.fmt(f),
            Units::Big(units) => units.fmt(f),
        }
    }
}
