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

    pub fn merge(&mut self, other: Extremes<'a>) {
        other.least_and_greatest.into_iter().flatten().for_each(|extreme| self.note(extreme.text));
    }

    /// Short texts between which all lie, unless there is none.
    pub fn bounds(&self) -> Option<[String; 2]> {
        let [least, greatest] = self.least_and_greatest?;
        Some([beginning(least.text).to_owned(), upper_bound(greatest.text)])
    }

    pub fn statistics(&self, nulls: u64) -> Statistics {
        let [least, greatest] = match self.bounds() {
            Some(bounds) => bounds.map(|bound| Some(ByteArray::from(bound.into_bytes()))),
            None => [None, None],
        };
        let [is_least_exact, is_greatest_exact] =
            self.least_and_greatest.map_or([false; 2], |both| both.map(|one| one.text.len() <= MOST_BYTES));
        let statistics = ValueStatistics::new(least, greatest, None, Some(nulls), false);
        statistics.with_min_is_exact(is_least_exact).with_max_is_exact(is_greatest_exact).into()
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
            let [lower, upper] = extremes.bounds().unwrap();
            let (least, greatest) = (first.min(second), first.max(second));
            assert!(least.starts_with(&lower) && upper >= *greatest, "{least:?} {greatest:?}");
            assert!(lower.len() >= least.len().min(MOST_BYTES - 3));
            assert!(upper == *greatest || greatest.len() > MOST_BYTES);
            assert!(upper.len() <= MOST_BYTES + 1 || upper.starts_with(char::MAX));
        }
    }
}
