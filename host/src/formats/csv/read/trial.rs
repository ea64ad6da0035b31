//! Splits the first records of a CSV file by each likely separator, and weighs which makes the best table.

use std::cmp::Reverse;

use jsonmill_json::Decimal;

use super::cells::{Cell, cells};
use crate::input::text::{CsvDialect, Dialect, Splitter, without_returns};

/// How many records are looked at. Titles, the header and a row or two must be among them.
const SAMPLE: usize = 24;
/// Of one record, no more are counted.
pub const MOST_CELLS: usize = 1 << 16;
/// More lines of one cell than this are a table of their own, unless something sets them off.
const FEW_TITLES: usize = 3;

/// The separator and the header that fit best.
pub struct Verdict<'s, 'a> {
    pub split: &'s TrialSplit<'a>,
    /// How many records stand above the header.
    pub titles: usize,
    /// A later line that could be the header too.
    pub rival: Option<u64>,
    /// Commas would split the header and its rows as evenly.
    pub comma_fits: bool,
}

/// `None` if more of the file is needed to tell. `has_enough` says that no more will come.
pub fn weigh<'s, 'a>(
    splits: &'s [TrialSplit<'a>],
    may_have_titles: bool,
    has_enough: bool,
) -> Option<Verdict<'s, 'a>> {
    let tables = || splits.iter().filter_map(|split| Some((split, split.header(may_have_titles)?)));
    if let Some((split, titles)) = tables().min_by_key(|(split, at)| split.rank(*at)) {
        let comma_fits = !split.has_commas()
            && tables().any(|(other, header)| other.has_commas() && other.fit(header) == split.fit(titles));
        return Some(Verdict { split, titles, rival: None, comma_fits });
    }
    // No separator gives several columns, so the first record is the header.
    let split = untitled(splits, has_enough)?;
    let wide_lines = splits.iter().filter_map(|other| Some(other.records[other.first_wide()?].line));
    let rival = if may_have_titles { wide_lines.min() } else { None };
    Some(Verdict { split, titles: 0, rival, comma_fits: false })
}

pub struct SampledRecord<'a> {
    pub bytes: &'a [u8],
    pub cells: usize,
    /// How many of its cells hold anything, and how many a number.
    filled: usize,
    numbers: usize,
    has_stray_quote: bool,
    pub line: u64,
    /// Its offset, and that of the next record.
    pub start: usize,
    pub end: usize,
    pub next_line: u64,
}

impl SampledRecord<'_> {
    /// One lower-case word directly above the next line is the header of one column, and no title.
    fn is_column_name(&self, next: &SampledRecord) -> bool {
        let is_word = self.bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte));
        is_word
            && !self.bytes[0].is_ascii_uppercase()
            && !self.bytes[0].is_ascii_digit()
            && next.line == self.next_line
    }
}

/// The records as one separator splits them.
pub struct TrialSplit<'a> {
    pub dialect: CsvDialect,
    pub records: Vec<SampledRecord<'a>>,
}

