//! A message as a row.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jsonmill_sdk::connector::{Records, SourcePlan};
use jsonmill_sdk::json::text::quote;
use jsonmill_sdk::{Code, Conversion, Error, Result, Type, Value};
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

/// The years 0 to 9999, which a `timestamp` can hold, in milliseconds since 1970.
const TIMES: std::ops::Range<i64> = -62_167_219_200_000..253_402_300_800_000;

/// What a further column holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Key,
    Topic,
    Partition,
    Offset,
    Timestamp,
    Headers,
}

pub struct Layout(Vec<Detail>);

/// Notes the first part that is no UTF-8, and shows its bytes as escapes.
fn text<'a>(
    bytes: &'a [u8],
    part: &'static str,
    invalid: &mut Option<&'static str>,
) -> std::borrow::Cow<'a, str> {
    str::from_utf8(bytes).map(Into::into).unwrap_or_else(|_| {
        invalid.get_or_insert(part);
        bytes
            .utf8_chunks()
            .map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
            .collect()
    })
}

impl Layout {
    pub fn declare(named: [(Detail, Option<String>); 6], plan: &mut SourcePlan) -> Layout {
        plan.column("json", Conversion::untyped());
        plan.unit("offset");
        let mut details = Vec::new();
        for (detail, name) in named {
            let Some(name) = name else { continue };
            let column_type = match detail {
                Detail::Key | Detail::Topic => Type::String,
                Detail::Partition | Detail::Offset => Type::Integer,
                Detail::Timestamp => Type::Timestamp,
                Detail::Headers => Type::Json,
            };
            plan.column(&name, column_type);
            details.push(detail);
        }
        Layout(details)
    }

    pub fn add(&self, message: &BorrowedMessage, out: &mut Records) -> Result<()> {
        let mut invalid = None;
        let value = message.payload().map(|bytes| text(bytes, "value", &mut invalid));
        let key = message
            .key()
            .filter(|_| self.0.contains(&Detail::Key))
            .map(|bytes| text(bytes, "key", &mut invalid));
        let mut headers = None;
        if self.0.contains(&Detail::Headers) {
            headers = Some(headers_as_json(message, &mut invalid));
        }
        let millis = message.timestamp().to_millis();
        let impossible_time = match millis {
            Some(millis) if !TIMES.contains(&millis) && self.0.contains(&Detail::Timestamp) => Some(millis),
            _ => None,
        };
        let details = self.0.iter().map(|detail| match detail {
            Detail::Key => key.as_deref().map_or(Value::Null, Value::String),
            Detail::Topic => Value::String(message.topic()),
            Detail::Partition => Value::Integer(message.partition().into()),
            Detail::Offset => Value::Integer(message.offset()),
            Detail::Timestamp => match millis {
                Some(millis) if impossible_time.is_none() => Value::Timestamp(millis * 1000),
                _ => Value::Null,
            },
            Detail::Headers => headers.as_deref().map_or(Value::Null, Value::String),
        });
        let row =
            Vec::from_iter([value.as_deref().map_or(Value::Null, Value::String)].into_iter().chain(details));
        // None of these is a `BAD_VALUE`, which would say that the row is what the message had, and can be replayed.
        if let Some(part) = invalid {
            let code = if part == "value" { Code::INVALID_JSON } else { Code::BAD_ROW };
            return out.reject(Error::reject(code, format!("the message's {part} is not UTF-8")), &row);
        }
        if let Some(millis) = impossible_time {
            let problem = format!("the message's timestamp, {millis} ms, lies outside the years 0 to 9999");
            return out.reject(Error::reject(Code::BAD_ROW, problem), &row);
        }
        out.row(&row)
    }
}

fn headers_as_json(message: &BorrowedMessage, invalid: &mut Option<&'static str>) -> String {
    let Some(headers) = message.headers() else { return "{}".to_owned() };
    let mut members = Vec::new();
    for number in 0..headers.count() {
        // rdkafka panics at a name that is not UTF-8, and has no way to ask first. One such message would stop the stream.
        let Ok(header) = catch_unwind(AssertUnwindSafe(|| headers.get(number))) else {
            invalid.get_or_insert("header name");
            continue;
        };
        let value = header.value.map(|bytes| quote(&text(bytes, "header", invalid)));
        members.push(format!("{}:{}", quote(header.key), value.as_deref().unwrap_or("null")));
    }
    format!("{{{}}}", members.join(","))
}
