//! How an API spells its times: to read the values in its records, and to ask from an earlier one.

use jsonmill_expr::{Compiler, Evaluator, Expression, Local};
use jsonmill_sdk::json::Decimal;
use jsonmill_sdk::{Conversion, Error, Plan, Result, Settings, Type, Value};

use super::value::CursorValue;
use crate::request::Scalar;

const MICROS_PER_SECOND: i64 = 1_000_000;
/// The formats that count from 1970, each with the nanoseconds in its unit.
const EPOCHS: [(&str, i128); 4] =
    [("unix", 1_000_000_000), ("unix_ms", 1_000_000), ("unix_us", 1_000), ("unix_ns", 1)];
/// The lengths of `2026-01-31` and of `2026-01-31T09:30:00`.
const DATE_BYTES: usize = 10;
const CLOCK_BYTES: usize = 19;

pub struct TimeFormat {
    reader: Conversion,
    writer: Writer,
}

enum Writer {
    /// The job names no format.
    Iso,
    Epoch {
        unit_nanos: i128,
    },
    /// By the function `strftime`, whose patterns are those of the option `format`.
    Pattern {
        call: Box<Expression>,
        time: Local,
        evaluator: Box<Evaluator>,
    },
}

/// What is finer than a microsecond is cut, which at worst brings a record again.
fn reader_of(format: Option<&str>) -> Result<Conversion> {
    Conversion::declared(Some(Type::Timestamp.into()), format, Some(true))
}

fn read_instant(reader: &Conversion, text: &str) -> Option<i64> {
    match reader.apply(Value::String(text), &mut String::new()) {
        Ok(Value::Timestamp(micros)) => Some(micros),
        _ => None,
    }
}

fn iso_text(instant: i64) -> String {
    Value::Timestamp(instant).text().unwrap_or_default().into_owned()
}

impl Writer {
    fn plan(format: &str, settings: &Settings) -> Result<Writer> {
        if let Some(&(_, unit_nanos)) = EPOCHS.iter().find(|(name, _)| *name == format) {
            return Ok(Writer::Epoch { unit_nanos });
        }
        let mut compiler = Compiler::default();
        let time = compiler.define("instant", &Type::Timestamp.into());
        let source = format!("strftime(instant, '{}')", format.replace('\'', "''"));
        let call = compiler.compile(&source, &mut Plan::without_input(settings))?;
        Ok(Writer::Pattern { call: Box::new(call), time, evaluator: Box::new(compiler.finish()) })
    }
}

impl TimeFormat {
    pub fn plan(format: Option<&str>, settings: &Settings) -> Result<TimeFormat> {
        let reader = reader_of(format)?;
        let writer = match format {
            Some(format) => {
                Writer::plan(format, settings).map_err(|error| Error::fail(error).about(format))?
            }
            None => Writer::Iso,
        };
        Ok(TimeFormat { reader, writer })
    }

    pub fn read(&self, scalar: Scalar) -> CursorValue {
        // Unless the job says so, the id 20260131 is no date.
        let is_id = matches!(self.writer, Writer::Iso) && Decimal::parse(&scalar.text).is_some();
        let instant = if is_id { None } else { read_instant(&self.reader, &scalar.text) };
        CursorValue::new(scalar, instant)
    }

    /// Reads the option `start`, which may be in ISO 8601 whatever the API's format is.
    pub fn read_start(&mut self, start: Scalar) -> Result<CursorValue> {
        let start = self.read(start);
        if start.instant.is_some() || matches!(self.writer, Writer::Iso) {
            return Ok(start);
        }
        let Some(instant) = read_instant(&reader_of(None)?, &start.scalar.text) else {
            return Err(Error::option("cursor", "`start` is no time, as `format` or ISO 8601 spells one"));
        };
        let spelled = self.write(instant)?;
        Ok(self.read(spelled))
    }

