//! Turns the values that Kafka Connect has encoded into plain JSON, by the names in their schema.
//!
//! Each event brings its schema, which is walked beside the row and never kept: the next event may have another.

use base64::Engine;
use jsonmill_logical_types::TimeUnit::{Micros, Millis, Nanos};
use jsonmill_logical_types::{self as logical, INFINITY, NEGATIVE_INFINITY, SECONDS_PER_DAY, Temporal};
use jsonmill_sdk::json::text::write_string;
use jsonmill_sdk::json::{Children, Scanner};
use jsonmill_sdk::prelude::*;

/// No column's type nests so deep. The limit bounds the recursion.
const DEEPEST_SCHEMA: usize = 32;
/// The seconds since 1970 that a date or a timestamp of ours can have: from 0000-01-01 to the end of 9999.
const SECONDS_IN_RANGE: std::ops::Range<i64> = -62_167_219_200..253_402_300_800;

/// What a schema's name says of its values.
#[derive(Clone, Copy)]
enum Meaning {
    /// Bytes, with the scale among the schema's parameters.
    Decimal,
    /// An object of bytes and their scale.
    VariableScaleDecimal,
    /// A count since 1970 or since midnight. A source column without a zone is counted as if it were in UTC.
    Count(Temporal),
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
            "io.debezium.time.Date" | "org.apache.kafka.connect.data.Date" => Meaning::Count(Temporal::Date),
            "io.debezium.time.Time" | "org.apache.kafka.connect.data.Time" => {
                Meaning::Count(Temporal::TimeOfDay(Millis))
            }
            "io.debezium.time.MicroTime" => Meaning::Count(Temporal::TimeOfDay(Micros)),
            "io.debezium.time.NanoTime" => Meaning::Count(Temporal::TimeOfDay(Nanos)),
            "io.debezium.time.Timestamp" | "org.apache.kafka.connect.data.Timestamp" => {
                Meaning::Count(Temporal::DebeziumTimestamp(Millis))
            }
            "io.debezium.time.MicroTimestamp" => Meaning::Count(Temporal::DebeziumTimestamp(Micros)),
            "io.debezium.time.NanoTimestamp" => Meaning::Count(Temporal::DebeziumTimestamp(Nanos)),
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
            Meaning::Count(temporal) => value.as_i64().and_then(|count| write_count(count, temporal, out)),
            Meaning::TimestampText => value.as_str().map(|text| logical::write_timestamp_text(out, &text)),
            Meaning::TextWithZ => value.as_str().map(|text| write_string(out, text.trim_end_matches('Z'))),
            Meaning::JsonText => return self.write_json_text(value, out),
        };
        let wanted = match meaning {
            Meaning::Decimal | Meaning::VariableScaleDecimal => "a decimal in base64 with its scale",
            Meaning::Count(Temporal::Date) => "a day in the years 0 to 9999",
            Meaning::Count(Temporal::TimeOfDay(_)) => "a time of day",
            Meaning::Count(_) => "a time in the years 0 to 9999",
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
    if bytes.is_empty() {
        return None;
    }
    logical::write_decimal(out, &bytes, scale).ok()
}

/// `None` outside the years that a column can hold.
fn write_count(count: i64, temporal: Temporal, out: &mut String) -> Option<()> {
    let is_in_range = match temporal {
        Temporal::Date => SECONDS_IN_RANGE.contains(&count.saturating_mul(SECONDS_PER_DAY)),
        Temporal::DebeziumTimestamp(_) if count == INFINITY || count == NEGATIVE_INFINITY => true,
        Temporal::DebeziumTimestamp(unit) => {
            SECONDS_IN_RANGE.contains(&count.div_euclid(unit.per_second().into()))
        }
        _ => true,
    };
    if !is_in_range {
        return None;
    }
    logical::write_temporal(out, temporal, count).ok()
}
