//! Dates and instants in the years 0 to 9999, from and to text.

use chrono::{DateTime, Datelike, NaiveDate};

use super::clock::{Clock, DAYS, MICROS_PER_DAY, fraction_as_micros};
use super::format::Format;
use super::zone::Zone;

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    #[inline(always)]
    #[allow(clippy::manual_contains, reason = "that would be a call, for three bytes at most")]
    fn eat(&mut self, any_of: &[u8]) -> bool {
        match self.0.split_first() {
            Some((first, rest)) if any_of.iter().any(|wanted| wanted == first) => {
                self.0 = rest;
                true
            }
            _ => false,
        }
    }

    #[inline(always)]
    fn digits(&mut self, count: usize, below: i64) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(count)?;
        let value = digits.iter().try_fold(0, |value, digit| {
            digit.is_ascii_digit().then(|| value * 10 + i64::from(digit - b'0'))
        })?;
        self.0 = rest;
        (value < below).then_some(value)
    }

    #[inline(always)]
    fn goes_on(&mut self, separator: &[u8]) -> bool {
        self.0.first().is_some_and(u8::is_ascii_digit) || self.eat(separator)
    }
}

/// ISO 8601 has too many optional parts for one strftime format.
fn read_iso(text: &str, truncates: bool) -> Option<Clock> {
    let mut reader = Reader(text.as_bytes());
    let year = reader.digits(4, 10_000)?;
    let dashed = reader.eat(b"-");
    let month = reader.digits(2, 13)?;
    if reader.eat(b"-") != dashed {
        return None;
    }
    let day = reader.digits(2, 32)?;
    let days = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?.to_epoch_days();
    let mut seconds = 0;
    let mut micros = 0;
    let mut offset = None;
    if reader.eat(b"Tt ") {
        seconds = reader.digits(2, 24)? * 3600;
        if reader.goes_on(b":") {
            seconds += reader.digits(2, 60)? * 60;
            if reader.goes_on(b":") {
                seconds += reader.digits(2, 60)?;
                if reader.eat(b".,") {
                    let count = reader.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
                    micros = fraction_as_micros(reader.0.split_off(..count)?, truncates)?;
                }
            }
        }
        reader.eat(b" ");
        let sign = if reader.0.first() == Some(&b'-') { -1 } else { 1 };
        if reader.eat(b"+-") {
            let hours = reader.digits(2, 24)?;
            let minutes = if reader.goes_on(b":") { reader.digits(2, 60)? } else { 0 };
            offset = Some(sign * (hours * 60 + minutes) * 60_000_000);
        } else if matches!(reader.0, b"Z" | b"z" | b"UTC") {
            reader.0 = b"";
            offset = Some(0);
        }
    }
    if !reader.0.is_empty() {
        return None;
    }
    Some(Clock { local: i64::from(days) * MICROS_PER_DAY + seconds * 1_000_000 + micros, offset })
}

fn read(text: &str, format: Option<&Format>, truncates: bool) -> Option<Clock> {
    format.map_or_else(|| read_iso(text, truncates), |format| format.read(text, truncates))
}

/// A time of day other than midnight would be lost, so it is refused.
pub fn parse_date(text: &str, format: Option<&Format>) -> Option<i32> {
    let local = read(text, format, false)?.local;
    let days = local / MICROS_PER_DAY;
    (local % MICROS_PER_DAY == 0 && DAYS.contains(&days)).then_some(days as i32)
}

/// Text without an offset is a time in `zone`, or else in UTC.
pub fn parse_timestamp(
    text: &str,
    format: Option<&Format>,
    zone: Option<&Zone>,
    truncates: bool,
) -> Option<i64> {
    let Clock { local, offset } = read(text, format, truncates)?;
    let instant = match (offset, zone) {
        (Some(offset), _) => local - offset,
        (None, Some(zone)) => zone.instant_at(local)?,
        (None, None) => local,
    };
    Some(instant).filter(|micros| DAYS.contains(&micros.div_euclid(MICROS_PER_DAY)))
}

/// Writes the last two digits of each number at its place.
#[inline(always)]
fn fill_in<const N: usize>(text: &mut [u8], pairs: [(usize, u32); N]) {
    for (at, pair) in pairs {
        text[at] = b'0' + (pair / 10 % 10) as u8;
        text[at + 1] = b'0' + (pair % 10) as u8;
    }
}

#[inline(always)]
fn fill_in_date(text: &mut [u8], days: i32) {
    let date = NaiveDate::from_epoch_days(days).unwrap_or(DateTime::UNIX_EPOCH.date_naive());
    let year = date.year().rem_euclid(10_000) as u32;
    fill_in(text, [(0, year / 100), (2, year), (5, date.month()), (8, date.day())]);
}

fn push_ascii(out: &mut String, text: &[u8]) {
    out.push_str(std::str::from_utf8(text).unwrap_or_default());
}

pub fn write_date(out: &mut String, days: i32) {
    let mut text = *b"0000-00-00";
    fill_in_date(&mut text, days);
    push_ascii(out, &text);
}

pub fn write_timestamp(out: &mut String, micros: i64) {
    let mut text = *b"0000-00-00T00:00:00.000000Z";
    fill_in_date(&mut text, micros.div_euclid(MICROS_PER_DAY) as i32);
    let seconds = (micros.rem_euclid(MICROS_PER_DAY) / 1_000_000) as u32;
    let fraction = micros.rem_euclid(1_000_000) as u32;
    fill_in(&mut text, [(11, seconds / 3600), (14, seconds / 60 % 60), (17, seconds % 60)]);
    let mut zone = "0000-00-00T00:00:00".len();
    if fraction != 0 {
        fill_in(&mut text, [(20, fraction / 10_000), (22, fraction / 100), (24, fraction)]);
        // The fraction loses its trailing zeros.
        zone = text.len() - 1;
        while text[zone - 1] == b'0' {
            zone -= 1;
        }
    }
    text[zone] = b'Z';
    push_ascii(out, &text[..=zone]);
}
