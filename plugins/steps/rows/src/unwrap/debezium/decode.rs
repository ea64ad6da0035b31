//! Turns the values that Kafka Connect has encoded into plain JSON, by the names in their schema.
//!
//! Each event brings its schema, which is walked beside the row and never kept: the next event may have another.

use base64::Engine;
use jsonmill_sdk::json::text::write_string;
use jsonmill_sdk::json::{Children, Scanner};
use jsonmill_sdk::prelude::*;
use num_bigint::{BigInt, Sign};

/// No column's type nests so deep. The limit bounds the recursion.
const DEEPEST_SCHEMA: usize = 32;
/// This holds PostgreSQL's largest `numeric`. The time to spell a number grows with the square of its length.
const MOST_DECIMAL_BYTES: usize = 64 << 10;
/// A number that would need more zeros than this gets an exponent.
const MOST_ZEROS: u64 = 1000;

/// How PostgreSQL's driver, and so Debezium, spells the timestamps `infinity` and `-infinity`, whatever the unit.
const INFINITY: i64 = 9_223_372_036_825_200_000;
const NEGATIVE_INFINITY: i64 = -9_223_372_036_832_400_000;

const MILLIS: i64 = 1_000;
const MICROS: i64 = 1_000_000;
const NANOS: i64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;

/// What a schema's name says of its values.
#[derive(Clone, Copy)]
enum Meaning {
    /// Bytes, with the scale among the schema's parameters.
    Decimal,
    /// An object of bytes and their scale.
    VariableScaleDecimal,
    /// Days since 1970.
    Date,
    /// A count since midnight.
    Time {
        per_second: i64,
    },
    /// A count since 1970. A source column without a zone is counted as if it were in UTC.
    Timestamp {
        per_second: i64,
    },
    TimestampText,
    /// A date or a time of day without a zone, to which Debezium has added a `Z` all the same.
    TextWithZ,
    JsonText,
}

impl Meaning {
    fn of(schema: Node) -> Option<Meaning> {
        Some(match &*schema.get("name")?.as_str()? {
            "org.apache.kafka.connect.data.Decimal" => Meaning::Decimal,
            "io.debezium.data.VariableScaleDecimal" => Meaning::VariableScaleDecimal,
            "io.debezium.time.Date" | "org.apache.kafka.connect.data.Date" => Meaning::Date,
            "io.debezium.time.Time" | "org.apache.kafka.connect.data.Time" => {
                Meaning::Time { per_second: MILLIS }
            }
            "io.debezium.time.MicroTime" => Meaning::Time { per_second: MICROS },
            "io.debezium.time.NanoTime" => Meaning::Time { per_second: NANOS },
            "io.debezium.time.Timestamp" | "org.apache.kafka.connect.data.Timestamp" => {
                Meaning::Timestamp { per_second: MILLIS }
            }
            "io.debezium.time.MicroTimestamp" => Meaning::Timestamp { per_second: MICROS },
            "io.debezium.time.NanoTimestamp" => Meaning::Timestamp { per_second: NANOS },
            "io.debezium.time.ZonedTimestamp" | "io.debezium.time.IsoTimestamp" => Meaning::TimestampText,
            "io.debezium.time.IsoDate" | "io.debezium.time.IsoTime" => Meaning::TextWithZ,
            "io.debezium.data.Json" => Meaning::JsonText,
            _ => return None,
        })
    }
}

/// The schemas of a struct's members.
pub struct FieldSchemas<'n> {
    all: Option<Node<'n>>,
    /// Members come in the order of their schemas, so the search goes on from the last one that was found.
    rest: Option<Children<'n>>,
}

impl<'n> FieldSchemas<'n> {
    pub fn of(schema: Node<'n>) -> FieldSchemas<'n> {
        FieldSchemas { all: schema.get("fields"), rest: None }
    }

    pub fn find(&mut self, name: &str) -> Option<Node<'n>> {
        let is_wanted =
            |schema: &Node| schema.get("field").and_then(Node::as_str).is_some_and(|own| own == name);
        if let Some(rest) = &mut self.rest
            && let Some(found) = rest.find(is_wanted)
        {
            return Some(found);
        }
        self.rest.insert(self.all?.children()).find(is_wanted)
    }
}

