//! How the logical types of Avro and Kafka Connect are spelled in JSON: decimals with all their digits, and times in
//! ISO 8601. The Avro decoder and the step `unwrap` share it, so that a change event gives one row in either encoding.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate};
use jsonmill_sdk::json::text::write_string;
use jsonmill_sdk::{Conversion, Type, Value};
use num_bigint::BigInt;

pub const SECONDS_PER_DAY: i64 = 86_400;
/// Enough for PostgreSQL's widest number. The time that the digits take grows with the square of this.
const MOST_DECIMAL_BYTES: usize = 64 << 10;
/// A larger scale is written as an exponent, or a few bytes could stand for gigabytes of zeros.
const MOST_PLAIN_SCALE: usize = 1000;
/// What Debezium gives for PostgreSQL's infinite timestamps, whatever the unit.
pub const INFINITY: i64 = 9_223_372_036_825_200_000;
pub const NEGATIVE_INFINITY: i64 = -9_223_372_036_832_400_000;

/// Why a well-formed value can't be written as JSON. Nothing has been written then.
pub type Unwritable = &'static str;

/// As the count of digits after a second's point.
#[derive(Clone, Copy)]
pub enum TimeUnit {
    Millis = 3,
    Micros = 6,
    Nanos = 9,
}

impl TimeUnit {
    pub fn per_second(self) -> u32 {
        10u32.pow(self as u32)
    }
}

/// What an int or a long counts.
#[derive(Clone, Copy)]
pub enum Temporal {
    Date,
    TimeOfDay(TimeUnit),
    Instant(TimeUnit),
    /// What a clock showed, in no particular zone.
    LocalTimestamp(TimeUnit),
    /// An instant, or one of the two infinities.
    DebeziumTimestamp(TimeUnit),
}

pub fn write_temporal(json: &mut String, temporal: Temporal, count: i64) -> Result<(), Unwritable> {
    match temporal {
        Temporal::Date => begin_with_date(json, count)?,
        Temporal::DebeziumTimestamp(_) if count == INFINITY => json.push_str("\"infinity"),
        Temporal::DebeziumTimestamp(_) if count == NEGATIVE_INFINITY => json.push_str("\"-infinity"),
        Temporal::Instant(unit) | Temporal::DebeziumTimestamp(unit) => {
            begin_with_timestamp(json, count, unit)?;
            json.push('Z');
        }
        Temporal::LocalTimestamp(unit) => begin_with_timestamp(json, count, unit)?,
        // MySQL's times can be negative, or longer than a day.
        Temporal::TimeOfDay(unit) => {
            json.push_str(if count < 0 { "\"-" } else { "\"" });
            write_clock(json, count.unsigned_abs(), unit);
        }
    }
    json.push('"');
    Ok(())
}

/// Writes the opening quote too.
fn begin_with_date(json: &mut String, days: i64) -> Result<(), Unwritable> {
    let date = i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days);
    let date = date.ok_or("the date lies more than 260,000 years away")?;
    json.push('"');
    // ISO 8601 gives a sign to the years that four digits can't hold.
    match date.year() {
        ..0 => json.push('-'),
        0..10_000 => {}
        _ => json.push('+'),
    }
    write_padded(json, date.year().unsigned_abs().into(), 4);
    json.push('-');
    write_padded(json, date.month().into(), 2);
    json.push('-');
    write_padded(json, date.day().into(), 2);
    Ok(())
}

fn begin_with_timestamp(json: &mut String, count: i64, unit: TimeUnit) -> Result<(), Unwritable> {
    let per_day = SECONDS_PER_DAY * i64::from(unit.per_second());
    begin_with_date(json, count.div_euclid(per_day))?;
    json.push('T');
    write_clock(json, count.rem_euclid(per_day).cast_unsigned(), unit);
    Ok(())
}

fn write_clock(json: &mut String, count: u64, unit: TimeUnit) {
    let per_minute = 60 * u64::from(unit.per_second());
    let minutes = count / per_minute;
    write_padded(json, minutes / 60, 2);
    json.push(':');
    write_padded(json, minutes % 60, 2);
    json.push(':');
    write_seconds(json, count % per_minute, unit, 2);
}

