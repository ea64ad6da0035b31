//! The functions of dates and timestamps. `calendar` does their arithmetic.

use std::ops::Range;

use chrono::format::StrftimeItems;
use jsonmill_sdk::{Conversion, Error, Result, Type, Value, Zone};

use super::Body::{self, Strict, Syntax};
use super::calendar::{self, DAY, SECOND, TimePart};
use super::{bad_value, functions, integer, prepared, shown};
use crate::memory::Memory;
use crate::tree::Prepared;

functions! {
    "year": ["year(time) -> integer"], "The year.",
        "year(date '2026-01-31')" => "2026", Strict(|values, _| part_of(TimePart::Year, values[0]));
    "month": ["month(time) -> integer"], "The month, from 1.",
        "month(date '2026-01-31')" => "1", Strict(|values, _| part_of(TimePart::Month, values[0]));
    "day": ["day(time) -> integer"], "The day of the month.",
        "day(date '2026-01-31')" => "31", Strict(|values, _| part_of(TimePart::Day, values[0]));
    "hour": ["hour(time) -> integer"], "The hour.",
        "hour('2026-01-31T12:30:00+02:00')" => "10", Strict(|values, _| part_of(TimePart::Hour, values[0]));
    "minute": ["minute(time) -> integer"], "The minute.",
        "minute(timestamp '2026-01-31 12:30:00')" => "30", Strict(|values, _| part_of(TimePart::Minute, values[0]));
    "extract" | "date_part": ["extract(part from time) -> integer"],
        "`year`, `quarter`, `month`, `week`, `day`, `hour`, `minute`, `second`, `millisecond`, `microsecond`, `dow`, `isodow`, `doy` or `isoyear`; `epoch` gives seconds as a number.",
        "extract(isodow from date '2026-01-31')" => "6", Body::Prepared(extract);
    "date_trunc": ["date_trunc(part, time) -> time"], "The start of its year, month, week and so on.",
        "date_trunc('month', date '2026-01-31')" => r#""2026-01-01""#, Body::Prepared(truncate);
    "date_diff" | "datediff": ["date_diff(part, time, time) -> integer"], "How many such parts start after the first, up to the second.",
        "date_diff('month', date '2026-01-31', date '2026-02-01')" => "1", Body::Prepared(difference);
    "interval": ["time + interval COUNT UNIT -> timestamp", "time - interval COUNT UNIT -> timestamp"],
        "Moves a time. A computed count goes in parentheses.",
        "date '2026-01-31' + interval 1 month" => r#""2026-02-28T00:00:00Z""#, Syntax;
    "strftime": ["strftime(time, format) -> string"], "As text in that format. `%f` is microseconds, and `%g` milliseconds.",
        "strftime(date '2026-01-31', '%d.%m.%Y')" => r#""31.01.2026""#, Body::Prepared(strftime);
    "strptime": ["strptime(string, format) -> timestamp"], "Reads text in that format.",
        "strptime('31.01.2026', '%d.%m.%Y')" => r#""2026-01-31T00:00:00Z""#, Body::Prepared(strptime);
    "epoch_ms": ["epoch_ms(time) -> integer", "epoch_ms(integer) -> timestamp"], "To or from milliseconds since 1970. Text and JSON count as times unless cast to integer.",
        "epoch_ms(1500)" => r#""1970-01-01T00:00:01.5Z""#, Strict(|values, _| epoch_ms(values[0]));
    "timezone": ["timezone(zone, time) -> timestamp"], "What that zone's clocks show at the time.",
        "hour(timezone('Europe/Paris', timestamp '2026-07-01 12:00:00'))" => "14", Body::Prepared(timezone);
    "now": ["now() -> timestamp"], "When the run began.",
        "now() > date '2020-01-01'" => "true", Syntax;
    "current_date": ["current_date -> date"], "The day in UTC on which the run began.",
        "current_date = date_trunc('day', now())" => "true", Syntax;
}

/// The years 0 to 9999, by their days from 1970.
const INSTANTS: Range<i64> = -719_528 * DAY..2_932_897 * DAY;

fn micros(time: Value<'_>) -> i64 {
    match time {
        Value::Date(days) => i64::from(days) * DAY,
        Value::Timestamp(micros) => micros,
        _ => 0,
    }
}