#[derive(Clone, Copy)]
pub struct Decoder {
    /// How deep JSON in a string may nest.
    pub json_depth: usize,
}

fn misfit(value: Node, wanted: &str) -> Error {
    Error::reject(
        Code::BAD_VALUE,
        format!("{} is not {wanted}, as its schema says", Error::excerpt(value.source())),
    )
}

impl Decoder {
    /// Appends a column's value as compact JSON. After an error, part of it may have been appended.
    pub fn write(self, value: Node, schema: Option<Node>, out: &mut String) -> Result<()> {
        self.write_at(value, schema, 0, out)
    }

    fn write_at(self, value: Node, schema: Option<Node>, depth: usize, out: &mut String) -> Result<()> {
        let Some(schema) = schema else {
            value.write_compact(out);
            return Ok(());
        };
        match Meaning::of(schema) {
            _ if value.kind() == Kind::Null => out.push_str("null"),
            Some(meaning) => self.write_meant(value, meaning, schema, out)?,
            None if value.kind().is_container() => self.write_container(value, schema, depth, out)?,
            None => out.push_str(value.source()),
        }
        Ok(())
    }

    fn write_container(self, container: Node, schema: Node, depth: usize, out: &mut String) -> Result<()> {
        if depth >= DEEPEST_SCHEMA {
            return Err(Error::reject(
                Code::LIMIT,
                format!("its schema nests deeper than {DEEPEST_SCHEMA} levels"),
            ));
        }
        let is_object = container.kind() == Kind::Object;
        // Those of a map, or of an array. A map whose keys are no text comes as an array of pairs, and stays so.
        let schema_of_all = schema.get(if is_object { "values" } else { "items" });
        let mut fields = FieldSchemas::of(schema);
        out.push(if is_object { '{' } else { '[' });
        for (at, child) in container.children().enumerate() {
            if at > 0 {
                out.push(',');
            }
            let mut own_schema = schema_of_all;
            if let Some(name) = child.name() {
                write_string(out, &name);
                out.push(':');
                own_schema = own_schema.or_else(|| fields.find(&name));
            }
            self.write_at(child, own_schema, depth + 1, out)?;
        }
        out.push(if is_object { '}' } else { ']' });
        Ok(())
    }

    fn write_meant(self, value: Node, meaning: Meaning, schema: Node, out: &mut String) -> Result<()> {
        let written = match meaning {
            Meaning::Decimal => {
                write_decimal(value, schema.get("parameters").and_then(|all| all.get("scale")), out)
            }
            Meaning::VariableScaleDecimal => {
                value.get("value").and_then(|bytes| write_decimal(bytes, value.get("scale"), out))
            }
            Meaning::Date => value.as_i64().and_then(|days| write_date(days, out)),
            Meaning::Time { per_second } => value.as_i64().map(|count| write_time(count, per_second, out)),
            Meaning::Timestamp { per_second } => {
                value.as_i64().and_then(|count| write_timestamp(count, per_second, out))
            }
            Meaning::TimestampText => value.as_str().map(|text| respell_timestamp(&text, out)),
            Meaning::TextWithZ => value.as_str().map(|text| write_string(out, text.trim_end_matches('Z'))),
            Meaning::JsonText => return self.write_json_text(value, out),
        };
        let wanted = match meaning {
            Meaning::Decimal | Meaning::VariableScaleDecimal => "a decimal in base64 with its scale",
            Meaning::Date => "a day in the years 0 to 9999",
            Meaning::Time { .. } => "a time of day",
            Meaning::Timestamp { .. } => "a time in the years 0 to 9999",
            _ => "a text",
        };
        written.ok_or_else(|| misfit(value, wanted))
    }

    fn write_json_text(self, value: Node, out: &mut String) -> Result<()> {
        let text = value.as_str().ok_or_else(|| misfit(value, "JSON in a text"))?;
        let mut scanner = Scanner::new().with_depth(self.json_depth);
        scanner.scan(&text).map_err(|error| Error::invalid_json(error, &text))?.write_compact(out);
        Ok(())
    }
}

