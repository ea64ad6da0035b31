//! Times in a spelling that a job names. The option `format` and the function `strptime` both read by this.
//!
//! The specifiers mean what they do in DuckDB. chrono reads them, except for fractions of a second: its `%f`
//! counts nanoseconds, so that `.25` would not be a quarter.

use std::fmt;

use chrono::Weekday;
use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use jsonmill_json::Decimal;

use super::clock::{Clock, fraction_as_micros};

/// Each with the places by which its point moves to give microseconds.
const EPOCHS: [(&str, i64); 4] = [("unix", 6), ("unix_ms", 3), ("unix_us", 0), ("unix_ns", -3)];
/// The year of a time whose format has none.
const DEFAULT_YEAR: i64 = 1900;
/// `%y` takes this and later years for the 1900s, as POSIX does.
const FIRST_YEAR_OF_1900S: i32 = 69;

#[derive(Clone, Debug)]
pub struct Format {
    text: String,
    spelling: Spelling,
}

#[derive(Clone, Debug)]
enum Spelling {
    /// A count since 1970.
    Epoch {
        places: i64,
    },
    Pattern {
        pieces: Vec<Piece>,
        has_full_year: bool,
    },
}

#[derive(Clone, Debug)]
enum Piece {
    Items(Vec<Item<'static>>),
    Fraction(Fraction),
}

#[derive(Clone, Copy, Debug)]
struct Fraction {
    /// It starts with a point, and may be missing with it, since many writers leave out `.0`.
    has_point: bool,
    /// Bounded only where another number follows at once.
    most_digits: usize,
}

impl Format {
    pub fn parse(text: &str) -> Result<Format, String> {
        let spelling = match EPOCHS.iter().find(|(name, _)| *name == text) {
            Some(&(_, places)) => Spelling::Epoch { places },
            None => pattern(text)?,
        };
        Ok(Format { text: text.to_owned(), spelling })
    }

