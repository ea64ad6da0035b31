//! The least and greatest of some texts, by which readers skip pages and row groups.

use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

/// As the library has it. A longer extreme is cut to a bound.
const MOST_BYTES: usize = 64;

/// It orders as its text does, and mostly without a look at that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ranked<'a> {
    first_bytes: u64,
    text: &'a str,
}

#[derive(Clone, Copy, Default)]
pub struct Extremes<'a> {
    least_and_greatest: Option<[Ranked<'a>; 2]>,
}

impl<'a> Extremes<'a> {
    #[inline(always)]
    pub fn note(&mut self, text: &'a str) {
        let padded = || std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0));
        let first_bytes = u64::from_be_bytes(text.as_bytes().first_chunk().copied().unwrap_or_else(padded));
        let ranked = Ranked { first_bytes, text };
        let [least, greatest] = self.least_and_greatest.get_or_insert([ranked; 2]);
        if ranked > *greatest {
            *greatest = ranked;
        } else if ranked < *least {
            *least = ranked;
        }
    }

    /// `None` if it has seen no text.
    pub fn bounds(&self) -> Option<Bounds> {
        let [least, greatest] = self.least_and_greatest?.map(|ranked| ranked.text);
        Some(Bounds {
            lower: Bound { text: beginning(least).to_owned(), is_exact: least.len() <= MOST_BYTES },
            upper: Bound { text: upper_bound(greatest), is_exact: greatest.len() <= MOST_BYTES },
        })
    }
}

/// Short texts between which all lie.
#[derive(Clone)]
pub struct Bounds {
    lower: Bound,
    upper: Bound,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Bound {
    text: String,
    /// It is one of the texts.
    is_exact: bool,
}

impl Bounds {
    pub fn around_both(self, other: Bounds) -> Bounds {
        Bounds { lower: self.lower.min(other.lower), upper: self.upper.max(other.upper) }
    }

    pub fn to_bytes(&self) -> [Vec<u8>; 2] {
        [&self.lower, &self.upper].map(|bound| bound.text.clone().into_bytes())
    }

    pub fn statistics(bounds: Option<Bounds>, nulls: u64) -> Statistics {
        let Some(bounds) = bounds else {
            return Statistics::byte_array(None, None, None, Some(nulls), false);
        };
        let [lower, upper] = bounds.to_bytes().map(|bound| Some(ByteArray::from(bound)));
        let statistics = ValueStatistics::new(lower, upper, None, Some(nulls), false);
        statistics.with_min_is_exact(bounds.lower.is_exact).with_max_is_exact(bounds.upper.is_exact).into()
    }
}

fn beginning(text: &str) -> &str {
    &text[..text.floor_char_boundary(MOST_BYTES)]
}

fn upper_bound(text: &str) -> String {
    if text.len() > MOST_BYTES {
        for (at, character) in beginning(text).char_indices().rev() {
            if let Some(next) = (character..=char::MAX).nth(1) {
                return format!("{}{next}", &text[..at]);
            }
        }
    }
    text.to_owned()
}

#[test]
fn every_text_lies_within_the_bounds() {
    let ends = ["", "\0", "a", "é", "\u{D7FF}", "\u{10FFFF}"];
    let texts = ends.map(|end| [0, 1, 7, 8, 62, 63, 64].map(|length| "m".repeat(length) + &end.repeat(20)));
    for first in texts.as_flattened() {
        for second in texts.as_flattened() {
            let mut extremes = Extremes::default();
            [first, second].into_iter().for_each(|text| extremes.note(text));
            let Bounds { lower: Bound { text: lower, .. }, upper: Bound { text: upper, .. } } =
                extremes.bounds().unwrap();
            let least = first.min(second);
            let greatest = first.max(second);
            assert!(least.starts_with(&lower) && upper >= *greatest, "{least:?} {greatest:?}");
            assert!(lower.len() >= least.len().min(MOST_BYTES - 3));
            assert!(upper == *greatest || greatest.len() > MOST_BYTES);
            assert!(upper.len() <= MOST_BYTES + 1 || upper.starts_with(char::MAX));
        }
    }
}
