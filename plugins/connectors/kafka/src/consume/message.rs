//! A message as a row.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use base64::prelude::{BASE64_STANDARD, Engine};
use jsonmill_sdk::connector::{Records, SourcePlan};
use jsonmill_sdk::json::text::{quote, unquote};
use jsonmill_sdk::{Code, Conversion, Error, Result, Type, Value};
use rdkafka::Message;
use rdkafka::message::Headers;

use super::options::{Options, ValueFormat};
use crate::registry::{MAGIC_BYTE, Registry};

/// The years 0 to 9999, which a `timestamp` can hold, in milliseconds since 1970.
const TIMES: std::ops::Range<i64> = -62_167_219_200_000..253_402_300_800_000;

/// What a column beside `json` holds.
#[derive(Clone, Copy, PartialEq)]
enum MessagePart {
    Key,
    Topic,
    Partition,
    Offset,
    Timestamp,
    Headers,
}

pub struct MessageColumns {
    parts: Vec<MessagePart>,
    format: ValueFormat,
    registry: Option<Registry>,
}

/// The first reason to reject a message. Its other parts are still read, to be shown with the reject.
///
/// None of the reasons is a `BAD_VALUE`, which would say that the row is what the message had, and can be replayed.
#[derive(Default)]
struct FirstFault(Option<Error>);

impl FirstFault {
    fn note(&mut self, code: Code, problem: String) {
        self.0.get_or_insert_with(|| Error::reject(code, problem));
    }

    /// Bytes that are no UTF-8 are a fault with this code, and are shown as escapes.
    fn text<'a>(&mut self, bytes: &'a [u8], part: &str, code: Code) -> Cow<'a, str> {
        if let Ok(text) = str::from_utf8(bytes) {
            return text.into();
        }
        self.note(code, format!("the message's {part} is not UTF-8"));
        escaped(bytes)
    }

    /// What the registry has made of a key or value. One that it rejects is shown as base64, which loses nothing.
    fn decoded(&mut self, outcome: Result<String>, bytes: &[u8], part: &str) -> Result<Cow<'static, str>> {
        let error = match outcome {
            Ok(text) => return Ok(text.into()),
            Err(error) => error,
        };
        let Some(code) = error.code() else { return Err(error) };
        self.note(code, format!("the message's {part}: {error}"));
        Ok(BASE64_STANDARD.encode(bytes).into())
    }
}

fn escaped(bytes: &[u8]) -> Cow<'static, str> {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

fn string_or_null(text: Option<&str>) -> Value<'_> {
    text.map_or(Value::Null, Value::String)
}

fn registry_of(options: &Options, plan: &SourcePlan) -> Result<Option<Registry>> {
    let is_avro = options.format == ValueFormat::Avro;
    if options.repair && !is_avro {
        return Err(Error::option("repair", "here `repair` is only for `format = \"avro\"`"));
    }
    let mut settings = plan.settings().clone();
    settings.repairs = options.repair;
    match &options.registry {
        Some(url) => Registry::new(url, settings).map(Some),
        None if is_avro => {
            Err(Error::option("format", "Avro messages need `registry`, the URL of their schema registry"))
        }
        None => Ok(None),
    }
}

impl MessageColumns {
    pub fn declare(options: &Options, plan: &mut SourcePlan) -> Result<MessageColumns> {
        let registry = registry_of(options, plan)?;
        plan.column("json", Conversion::untyped());
        plan.unit("offset");
        let optional = [
            (&options.key_column, MessagePart::Key, Type::String),
            (&options.topic_column, MessagePart::Topic, Type::String),
            (&options.partition_column, MessagePart::Partition, Type::Integer),
            (&options.offset_column, MessagePart::Offset, Type::Integer),
            (&options.timestamp_column, MessagePart::Timestamp, Type::Timestamp),
            (&options.headers_column, MessagePart::Headers, Type::Json),
        ];
        let mut parts = Vec::new();
        for (name, part, column_type) in optional {
            if let Some(name) = name {
                plan.column(name, column_type);
                parts.push(part);
            }
        }
        Ok(MessageColumns { parts, format: options.format, registry })
    }

