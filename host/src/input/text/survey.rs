//! Finds the ends of many CSV records and cells at once, 64 bytes at a time.
//!
//! A byte lies within quotes if an odd number of them stand before it. That holds up to the first quote in the
//! middle of a bare cell; from there on, and for anything else unusual, the [`Splitter`](super::Splitter) decides.

use std::ops::Range;

use jsonmill_json::Vector;

pub struct CsvSurvey<'a> {
    bytes: &'a [u8],
    terminator: u8,
    /// The first of the separators that no record has taken.
    next: usize,
    /// Doubled quotes and line breaks within quotes, the last first.
    oddities: Vec<usize>,
}

pub struct Surveyed {
    /// The offset of its line break.
    pub end: usize,
    /// Line breaks inside it.
    pub lines: u64,
    /// Which of the separators end its cells.
    pub cells: Range<usize>,
    pub has_doubled_quotes: bool,
}

/// Each bit tells whether an odd number are set up to it.
#[inline(always)]
fn parities(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

impl<'a> CsvSurvey<'a> {
    /// Appends the offsets of the separators outside quotes. A record must begin at `start`.
    pub fn new(
        bytes: &'a [u8],
        start: usize,
        [delimiter, terminator]: [u8; 2],
        separators: &mut Vec<u32>,
    ) -> Self {
        let next = separators.len();
        let mut oddities = Vec::new();
        let mut block_start = start;
        // All bits or none: whether the block starts within quotes, and whether no stray quote has been met.
        let mut starts_inside = 0;
        let mut is_regular = u64::MAX;
        // The lowest bit: what the block before has ended with.
        let mut after_separator = 1;
        let mut after_quote = 0;
        let choose = |[quotes, delimiters, terminators]: [u64; 3]| {
            let inside = parities(quotes) ^ starts_inside;
            let opening = quotes & inside;
            let separating = (delimiters | terminators) & !inside;
            let not_at_start = opening & !(separating << 1 | after_separator);
            let mut chosen = separating & is_regular;
            // Rare: a quote opens within a cell, as the second of a doubled pair does, or a line ends within quotes.
            if not_at_start | terminators & inside != 0 {
                let stray = not_at_start & !(quotes << 1 | after_quote);
                let mut odd = (not_at_start | terminators & inside) & is_regular;
                while odd != 0 {
                    oddities.push(block_start + odd.trailing_zeros() as usize);
                    odd &= odd - 1;
                }
                if stray != 0 {
                    // Only the separators before the first stray quote can be trusted.
                    chosen &= (stray - 1) & !stray;
                    is_regular = 0;
                }
            }
            after_separator = separating >> 63;
            after_quote = quotes >> 63;
            starts_inside = (inside >> 63).wrapping_neg();
            block_start += 64;
            chosen
        };
        Vector::best().select(bytes, start, [b'"', delimiter, terminator], choose, separators);
        oddities.reverse();
        CsvSurvey { bytes, terminator, next, oddities }
    }

    /// The next whole record. If there is none, the separators after the last are taken back.
    #[inline(always)]
    pub fn next(&mut self, separators: &mut Vec<u32>) -> Option<Surveyed> {
        let first = self.next;
        let is_end = |&separator: &u32| self.bytes[separator as usize] == self.terminator;
        let Some(delimiters) = separators[first..].iter().position(is_end) else {
            separators.truncate(first);
            return None;
        };
        self.next = first + delimiters + 1;
        let end = separators[self.next - 1] as usize;
        let mut found = Surveyed { end, lines: 0, cells: first..self.next, has_doubled_quotes: false };
        while let Some(oddity) = self.oddities.pop_if(|oddity| *oddity < end) {
            found.lines += u64::from(self.bytes[oddity] == self.terminator);
            found.has_doubled_quotes |= self.bytes[oddity] == b'"';
        }
        Some(found)
    }
}

#[test]
fn it_ends_records_where_the_splitter_does() {
    use super::{CsvDialect, Dialect, Splitter};
    let mut state = 1u64;
    let mut surveyed = 0;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    for round in 0..2000 {
        let cells = [
            "a,",
            "bc\n",
            ",",
            "\n",
            "\"d,e\",",
            "\"f\ng\"\n",
            "\"h\"\"i\",",
            "\"\"\r\n",
            "j\"k,",
            " \"l\n",
            "\"",
        ];
        let has_strays = round % 2 == 0;
        let kinds = if has_strays { cells.len() } else { cells.len() - 3 };
        let text: String = (0..below(200)).map(|_| cells[below(kinds)]).collect();
        let bytes = text.as_bytes();
        let mut separators = Vec::new();
        let mut start = 0;
        let mut survey = CsvSurvey::new(bytes, 0, *b",\n", &mut separators);
        while let Some(record) = survey.next(&mut separators) {
            let mut splitter = Splitter::new(Dialect::Csv(CsvDialect {
                delimiter: b',',
                terminator: b'\n',
                has_quotes: true,
                columns: 0,
            }));
            assert_eq!(splitter.end(&bytes[start..]), Some(record.end - start), "{text:?}");
            assert_eq!(splitter.lines, record.lines, "{text:?}");
            assert!(has_strays || record.has_doubled_quotes == text[start..record.end].contains("h\"\"i"));
            start = record.end + 1;
            surveyed += 1;
        }
    }
    assert!(surveyed > 30_000);
}