impl TrialSplit<'_> {
    /// The place of the first record with several filled cells, if the next has the separator too.
    fn first_wide(&self) -> Option<usize> {
        let at = self.records.iter().position(|record| record.filled > 1)?;
        let mut below = self.records[at + 1..].iter().take(if at == 0 { SAMPLE } else { 1 }).peekable();
        let is_borne_out = below.peek().is_none() || below.any(|row| row.cells > 1);
        if is_borne_out { Some(at) } else { None }
    }

    /// A header such as `,,name` has one filled cell too, but no title stands in the last column.
    fn unnamed_header_above(&self, at: usize) -> Option<usize> {
        let above = &self.records[at.checked_sub(1)?];
        let row = &self.records[at];
        let ends_filled = above.bytes.trim_ascii_end().last() != Some(&self.dialect.delimiter);
        let is_adjacent = above.next_line == row.line || (at == 1 && row.cells == 2);
        if above.cells == row.cells && ends_filled && is_adjacent { Some(at - 1) } else { None }
    }

    /// Titles are a few lines above a table that goes on.
    fn has_titles_above(&self, at: usize) -> bool {
        let titles = &self.records[..at];
        let header = &self.records[at];
        let rows = &self.records[at + 1..];
        if titles[0].is_column_name(&self.records[1]) || header.numbers == header.filled {
            return false;
        }
        let is_set_off = titles[at - 1].next_line < header.line || titles.iter().all(|title| title.cells > 1);
        let wide = rows.iter().filter(|row| row.cells > 1).count();
        if is_set_off {
            wide * 2 >= rows.len()
        } else if self.is_prose(header, rows) {
            false
        } else {
            wide * 2 > rows.len() && (at <= FEW_TITLES || wide >= at)
        }
    }

    /// Text such as `late; resent` is likelier a value of one column than a header. Many tables have a space
    /// after each comma, so there, numbers below a line that has none speak for a header.
    fn is_prose(&self, record: &SampledRecord, rows: &[SampledRecord]) -> bool {
        let heads_numbers = record.numbers == 0 && rows.iter().any(|row| row.numbers > 0);
        if self.has_commas() && heads_numbers {
            return false;
        }
        let mut after_separators = record.bytes.split(|&byte| byte == self.dialect.delimiter).skip(1);
        after_separators.all(|rest| rest.starts_with(b" "))
    }

    /// The place of the header, if this separator gives a table of several columns.
    fn header(&self, may_have_titles: bool) -> Option<usize> {
        let wide = self.first_wide()?;
        let at = self.unnamed_header_above(wide).unwrap_or(wide);
        if at == 0 || (may_have_titles && self.has_titles_above(at)) { Some(at) } else { None }
    }

    fn has_commas(&self) -> bool {
        self.dialect.delimiter == b','
    }

    fn fit(&self, at: usize) -> Fit {
        let header = &self.records[at];
        let fitting = self.records[at + 1..].iter().filter(|row| row.cells == header.cells).count();
        let has_stray_quotes = self.records[at..].iter().any(|record| record.has_stray_quote);
        Fit { header_line: header.line, rows: Reverse(fitting), has_stray_quotes }
    }

    /// The least is the likeliest. Of separators that fit alike the comma loses, since text and numbers are
    /// full of commas, while the others seldom stand in every row by chance.
    fn rank(&self, at: usize) -> impl Ord + use<> {
        let fit = self.fit(at);
        let yields = self.has_commas() && fit.rows != Reverse(0);
        (fit, yields, Reverse(self.records[at].filled), self.has_commas())
    }
}

/// How well a separator makes a table. The least is the best, and the fields count in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    header_line: u64,
    /// Those with as many cells as the header.
    rows: Reverse<usize>,
    has_stray_quotes: bool,
}

/// The first record as the header, once no title can be expected any more.
fn untitled<'r, 'a>(splits: &'r [TrialSplit<'a>], has_enough: bool) -> Option<&'r TrialSplit<'a>> {
    let widest =
        splits.iter().min_by_key(|split| (split.records[0].line, Reverse(split.records[0].cells)))?;
    let (first, more) = widest.records.split_first()?;
    let is_one_column =
        more.len() > FEW_TITLES || more.first().is_some_and(|next| first.is_column_name(next));
    if has_enough || first.filled > 1 || is_one_column { Some(widest) } else { None }
}

/// The first whole records that aren't empty, after `skipped` lines.
pub fn sample(bytes: &[u8], csv: CsvDialect, skipped: u64, is_complete: bool) -> Vec<SampledRecord<'_>> {
    let dialect = Dialect::Csv(csv);
    let mut records = Vec::new();
    let mut at = 0;
    let mut line = 1;
    while at < bytes.len() && records.len() < SAMPLE {
        let mut splitter = Splitter::new(dialect);
        let end = if line <= skipped {
            memchr::memchr(csv.terminator, &bytes[at..])
        } else {
            splitter.end(&bytes[at..])
        };
        let end = match end {
            Some(end) => at + end,
            None if is_complete => bytes.len(),
            None => break,
        };
        let record = without_returns(&bytes[at..end]);
        let next = bytes.len().min(end + 1);
        let next_line = line + splitter.lines + 1;
        if line > skipped && !dialect.is_empty(record) {
            let text = String::from_utf8_lossy(record);
            let all: Vec<_> = cells(&text, csv).take(MOST_CELLS).collect();
            let filled = || all.iter().flatten().filter(|cell| cell.is_filled());
            let numbers = filled().filter(|cell| Decimal::parse(cell.text().trim()).is_some()).count();
            let cells = all.len();
            let filled = filled().count();
            records.push(SampledRecord {
                bytes: record,
                cells,
                filled,
                numbers,
                has_stray_quote: all.iter().flatten().any(Cell::has_stray_quote),
                line,
                start: at,
                end: next,
                next_line,
            });
        }
        at = next;
        line = next_line;
    }
    records
}