/// The bytes are a whole number in two's complement, and the scale says how many of its digits follow the point.
fn write_decimal(value: Node, scale: Option<Node>, out: &mut String) -> Option<()> {
    // The converter has `decimal.format=NUMERIC`.
    if value.kind() == Kind::Number {
        out.push_str(value.source());
        return Some(());
    }
    // A schema's parameters are texts.
    let scale: i32 = scale?.source().trim_matches('"').parse().ok()?;
    let bytes = base64::engine::general_purpose::STANDARD.decode(&*value.as_str()?).ok()?;
    if bytes.is_empty() || bytes.len() > MOST_DECIMAL_BYTES {
        return None;
    }
    let units = BigInt::from_signed_bytes_be(&bytes);
    if units.sign() == Sign::Minus {
        out.push('-');
    }
    let digits = units.magnitude().to_string();
    let places = scale.unsigned_abs() as usize;
    if scale == 0 || (scale < 0 && units.sign() == Sign::NoSign) {
        out.push_str(&digits);
    } else if scale > 0 && places < digits.len() {
        let (whole, fraction) = digits.split_at(digits.len() - places);
        out.push_str(&format!("{whole}.{fraction}"));
    } else if places as u64 > MOST_ZEROS {
        out.push_str(&format!("{digits}e{}", -i64::from(scale)));
    } else if scale > 0 {
        out.push_str(&format!("0.{digits:0>places$}"));
    } else {
        out.push_str(&(digits + &"0".repeat(places)));
    }
    Some(())
}

/// `None` outside the years that a timestamp can have.
fn instant(seconds: i64) -> Option<Value<'static>> {
    /// From 0000-01-01 to the end of 9999.
    const SECONDS: std::ops::Range<i64> = -62_167_219_200..253_402_300_800;
    if SECONDS.contains(&seconds) { Some(Value::Timestamp(seconds * MICROS)) } else { None }
}

fn write_date(days: i64, out: &mut String) -> Option<()> {
    instant(days.checked_mul(SECONDS_PER_DAY)?)?;
    Value::Date(days as i32).write_json(out);
    Some(())
}

/// The point and the digits after it, or nothing for a whole second.
fn fraction(count: u64, per_second: i64) -> String {
    let places = per_second.ilog10() as usize;
    format!(".{count:0places$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// MySQL's `TIME` is also a span, so it may be negative or have more than 24 hours.
fn write_time(count: i64, per_second: i64, out: &mut String) {
    let sign = if count < 0 { "-" } else { "" };
    let seconds = (count / per_second).unsigned_abs();
    let fraction = fraction((count % per_second).unsigned_abs(), per_second);
    out.push_str(&format!(
        "\"{sign}{:02}:{:02}:{:02}{fraction}\"",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    ));
}

/// It writes the fraction itself, which may be finer than a timestamp of ours.
fn write_timestamp(count: i64, per_second: i64, out: &mut String) -> Option<()> {
    match count {
        INFINITY => out.push_str("\"infinity\""),
        NEGATIVE_INFINITY => out.push_str("\"-infinity\""),
        _ => {
            let whole_seconds = instant(count.div_euclid(per_second))?.text()?;
            let fraction = fraction(count.rem_euclid(per_second) as u64, per_second);
            out.push_str(&format!("\"{}{fraction}Z\"", whole_seconds.trim_end_matches('Z')));
        }
    }
    Some(())
}

/// Gives an instant the one spelling by which inference knows a timestamp. One that is no such instant stays as it is,
/// such as `infinity`, and so does one with an offset, which SQL Server and Oracle keep.
fn respell_timestamp(text: &str, out: &mut String) {
    let mut scratch = String::new();
    match Conversion::from(Type::Timestamp).apply(text, &mut scratch) {
        Ok(instant @ Value::Timestamp(_)) if text.ends_with('Z') => instant.write_json(out),
        _ => write_string(out, text),
    }
}
