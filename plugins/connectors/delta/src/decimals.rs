//! The choice of a Delta type for a `bignumber`, which has no fixed number of digits.

use delta_kernel::schema::DataType;
use jsonmill_sdk::json::Decimal;
use serde::{Deserialize, Serialize};

/// The most that Delta's decimals have.
const DIGITS: i64 = 38;

/// The most digits that any of some numbers has on each side of the point.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct DigitsNeeded {
    whole: i64,
    places: i64,
    /// With trailing zeros. They are kept if there is room, so that a column of `1.50` needn't be rewritten for `1.25`.
    spelled_places: i64,
}

impl DigitsNeeded {
    pub fn add(&mut self, text: &str) {
        let Some(number) = Decimal::parse(text) else { return };
        self.whole = self.whole.max(number.magnitude());
        self.spelled_places = self.spelled_places.max(number.scale());
        // Counting digits is the slow part, and most numbers can't raise the count.
        if number.scale() > self.places {
            self.places = self.places.max(number.digits().count() as i64 - number.magnitude());
        }
    }

    pub fn fit_scale(self, scale: u8) -> bool {
        self.places <= i64::from(scale) && self.whole <= DIGITS - i64::from(scale)
    }

    /// A decimal that holds them all, or else a string.
    pub fn delta_type(self) -> DataType {
        for places in [self.spelled_places, self.places] {
            if self.whole + places <= DIGITS
                && let Ok(decimal) = DataType::decimal(DIGITS as u8, places as u8)
            {
                return decimal;
            }
        }
        DataType::STRING
    }
}

/// A decimal from the count of its last place.
pub fn decimal_text(units: i128, scale: i8) -> String {
    let places = scale as usize;
    let sign = if units < 0 { "-" } else { "" };
    let mut text = format!("{sign}{:01$}", units.unsigned_abs(), places + 1);
    if places > 0 {
        text.insert(text.len() - places, '.');
    }
    text
}
