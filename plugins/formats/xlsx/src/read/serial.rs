//! Dates and times, which a sheet stores as a count of days and tells from numbers only by their format.

use std::ops::RangeInclusive;

pub const MICROS_PER_DAY: i64 = 86_400_000_000;
/// The years 0 to 9999, in days since 1970.
const DAYS: RangeInclusive<i64> = -719_528..=2_932_896;
/// LibreOffice writes 15 digits, so today's times can be off by this many microseconds.
const NOISE_MICROS: f64 = 10.0;

#[derive(Clone, Copy)]
pub enum DateSystem {
    From1900,
    /// That of old Macs.
    From1904,
}

/// What a cell's format shows its number as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShownAs {
    Number,
    Date,
    DateAndTime,
    TimeOfDay,
    /// Hours that go on past 24, as in `[h]:mm`.
    Elapsed,
}

impl ShownAs {
    /// These formats have a number, and no code in the file. Those from 27 are East Asian, and from 71 Thai.
    pub fn of_built_in(number: u32) -> ShownAs {
        match number {
            14..=17 | 27..=31 | 36 | 50..=58 | 71..=74 | 81 => ShownAs::Date,
            22 | 77 => ShownAs::DateAndTime,
            18..=21 | 32..=35 | 45 | 47 | 75 | 76 | 78 | 80 => ShownAs::TimeOfDay,
            46 | 79 => ShownAs::Elapsed,
            _ => ShownAs::Number,
        }
    }

    pub fn of_code(code: &str) -> ShownAs {
        let code = code.to_ascii_lowercase();
        let mut rest = code.chars();
        let mut letters = String::new();
        while let Some(character) = rest.next() {
            match character {
                // The later sections are for negative numbers, zero and text.
                ';' => break,
                // The next character is shown as it is, or sets a width or a filling.
                '\\' | '_' | '*' => drop(rest.next()),
                '"' => drop(rest.find(|&next| next == '"')),
                // Anything else in brackets is a colour, a condition or a locale.
                '[' => {
                    let inside = String::from_iter(rest.by_ref().take_while(|&next| next != ']'));
                    if matches!(inside.as_str(), "h" | "hh" | "m" | "mm" | "s" | "ss") {
                        return ShownAs::Elapsed;
                    }
                }
                _ => letters.push(character),
            }
        }
        let has_time = letters.contains(['h', 's']);
        // Beside hours or seconds, `m` stands for minutes.
        let has_date = letters.contains(['y', 'd']) || (letters.contains('m') && !has_time);
        // A number's unit may lack its quotes, as in `0.0 m`. A time has a `0` only after its seconds.
        let before_seconds = letters.split('s').next().unwrap_or_default();
        if before_seconds.contains(['0', '#']) {
            ShownAs::Number
        } else if has_date && has_time {
            ShownAs::DateAndTime
        } else if has_date {
            ShownAs::Date
        } else if has_time {
            ShownAs::TimeOfDay
        } else {
            ShownAs::Number
        }
    }
}

/// A count of days in microseconds, without the error that a float and its digits have added.
fn in_micros(days: f64) -> Option<i64> {
    // Apart from the whole days, the fraction keeps all its precision.
    let micros = days.fract() * MICROS_PER_DAY as f64;
    let nearest_milli = (micros / 1000.0).round() * 1000.0;
    let rounded = if (micros - nearest_milli).abs() <= NOISE_MICROS { nearest_milli } else { micros.round() };
    (days.trunc() as i64).checked_mul(MICROS_PER_DAY)?.checked_add(rounded as i64)
}

/// In microseconds since 1970. `None` if there is no such day.
pub fn instant(serial: f64, system: DateSystem) -> Option<i64> {
    let day_zero = match system {
        DateSystem::From1904 => -24_107,
        // Excel has a 29 February 1900, as its day 60, so the days before it are counted from one day later.
        DateSystem::From1900 if (1.0..60.0).contains(&serial) => -25_568,
        DateSystem::From1900 if (60.0..61.0).contains(&serial) => return None,
        DateSystem::From1900 => -25_569,
    };
    let micros = in_micros(serial)?.checked_add(day_zero * MICROS_PER_DAY)?;
    DAYS.contains(&micros.div_euclid(MICROS_PER_DAY)).then_some(micros)
}

/// As `13:45:00`, with more hours, a sign or a fraction where it needs them.
pub fn clock_text(days: f64) -> Option<String> {
    let signed = in_micros(days)?;
    let sign = if signed < 0 { "-" } else { "" };
    let seconds = signed.unsigned_abs() / 1_000_000;
    let fraction = format!(".{:06}", signed.unsigned_abs() % 1_000_000);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    Some(format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60))
}

#[cfg(test)]
mod tests {
    use jsonmill_sdk::Value;

    use super::*;

    #[test]
    fn a_code_says_whether_it_shows_a_date() {
        let codes = [
            ("General", ShownAs::Number),
            ("0.00E+00", ShownAs::Number),
            (r#"[Red]#,##0 "days";d"#, ShownAs::Number),
            (r"0.0\ \m", ShownAs::Number),
            ("0.0 m", ShownAs::Number),
            ("[$-F800]dddd, mmmm dd, yyyy", ShownAs::Date),
            ("MMM", ShownAs::Date),
            ("yyyy-mm-dd hh:mm:ss.000", ShownAs::DateAndTime),
            ("h:mm AM/PM", ShownAs::TimeOfDay),
            ("[HH]:MM", ShownAs::Elapsed),
        ];
        for (code, expected) in codes {
            assert_eq!(ShownAs::of_code(code), expected, "{code}");
        }
    }

    #[test]
    fn days_are_counted_as_excel_counts_them() {
        let text =
            |serial, system| instant(serial, system).map(|micros| Value::Timestamp(micros).text().unwrap());
        assert_eq!(text(1.0, DateSystem::From1900).unwrap(), "1900-01-01T00:00:00Z");
        assert_eq!(text(60.0, DateSystem::From1900), None);
        assert_eq!(text(61.0, DateSystem::From1900).unwrap(), "1900-03-01T00:00:00Z");
        assert_eq!(text(46_053.333_333_333_3, DateSystem::From1900).unwrap(), "2026-01-31T08:00:00Z");
        assert_eq!(text(44_591.5, DateSystem::From1904).unwrap(), "2026-01-31T12:00:00Z");
        assert_eq!(text(1e300, DateSystem::From1900), None);
        assert_eq!(clock_text(-1.25).unwrap(), "-30:00:00");
    }
}