    /// With `truncates`, what is finer than a microsecond is cut rather than refused.
    pub(super) fn read(&self, text: &str, truncates: bool) -> Option<Clock> {
        match &self.spelling {
            Spelling::Epoch { places } => read_epoch(text, *places, truncates),
            Spelling::Pattern { pieces, has_full_year } => {
                read_pattern(text, pieces, *has_full_year, truncates)
            }
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn pattern(text: &str) -> Result<Spelling, String> {
    let refusal = || {
        format!(
            "`{text}` is not `unix`, `unix_ms`, `unix_us`, `unix_ns` or a strftime format such as `%d.%m.%Y`"
        )
    };
    if !text.contains('%') {
        return Err(refusal());
    }
    let pieces = split(text).ok_or_else(refusal)?;
    let mut has_full_year = false;
    for piece in &pieces {
        let Piece::Items(items) = piece else { continue };
        if items.contains(&Item::Fixed(Fixed::TimezoneName)) {
            return Err(
                "`%Z` names a zone but not its offset; use `%z`, or write `UTC` as plain text".to_owned()
            );
        }
        has_full_year |= items.iter().any(|item| matches!(item, Item::Numeric(Numeric::Year, _)));
    }
    Ok(Spelling::Pattern { pieces, has_full_year })
}

/// Cuts a pattern at its fractions, and respells the rest for chrono. `None` if a specifier is unknown.
fn split(mut pattern: &str) -> Option<Vec<Piece>> {
    let items = |respelled: &str| StrftimeItems::new(respelled).parse_to_owned().ok().map(Piece::Items);
    let mut pieces = Vec::new();
    let mut respelled = String::new();
    while let Some((plain, rest)) = pattern.split_once('%') {
        respelled.push_str(plain);
        let mut characters = rest.chars();
        let specifier = characters.next()?;
        pattern = characters.as_str();
        if specifier == '.'
            && let Some(after) = pattern.strip_prefix('f')
        {
            // chrono's own spelling of `.%f`.
            pattern = after;
            respelled.push('.');
        } else if !matches!(specifier, 'f' | 'g' | 'n') {
            match specifier {
                'c' => respelled.push_str("%Y-%m-%d %H:%M:%S"),
                'x' => respelled.push_str("%Y-%m-%d"),
                'z' => respelled.push_str("%#z"),
                _ => respelled.extend(['%', specifier]),
            }
            continue;
        }
        let is_before_number = matches!(StrftimeItems::new(pattern).next(), Some(Item::Numeric(..)));
        let most_digits = match specifier {
            _ if !is_before_number => usize::MAX,
            'g' => 3,
            'n' => 9,
            _ => 6,
        };
        let before_point = respelled.strip_suffix('.');
        pieces.push(items(before_point.unwrap_or(&respelled))?);
        pieces.push(Piece::Fraction(Fraction { has_point: before_point.is_some(), most_digits }));
        respelled.clear();
    }
    respelled.push_str(pattern);
    pieces.push(items(&respelled)?);
    Some(pieces)
}

fn read_epoch(text: &str, places: i64, truncates: bool) -> Option<Clock> {
    let finer = if truncates { 18 } else { 0 };
    let micros = Decimal::parse(text)?.to_scaled(places + i64::from(finer))?.div_euclid(10i128.pow(finer));
    Some(Clock { local: micros.try_into().ok()?, offset: Some(0) })
}

fn read_pattern(text: &str, pieces: &[Piece], has_full_year: bool, truncates: bool) -> Option<Clock> {
    let mut parsed = Parsed::new();
    let mut rest = text;
    let mut fraction_micros = 0;
    for piece in pieces {
        match piece {
            Piece::Items(items) => rest = parse_and_remainder(&mut parsed, rest, items.iter()).ok()?,
            Piece::Fraction(fraction) => fraction_micros = fraction.read(&mut rest, truncates)?,
        }
    }
    if !rest.is_empty() {
        return None;
    }
    // `%Y` would take the 25 of 09.04.25 for the year 25.
    if has_full_year && parsed.year().is_some_and(|year| year < 100 && !text.contains(&format!("{year:04}")))
    {
        return None;
    }
    let mut offset = parsed.offset();
    if parsed.timestamp().is_some() {
        // `%s` counts from an instant, whatever the zone.
        offset.get_or_insert(0);
    } else {
        complete_date(&mut parsed).ok()?;
        complete_time(&mut parsed).ok()?;
    }
    let local = parsed.to_naive_datetime_with_offset(offset.unwrap_or(0)).ok()?.and_utc();
    let nanos = local.timestamp_subsec_nanos();
    let is_leap_second = nanos >= 1_000_000_000;
    if is_leap_second || (nanos % 1000 != 0 && !truncates) {
        return None;
    }
    Some(Clock {
        local: local.timestamp_micros() + fraction_micros,
        offset: offset.map(|seconds| i64::from(seconds) * 1_000_000),
    })
}

impl Fraction {
    /// Takes it off the front of `text`, and gives its microseconds.
    fn read(self, text: &mut &str, truncates: bool) -> Option<i64> {
        if self.has_point {
            let Some(after_point) = text.strip_prefix('.') else { return Some(0) };
            *text = after_point;
        }
        let count = text.bytes().take(self.most_digits).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = text.split_at(count);
        *text = rest;
        fraction_as_micros(digits.as_bytes(), truncates)
    }
}

/// A format without a day means the first of its year, month or week.
fn complete_date(parsed: &mut Parsed) -> chrono::ParseResult<()> {
    match (parsed.year(), parsed.year_div_100(), parsed.year_mod_100()) {
        (None, None, Some(year)) => {
            parsed.set_year_div_100(if year >= FIRST_YEAR_OF_1900S { 19 } else { 20 })?
        }
        (None, None, None) if parsed.isoyear().is_none() => parsed.set_year(DEFAULT_YEAR)?,
        _ => {}
    }
    if parsed.ordinal().is_some() {
        return Ok(());
    }
    let has_week = parsed.isoweek().or(parsed.week_from_mon()).or(parsed.week_from_sun()).is_some();
    if has_week && parsed.day().is_none() {
        let first_day = if parsed.week_from_sun().is_some() { Weekday::Sun } else { Weekday::Mon };
        return parsed.set_weekday(parsed.weekday().unwrap_or(first_day));
    }
    parsed.set_month(parsed.month().unwrap_or(1).into())?;
    parsed.set_day(parsed.day().unwrap_or(1).into())
}

fn complete_time(parsed: &mut Parsed) -> chrono::ParseResult<()> {
    match (parsed.hour_mod_12(), parsed.hour_div_12()) {
        (None, _) => parsed.set_hour(0)?,
        // `%I` without `%p` is the hour as it is written, so 12 is noon.
        (Some(hour), None) => parsed.set_ampm(hour == 0)?,
        (Some(_), Some(_)) => {}
    }
    parsed.set_minute(parsed.minute().unwrap_or(0).into())
}