    /// A part that no column asks for is not looked at, and so rejects nothing. After an error, nothing has been added.
    pub fn add(&mut self, message: &impl Message, out: &mut Records) -> Result<()> {
        let mut fault = FirstFault::default();
        let value = message.payload().map(|bytes| self.value_text(bytes, &mut fault)).transpose()?;
        let mut key = None;
        if self.parts.contains(&MessagePart::Key) {
            key = message.key().map(|bytes| self.key_text(bytes, &mut fault)).transpose()?;
        }
        let mut headers = None;
        if self.parts.contains(&MessagePart::Headers) {
            headers = Some(headers_as_json(message, &mut fault));
        }

        let mut row = vec![string_or_null(value.as_deref())];
        for part in &self.parts {
            row.push(match part {
                MessagePart::Key => string_or_null(key.as_deref()),
                MessagePart::Topic => Value::String(message.topic()),
                MessagePart::Partition => Value::Integer(message.partition().into()),
                MessagePart::Offset => Value::Integer(message.offset()),
                MessagePart::Timestamp => timestamp(message, &mut fault),
                MessagePart::Headers => string_or_null(headers.as_deref()),
            });
        }
        match fault.0 {
            Some(error) => out.reject(error, &row),
            None => out.row(&row),
        }
    }

    fn value_text<'a>(&mut self, bytes: &'a [u8], fault: &mut FirstFault) -> Result<Cow<'a, str>> {
        // No JSON text begins so.
        let names_schema = bytes.first() == Some(&MAGIC_BYTE);
        if !names_schema && self.format == ValueFormat::Json {
            return Ok(fault.text(bytes, "value", Code::INVALID_JSON));
        }
        let outcome = match &mut self.registry {
            Some(registry) => registry.decode(bytes),
            None => Err(Error::reject(
                Code::INVALID_JSON,
                "it starts with a zero byte, as those do that have their schema in a registry; set `registry`, \
                 and for Avro `format = \"avro\"`",
            )),
        };
        fault.decoded(outcome, bytes, "value")
    }

    /// Keys are often plain text, whatever the values are.
    fn key_text<'a>(&mut self, bytes: &'a [u8], fault: &mut FirstFault) -> Result<Cow<'a, str>> {
        match &mut self.registry {
            Some(registry) if bytes.first() == Some(&MAGIC_BYTE) => {
                // The column is a string, so a key that is one loses its quotes.
                let as_text =
                    |json: String| if json.starts_with('"') { unquote(&json).into_owned() } else { json };
                fault.decoded(registry.decode(bytes).map(as_text), bytes, "key")
            }
            _ => Ok(fault.text(bytes, "key", Code::BAD_ROW)),
        }
    }
}

fn timestamp(message: &impl Message, fault: &mut FirstFault) -> Value<'static> {
    match message.timestamp().to_millis() {
        Some(millis) if TIMES.contains(&millis) => Value::Timestamp(millis * 1000),
        Some(millis) => {
            let problem = format!("the message's timestamp, {millis} ms, lies outside the years 0 to 9999");
            fault.note(Code::BAD_ROW, problem);
            Value::Null
        }
        None => Value::Null,
    }
}

fn headers_as_json(message: &impl Message, fault: &mut FirstFault) -> String {
    let Some(headers) = message.headers() else { return "{}".to_owned() };
    let mut members = Vec::new();
    for number in 0..headers.count() {
        // rdkafka panics at a name that is not UTF-8, and has no way to ask first. One such message would stop the stream.
        let Ok(header) = catch_unwind(AssertUnwindSafe(|| headers.get(number))) else {
            fault.note(Code::BAD_ROW, "the message's header name is not UTF-8".to_owned());
            continue;
        };
        let value = header.value.map(|bytes| quote(&fault.text(bytes, "header", Code::BAD_ROW)));
        members.push(format!("{}:{}", quote(header.key), value.as_deref().unwrap_or("null")));
    }
    format!("{{{}}}", members.join(","))
}