pub fn date_of(micros: i64) -> Value<'static> {
    Value::Date(micros.div_euclid(DAY) as i32)
}

fn in_range(micros: Option<i64>, from: Value<'_>) -> Result<i64> {
    let outside =
        || bad_value(format!("the time computed from {} lies outside the years 0 to 9999", shown(from)));
    micros.filter(|micros| INSTANTS.contains(micros)).ok_or_else(outside)
}

fn part_of(part: TimePart, time: Value<'_>) -> Result<Value<'static>> {
    Ok(match part {
        TimePart::Epoch => Value::Number(micros(time) as f64 / SECOND as f64),
        _ => Value::Integer(part.of(micros(time))),
    })
}

fn extract(settings: &[&str]) -> Result<Prepared> {
    let part = TimePart::named(settings[0])?;
    prepared(move |values, _| part_of(part, values[0]))
}

fn truncate(settings: &[&str]) -> Result<Prepared> {
    let length = TimePart::named(settings[0])?.length()?;
    prepared(move |values, _| {
        let start = in_range(Some(calendar::truncate(micros(values[0]), length)), values[0])?;
        Ok(if let Value::Date(_) = values[0] {
            Value::Date((start / DAY) as i32)
        } else {
            Value::Timestamp(start)
        })
    })
}

fn difference(settings: &[&str]) -> Result<Prepared> {
    let length = TimePart::named(settings[0])?.length()?;
    prepared(move |values, _| {
        Ok(Value::Integer(calendar::difference(micros(values[0]), micros(values[1]), length)))
    })
}

/// Of a time and, for each period, a count and its unit in months and in microseconds.
pub fn shift<'a>(values: &[Value<'a>], _: &'a Memory) -> Result<Value<'a>> {
    // `unit` is 1 for the months of all periods, and 2 for their microseconds.
    let total = |unit: usize| {
        let mut lengths =
            values[1..].chunks(3).map(|period| integer(period, 0)?.checked_mul(integer(period, unit)?));
        lengths.try_fold(0i64, |total, length| total.checked_add(length?))
    };
    let moved = || calendar::add_months(micros(values[0]), total(1)?)?.checked_add(total(2)?);
    in_range(moved(), values[0]).map(Value::Timestamp)
}

fn epoch_ms(value: Value<'_>) -> Result<Value<'static>> {
    match value {
        Value::Integer(milliseconds) => in_range(milliseconds.checked_mul(1000), value).map(Value::Timestamp),
        _ => Ok(Value::Integer(micros(value).div_euclid(1000))),
    }
}

/// From DuckDB's spelling of a format for writing to chrono's.
fn respell(format: &str) -> String {
    let mut respelled = String::new();
    let mut characters = format.chars();
    while let Some(character) = characters.next() {
        if character != '%' {
            respelled.push(character);
            continue;
        }
        match characters.next() {
            Some('f') => respelled += "%6f",
            Some('g') => respelled += "%3f",
            Some('n') => respelled += "%9f",
            Some('c') => respelled += "%Y-%m-%d %H:%M:%S",
            Some('x') => respelled += "%Y-%m-%d",
            Some('z') => respelled += "+00",
            specifier => respelled.extend([character].into_iter().chain(specifier)),
        }
    }
    respelled
}

fn strftime(settings: &[&str]) -> Result<Prepared> {
    let refusal = bad_value(format!("{} is no format such as `%d.%m.%Y`", Error::excerpt(settings[0])));
    let items = StrftimeItems::new(&respell(settings[0])).parse_to_owned().map_err(|_| refusal.clone())?;
    prepared(move |values, memory| {
        let time = calendar::clock(micros(values[0])).and_utc();
        memory
            .try_write(|out| time.format_with_items(items.iter()).write_to(out).map_err(|_| refusal.clone()))
            .map(Value::String)
    })
}

fn strptime(settings: &[&str]) -> Result<Prepared> {
    let conversion = Conversion::new(Some(Type::Timestamp), Some(settings[0])).map_err(bad_value)?;
    prepared(move |values, memory| memory.convert(&conversion, values[0]))
}

fn timezone(settings: &[&str]) -> Result<Prepared> {
    let zone = Zone::named(settings[0]).map_err(bad_value)?;
    prepared(move |values, _| in_range(zone.clock_at(micros(values[0])), values[0]).map(Value::Timestamp))
}
