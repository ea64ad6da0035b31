//! Dates and instants in the years 0 to 9999, from and to text.

use std::fmt;
use std::ops::RangeInclusive;

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, NaiveDate};
use jsonmill_json::Decimal;

pub const MICROS_PER_DAY: i64 = 86_400_000_000;
pub const DAYS: RangeInclusive<i64> = -719_528..=2_932_896;

/// Each with the places by which its point moves to give microseconds.
const EPOCHS: [(&str, i64); 4] = [("unix", 6), ("unix_ms", 3), ("unix_us", 0), ("unix_ns", -3)];

#[derive(Clone, Debug)]
pub struct Format {
    text: String,
    items: Vec<Item<'static>>,
}

impl Format {
    pub fn parse(text: &str) -> Result<Format, String> {
        let items = StrftimeItems::new(text).parse_to_owned().ok();
        match items.filter(|_| text.contains('%') || EPOCHS.iter().any(|(name, _)| *name == text)) {
            Some(items) if items.contains(&Item::Fixed(Fixed::TimezoneName)) => {
                Err("`%Z` names a zone but not its offset; use `%z`, or write `UTC` as plain text".to_owned())
            }
            Some(items) => Ok(Format { text: text.to_owned(), items }),
            None => Err(format!(
                "`{text}` is not `unix`, `unix_ms`, `unix_us`, `unix_ns` or a strftime format such as `%d.%m.%Y`"
            )),
        }
    }

    fn read(&self, text: &str, truncates: bool) -> Option<(i64, i64)> {
        if let Some((_, scale)) = EPOCHS.iter().find(|(name, _)| *name == self.text) {
            let finer = if truncates { 18 } else { 0 };
            let micros =
                Decimal::parse(text)?.to_scaled(scale + i64::from(finer))?.div_euclid(10i128.pow(finer));
            return Some((micros.try_into().ok()?, 0));
        }
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, self.items.iter()).ok()?;
        // `%Y` would take the 25 of 09.04.25 for the year 25.
        let full_year = self.items.iter().any(|item| matches!(item, Item::Numeric(Numeric::Year, _)));
        if full_year && parsed.year().is_some_and(|year| year < 100 && !text.contains(&format!("{year:04}")))
        {
            return None;
        }
        if parsed.timestamp().is_none() {
            if parsed.hour_mod_12().is_none() {
                parsed.set_hour(0).ok()?;
            }
            parsed.set_minute(parsed.minute().unwrap_or(0).into()).ok()?;
        }
        let offset = parsed.offset().unwrap_or(0);
        let local = parsed.to_naive_datetime_with_offset(offset).ok()?.and_utc();
        let nanos = local.timestamp_subsec_nanos();
        ((truncates || nanos % 1000 == 0) && nanos < 1_000_000_000)
            .then(|| (local.timestamp_micros(), i64::from(offset) * 1_000_000))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn eat(&mut self, any_of: &[u8]) -> bool {
        self.0.split_first().filter(|split| any_of.contains(split.0)).map(|split| self.0 = split.1).is_some()
    }

    fn digits(&mut self, count: usize, below: i64) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(count)?;
        let value = digits.iter().try_fold(0, |value, digit| {
            digit.is_ascii_digit().then(|| value * 10 + i64::from(digit - b'0'))
        })?;
        self.0 = rest;
        (value < below).then_some(value)
    }

    fn goes_on(&mut self, separator: &[u8]) -> bool {
        self.0.first().is_some_and(u8::is_ascii_digit) || self.eat(separator)
    }
}

/// ISO 8601 has too many optional parts for one strftime format. Gives local time and offset.
fn read_iso(text: &str, truncates: bool) -> Option<(i64, i64)> {
    let mut reader = Reader(text.as_bytes());
    let year = reader.digits(4, 10_000)?;
    let dashed = reader.eat(b"-");
    let month = reader.digits(2, 13)?;
    let day = (reader.eat(b"-") == dashed).then(|| reader.digits(2, 32))??;
    let days = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?.to_epoch_days();
    let (mut seconds, mut micros, mut offset) = (0, 0, 0);
    if reader.eat(b"Tt ") {
        seconds = reader.digits(2, 24)? * 3600;
        if reader.goes_on(b":") {
            seconds += reader.digits(2, 60)? * 60;
            if reader.goes_on(b":") {
                seconds += reader.digits(2, 60)?;
                if reader.eat(b".,") {
                    micros = reader.digits(1, 10)?;
                    micros = (1..6).fold(micros, |micros, _| micros * 10 + reader.digits(1, 10).unwrap_or(0));
                    while reader.eat(if truncates { b"0123456789" } else { b"0" }) {}
                }
            }
        }
        reader.eat(b" ");
        let sign = if reader.0.first() == Some(&b'-') { -1 } else { 1 };
        if reader.eat(b"+-") {
            let hours = reader.digits(2, 24)?;
            offset = sign * (hours * 60 + if reader.goes_on(b":") { reader.digits(2, 60)? } else { 0 }) * 60;
        } else if matches!(reader.0, b"Z" | b"z" | b"UTC") {
            reader.0 = b"";
        }
    }
    reader
        .0
        .is_empty()
        .then(|| (i64::from(days) * MICROS_PER_DAY + seconds * 1_000_000 + micros, offset * 1_000_000))
}

fn read(text: &str, format: Option<&Format>, truncates: bool) -> Option<(i64, i64)> {
    format.map_or_else(|| read_iso(text, truncates), |format| format.read(text, truncates))
}

/// A time of day other than midnight would be lost, so it is refused.
pub fn parse_date(text: &str, format: Option<&Format>) -> Option<i32> {
    let (local, _) = read(text, format, false)?;
    let days = local / MICROS_PER_DAY;
    (local % MICROS_PER_DAY == 0 && DAYS.contains(&days)).then_some(days as i32)
}

pub fn parse_timestamp(text: &str, format: Option<&Format>, truncates: bool) -> Option<i64> {
    let (local, offset) = read(text, format, truncates)?;
    Some(local - offset).filter(|micros| DAYS.contains(&micros.div_euclid(MICROS_PER_DAY)))
}

fn write_pairs(out: &mut String, pairs: &[(&str, i64)]) {
    for &(before, pair) in pairs {
        out.push_str(before);
        out.extend([pair / 10, pair].map(|digit| char::from(b'0' + digit.rem_euclid(10) as u8)));
    }
}

pub fn write_date(out: &mut String, days: i32) {
    let date = NaiveDate::from_epoch_days(days).unwrap_or(DateTime::UNIX_EPOCH.date_naive());
    let year = i64::from(date.year());
    write_pairs(out, &[("", year / 100), ("", year), ("-", date.month().into()), ("-", date.day().into())]);
}

pub fn write_timestamp(out: &mut String, micros: i64) {
    write_date(out, micros.div_euclid(MICROS_PER_DAY) as i32);
    let (seconds, fraction) = (micros.rem_euclid(MICROS_PER_DAY) / 1_000_000, micros.rem_euclid(1_000_000));
    write_pairs(out, &[("T", seconds / 3600), (":", seconds / 60 % 60), (":", seconds % 60)]);
    if fraction != 0 {
        write_pairs(out, &[(".", fraction / 10_000), ("", fraction / 100), ("", fraction)]);
        out.truncate(out.trim_end_matches('0').len());
    }
    out.push('Z');
}