/// With at least `width` whole digits, and no zeros at the end of the fraction.
fn write_seconds(json: &mut String, count: u64, unit: TimeUnit, width: usize) {
    let per_second = u64::from(unit.per_second());
    write_padded(json, count / per_second, width);
    let fraction = count % per_second;
    if fraction > 0 {
        json.push('.');
        write_padded(json, fraction, unit as usize);
        json.truncate(json.trim_end_matches('0').len());
    }
}

fn write_padded(json: &mut String, number: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    for _ in digits.len()..width {
        json.push('0');
    }
    json.push_str(digits);
}

/// Spells an instant in UTC as the other timestamps are spelled, by which inference knows one. Other text stays as it
/// is, such as `infinity` or a time with an offset.
pub fn write_timestamp_text(json: &mut String, text: &str) {
    match Conversion::from(Type::Timestamp).apply(text, &mut String::new()) {
        Ok(instant @ Value::Timestamp(_)) if text.ends_with('Z') => instant.write_json(json),
        _ => write_string(json, text),
    }
}

/// Avro's `duration`: months, days and milliseconds, each in four bytes with the lowest first.
pub fn write_period(json: &mut String, bytes: [u8; 12]) {
    let parts = bytes.as_chunks().0;
    let [months, days, millis] = [0, 1, 2].map(|index| u64::from(u32::from_le_bytes(parts[index])));
    json.push_str("\"P");
    for (count, unit) in [(months, 'M'), (days, 'D')] {
        if count > 0 {
            write_padded(json, count, 1);
            json.push(unit);
        }
    }
    if millis > 0 || months + days == 0 {
        json.push('T');
        write_seconds(json, millis, TimeUnit::Millis, 1);
        json.push('S');
    }
    json.push('"');
}

pub fn write_uuid(json: &mut String, bytes: [u8; 16]) {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    // Writing to a string can't fail.
    let _ =
        write!(json, "\"{}-{}-{}-{}-{}\"", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]);
}

/// `unscaled` is a whole number in two's complement, with its highest byte first.
pub fn write_decimal(json: &mut String, unscaled: &[u8], scale: i32) -> Result<(), Unwritable> {
    if unscaled.len() <= size_of::<i128>() {
        let is_negative = unscaled.first().is_some_and(|&highest| highest >= 0x80);
        let mut number: i128 = if is_negative { -1 } else { 0 };
        for &byte in unscaled {
            number = number << 8 | i128::from(byte);
        }
        write_scaled(json, itoa::Buffer::new().format(number), scale);
    } else if unscaled.len() <= MOST_DECIMAL_BYTES {
        write_scaled(json, &BigInt::from_signed_bytes_be(unscaled).to_string(), scale);
    } else {
        return Err("the decimal has more than 150,000 digits");
    }
    Ok(())
}

fn write_scaled(json: &mut String, unscaled: &str, scale: i32) {
    let digits = unscaled.trim_start_matches('-');
    if digits.len() < unscaled.len() {
        json.push('-');
    }
    match usize::try_from(scale) {
        Ok(0) => json.push_str(digits),
        Ok(places) if places < digits.len() => {
            let (whole, fraction) = digits.split_at(digits.len() - places);
            json.push_str(whole);
            json.push('.');
            json.push_str(fraction);
        }
        Ok(places) if places <= MOST_PLAIN_SCALE => {
            json.push_str("0.");
            json.extend(std::iter::repeat_n('0', places - digits.len()));
            json.push_str(digits);
        }
        // A negative scale stands for zeros at the end, which JSON doesn't allow after a lone 0.
        Err(_) if digits == "0" => json.push('0'),
        Err(_) if scale.unsigned_abs() as usize <= MOST_PLAIN_SCALE => {
            json.push_str(digits);
            json.extend(std::iter::repeat_n('0', scale.unsigned_abs() as usize));
        }
        _ => {
            json.push_str(digits);
            json.push('e');
            json.push_str(itoa::Buffer::new().format(-i64::from(scale)));
        }
    }
}
