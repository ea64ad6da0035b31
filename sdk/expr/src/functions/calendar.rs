//! The parts of a time in UTC, on microseconds since 1970.

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime};
use jsonmill_sdk::{Result, did_you_mean};

use super::bad_value;

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

#[derive(Clone, Copy, PartialEq)]
pub enum TimePart {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Epoch,
}

const NAMES: [(&str, TimePart); 15] = [
    ("year", TimePart::Year),
    ("quarter", TimePart::Quarter),
    ("month", TimePart::Month),
    ("week", TimePart::Week),
    ("day", TimePart::Day),
    ("hour", TimePart::Hour),
    ("minute", TimePart::Minute),
    ("second", TimePart::Second),
    ("millisecond", TimePart::Millisecond),
    ("microsecond", TimePart::Microsecond),
    ("dow", TimePart::DayOfWeek),
    ("isodow", TimePart::IsoDayOfWeek),
    ("doy", TimePart::DayOfYear),
    ("isoyear", TimePart::IsoYear),
    ("epoch", TimePart::Epoch),
];

pub fn clock(micros: i64) -> NaiveDateTime {
    DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc()
}

/// A day that the month lacks becomes its last.
pub fn add_months(micros: i64, months: i64) -> Option<i64> {
    let time = clock(micros);
    let count = Months::new(months.unsigned_abs().try_into().ok()?);
    let moved = if months < 0 { time.checked_sub_months(count) } else { time.checked_add_months(count) };
    Some(moved?.and_utc().timestamp_micros())
}

fn months_since_year_0(micros: i64) -> i64 {
    let time = clock(micros);
    i64::from(time.year()) * 12 + i64::from(time.month0())
}

impl TimePart {
    pub fn named(name: &str) -> Result<TimePart> {
        let lower = name.to_ascii_lowercase();
        let found = NAMES.iter().find(|(known, _)| *known == lower.strip_suffix('s').unwrap_or(&lower));
        found.map(|(_, part)| *part).ok_or_else(|| {
            bad_value(format!(
                "unknown part of a time `{name}`{}",
                did_you_mean(name, NAMES.map(|(known, _)| known))
            ))
        })
    }

    /// In months and microseconds, one of which is 0.
    pub fn length(self) -> Result<(i64, i64)> {
        Ok(match self {
            TimePart::Year => (12, 0),
            TimePart::Quarter => (3, 0),
            TimePart::Month => (1, 0),
            TimePart::Week => (0, 7 * DAY),
            TimePart::Day => (0, DAY),
            TimePart::Hour => (0, 3600 * SECOND),
            TimePart::Minute => (0, 60 * SECOND),
            TimePart::Second => (0, SECOND),
            TimePart::Millisecond => (0, 1000),
            TimePart::Microsecond => (0, 1),
            _ => {
                return Err(bad_value(
                    "this part is no length of time; those go from `year` to `microsecond`",
                ));
            }
        })
    }

    pub fn of(self, micros: i64) -> i64 {
        let in_day = micros.rem_euclid(DAY);
        match self {
            TimePart::Year => clock(micros).year().into(),
            TimePart::Quarter => clock(micros).quarter().into(),
            TimePart::Month => clock(micros).month().into(),
            TimePart::Week => clock(micros).iso_week().week().into(),
            TimePart::Day => clock(micros).day().into(),
            TimePart::Hour => in_day / (3600 * SECOND),
            TimePart::Minute => in_day / (60 * SECOND) % 60,
            TimePart::Second => in_day / SECOND % 60,
            // As in DuckDB, these two include the minute's seconds.
            TimePart::Millisecond => in_day / 1000 % 60_000,
            TimePart::Microsecond => in_day % (60 * SECOND),
            TimePart::DayOfWeek => clock(micros).weekday().num_days_from_sunday().into(),
            TimePart::IsoDayOfWeek => clock(micros).weekday().number_from_monday().into(),
            TimePart::DayOfYear => clock(micros).ordinal().into(),
            TimePart::IsoYear => clock(micros).iso_week().year().into(),
            TimePart::Epoch => micros.div_euclid(SECOND),
        }
    }
}

/// The start of the period of that length which holds the time. Weeks start on Monday.
pub fn truncate(micros: i64, (months, length): (i64, i64)) -> i64 {
    // 1970 began on a Thursday.
    const A_MONDAY: i64 = 4 * DAY;
    if months == 0 {
        return micros - (micros - A_MONDAY).rem_euclid(length);
    }
    let month = months_since_year_0(micros) / months * months;
    let first = NaiveDate::from_ymd_opt((month / 12) as i32, (month % 12) as u32 + 1, 1).unwrap_or_default();
    i64::from(first.to_epoch_days()) * DAY
}

/// How many starts of such periods lie between them. Weeks are whole runs of seven days, as in DuckDB.
pub fn difference(from: i64, to: i64, (months, length): (i64, i64)) -> i64 {
    if months > 0 {
        months_since_year_0(to) / months - months_since_year_0(from) / months
    } else if length > DAY {
        (to.div_euclid(DAY) - from.div_euclid(DAY)) / (length / DAY)
    } else {
        to.div_euclid(length) - from.div_euclid(length)
    }
}