    /// The time so many seconds before `value` or a little more, spelled as that is. Any other value stays.
    pub fn earlier(&mut self, value: &CursorValue, seconds: u32) -> Result<CursorValue> {
        let Some(instant) = value.instant else { return Ok(value.clone()) };
        let shift = i64::from(seconds) * MICROS_PER_SECOND;
        // A time in the year 0 or 1 is a placeholder for the beginning of time, and nothing can spell an earlier one.
        const START_OF_YEAR_2: i64 = -62_104_060_800 * MICROS_PER_SECOND;
        if instant.saturating_sub(shift) < START_OF_YEAR_2 {
            return Ok(value.clone());
        }
        let spelled = match self.shift_iso_clock(&value.scalar.text, shift) {
            Some(text) => text,
            None => self.write(instant.saturating_sub(shift))?.text,
        };
        let earlier = self.read(Scalar { text: spelled, is_number: value.scalar.is_number });
        // A format may not read back what it writes, such as a year of two digits.
        Ok(if earlier.instant.is_some() { earlier } else { value.clone() })
    }

    /// ISO 8601 has many spellings, and an API may take only its own. So this changes the digits of the date and
    /// the clock alone, and keeps the separator, the fraction and the offset.
    fn shift_iso_clock(&self, text: &str, shift: i64) -> Option<String> {
        if !matches!(self.writer, Writer::Iso) {
            return None;
        }
        let (clock, rest) = text.split_at_checked(CLOCK_BYTES.min(text.len()))?;
        let shifted = iso_text(read_instant(&self.reader, clock)?.saturating_sub(shift));
        let date = shifted.get(..DATE_BYTES)?;
        if clock.len() == DATE_BYTES {
            return Some(date.to_owned());
        }
        let has_seconds = clock.len() == CLOCK_BYTES && clock.matches(':').count() == 2;
        if !has_seconds {
            return None;
        }
        let separator = clock.get(DATE_BYTES..=DATE_BYTES)?;
        Some([date, separator, shifted.get(DATE_BYTES + 1..CLOCK_BYTES)?, rest].concat())
    }

    /// It rounds down to what the format can tell.
    fn write(&mut self, instant: i64) -> Result<Scalar> {
        match &mut self.writer {
            Writer::Iso => Ok(Scalar::string(iso_text(instant))),
            Writer::Epoch { unit_nanos } => {
                Ok(Scalar::number((i128::from(instant) * 1000).div_euclid(*unit_nanos)))
            }
            Writer::Pattern { call, time, evaluator } => {
                let mut scope = evaluator.enter_group();
                scope.set(*time, Value::Timestamp(instant));
                let text = scope.evaluate(call)?.text().unwrap_or_default();
                Ok(Scalar::string(text.into_owned()))
            }
        }
    }
}

#[test]
fn an_earlier_time_is_spelled_as_the_api_does() {
    for (format, value, wanted) in [
        (None, "2026-03-01T00:30:00Z", "2026-02-28T23:30:00Z"),
        (None, "2026-03-01 00:30:00.250+02:00", "2026-02-28 23:30:00.250+02:00"),
        (None, "2026-03-01T00:30:00", "2026-02-28T23:30:00"),
        (None, "2026-03-01", "2026-02-28"),
        (None, "0000-01-01T00:00:00Z", "0000-01-01T00:00:00Z"),
        (None, "0001-01-01T00:00:00Z", "0001-01-01T00:00:00Z"),
        (None, "20260301", "20260301"),
        (Some("unix"), "1772325000.5", "1772321400"),
        (Some("unix_ms"), "1772325000123", "1772321400123"),
        (Some("%d.%m.%Y %H:%M"), "01.03.2026 00:30", "28.02.2026 23:30"),
        (Some("%Y%m%d"), "20260301", "20260228"),
    ] {
        let mut format = TimeFormat::plan(format, &Settings::default()).unwrap();
        let value = format.read(Scalar::string(value.to_owned()));
        assert_eq!(format.earlier(&value, 3600).unwrap().scalar.text, wanted);
    }
}
