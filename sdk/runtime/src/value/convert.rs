//! Converts a value to the type that a job asks for, exactly or not at all.

use std::borrow::Cow;

use jsonmill_json::{DEFAULT_DEPTH, Decimal, Kind};

use super::clock::{DAYS, MICROS_PER_DAY};
use super::format::Format;
use super::time;
use super::{Cell, Content, Digits, JsonText, Type, TypeName, Value, Zone};
use crate::document::with_scanner;
use crate::error::excerpt;
use crate::{Code, Error, Result};

/// The `type` and `format` that a job asks of a value.
///
/// Nothing is rounded, cut or defaulted, except that `number` takes the nearest float.
#[derive(Clone, Debug)]
pub struct Conversion {
    /// `None` keeps the value as JSON, of whichever kind it is.
    to: Option<Type>,
    format: Option<Format>,
    zone: Option<Zone>,
    pub(crate) digits: Option<Digits>,
    truncates: bool,
    depth: usize,
    is_untyped_text: bool,
}

impl From<Type> for Conversion {
    fn from(to: Type) -> Conversion {
        Conversion { to: Some(to), ..Conversion::untyped() }
    }
}

impl Conversion {
    /// Checks a `type` and a `format` from a step's options. A format is strftime, `unix`, `unix_ms`, `unix_us` or `unix_ns`.
    pub fn new(to: Option<Type>, format: Option<&str>) -> Result<Conversion> {
        let read = |format| match to {
            Some(Type::Date | Type::Timestamp) => Format::parse(format).map_err(Error::fail),
            _ => Err(Error::fail("`format` needs the type `date` or `timestamp`")),
        };
        let format = format.map(|format| read(format).map_err(|error| error.about(format))).transpose()?;
        Ok(Conversion { to, format, ..Conversion::untyped() })
    }

    /// As [`new`](Self::new), with `decimal(p,s)` among the types, and with the option `truncate`, which cuts what
    /// is finer than a microsecond off a timestamp.
    pub fn declared(
        to: Option<TypeName>,
        format: Option<&str>,
        truncate: Option<bool>,
    ) -> Result<Conversion> {
        let plain = Conversion::new(to.map(|to| to.column_type), format)?;
        let truncates = truncate == Some(true);
        if truncates && plain.to != Some(Type::Timestamp) {
            return Err(Error::fail("`truncate` needs the type `timestamp`").about("truncate"));
        }
        Ok(Conversion { digits: to.and_then(|to| to.digits), truncates, ..plain })
    }

    /// Applies the option `zone`, if it is given: the [`Zone`] of text that becomes a timestamp and has no offset.
    ///
    /// A time that the zone's clocks repeated is the earlier one, and one that they skipped is rejected.
    pub fn in_zone(self, zone: Option<&str>) -> Result<Conversion> {
        let Some(name) = zone else { return Ok(self) };
        if self.to != Some(Type::Timestamp) {
            return Err(Error::fail("`zone` needs the type `timestamp`").about(name));
        }
        Ok(Conversion { zone: Some(Zone::named(name).map_err(|error| error.about(name))?), ..self })
    }

    /// For a step that knows the type of the values it will convert. Refuses a zone that would do nothing to them.
    pub fn check_source(&self, source: Option<Type>) -> Result<()> {
        match &self.zone {
            Some(zone) if source == Some(Type::Timestamp) => {
                let problem = "the value is a timestamp already, so `zone` comes too late; give it where the text is read";
                Err(Error::fail(problem).about(zone.name()))
            }
            _ => Ok(()),
        }
    }

    /// The shape that was asked for, if the type is a `decimal(p,s)`.
    pub fn digits(&self) -> Option<Digits> {
        self.digits
    }

    /// No type was asked for: values stay JSON, text becomes a JSON string, and a typed output
    /// such as Parquet picks the narrowest type that holds them all.
    pub fn untyped() -> Conversion {
        Conversion {
            to: None,
            format: None,
            zone: None,
            digits: None,
            truncates: false,
            depth: DEFAULT_DEPTH,
            is_untyped_text: false,
        }
    }

    /// A `string` for which no type was asked, as a CSV cell is. It differs from other text only in its
    /// [order](jsonmill_json::compare_untyped).
    pub fn untyped_text() -> Conversion {
        Conversion { is_untyped_text: true, ..Type::String.into() }
    }

    /// Whether it is [`untyped_text`](Self::untyped_text).
    pub fn is_untyped_text(&self) -> bool {
        self.is_untyped_text
    }

    /// Lets text that becomes JSON nest this deep. A port's columns get the job's
    /// [`depth`](crate::Settings::depth) unasked; pass it here for a conversion that the step applies itself.
    pub fn with_depth(self, depth: usize) -> Conversion {
        Conversion { depth, ..self }
    }

    /// The type that was asked for.
    #[inline]
    pub fn target(&self) -> Option<Type> {
        self.to
    }

    /// Converts a value, or rejects it. The result may borrow from `scratch`, which is overwritten.
    #[inline]
    pub fn apply<'a>(&self, cell: impl Into<Cell<'a>>, scratch: &'a mut String) -> Result<Value<'a>> {
        let keeps_json = matches!(self.to, None | Some(Type::Json));
        let json = match cell.into().0 {
            Content::Missing | Content::Value(Value::Null) => return Ok(Value::Null),
            Content::Value(Value::Json(json)) => json.0,
            Content::Value(value @ (Value::Integer(_) | Value::Boolean(_) | Value::String(_)))
                if value.column_type() == self.to =>
            {
                return Ok(value);
            }
            Content::Value(value) => return self.convert_typed(value, scratch),
            Content::Matches(list, _) if keeps_json => list,
            Content::Matches(_, 0) => return Ok(Value::Null),
            Content::Matches(list, 1) => &list[1..list.len() - 1],
            Content::Matches(_, count) => {
                return Err(Error::reject(
                    Code::BAD_VALUE,
                    format!("{count} values match, and the type takes one"),
                ));
            }
            Content::Document(document) => match document.node()? {
                node if node.is_compact() => node.source(),
                node if !keeps_json && self.to != Some(Type::String) => node.source(),
                node => {
                    scratch.clear();
                    node.write_compact(scratch);
                    return Ok(if keeps_json {
                        Value::Json(JsonText(scratch))
                    } else {
                        Value::String(scratch)
                    });
                }
            },
        };
        match Kind::of(json) {
            Kind::Null => Ok(Value::Null),
            _ if keeps_json => Ok(Value::Json(JsonText(json))),
            Kind::Number
                if self.to == Some(Type::Integer)
                    && let Ok(integer) = json.parse() =>
            {
                Ok(Value::Integer(integer))
            }
            Kind::Number
                if self.to == Some(Type::Number)
                    && let Some(number) = parse_number(json) =>
            {
                Ok(Value::Number(number))
            }
            Kind::String if self.to == Some(Type::String) && json.contains('\\') => {
                scratch.clear();
                jsonmill_json::text::write_unquoted(scratch, json);
                Ok(Value::String(scratch))
            }
            Kind::Boolean if self.to == Some(Type::Boolean) => Ok(Value::Boolean(json.len() == "true".len())),
            _ => self.convert_text(Value::Json(JsonText(json)).text().unwrap_or_default(), scratch),
        }
    }

    fn convert_typed<'a>(&self, value: Value<'a>, scratch: &'a mut String) -> Result<Value<'a>> {
        let sound = match value {
            Value::Number(number) => number.is_finite(),
            Value::BigNumber(digits) => Decimal::parse(digits).is_some(),
            Value::Date(days) => DAYS.contains(&days.into()),
            Value::Timestamp(micros) => DAYS.contains(&micros.div_euclid(MICROS_PER_DAY)),
            _ => true,
        };
        match (value, self.to) {
            (Value::Date(_) | Value::Timestamp(_), _) if !sound => {
                Err(Error::reject(Code::BAD_VALUE, "the year lies outside 0 to 9999"))
            }
            _ if !sound => Err(self.refusal(&value.text().unwrap_or_default(), Type::Number)),
            (Value::String(text), Some(_)) => self.convert_text(text.into(), scratch),
            (Value::BigNumber(digits), Some(Type::BigNumber)) => self.convert_text(digits.into(), scratch),
            _ if value.column_type() == self.to => Ok(value),
            (_, None | Some(Type::Json)) => {
                scratch.clear();
                value.write_json(scratch);
                Ok(Value::Json(JsonText(scratch)))
            }
            _ => self.convert_text(value.text().unwrap_or_default(), scratch),
        }
    }

    fn convert_text<'a>(&self, text: Cow<'a, str>, scratch: &'a mut String) -> Result<Value<'a>> {
        let to = self.to.unwrap_or(Type::Json);
        if to == Type::String {
            return Ok(Value::String(match text {
                Cow::Borrowed(text) => text,
                Cow::Owned(text) => {
                    *scratch = text;
                    scratch
                }
            }));
        }
        let text = text.trim();
        scratch.clear();
        let value = match to {
            _ if text.is_empty() => Some(Value::Null),
            Type::Integer => parse_integer(text).map(Value::Integer),
            Type::Number => parse_number(text).map(Value::Number),
            Type::Boolean => parse_boolean(text).map(Value::Boolean),
            Type::Date => time::parse_date(text, self.format.as_ref()).map(Value::Date),
            Type::Timestamp => {
                time::parse_timestamp(text, self.format.as_ref(), self.zone.as_ref(), self.truncates)
                    .map(Value::Timestamp)
            }
            Type::BigNumber if let Some(digits) = self.digits => Decimal::parse(text)
                .and_then(|number| digits.write(number, scratch))
                .map(|()| Value::BigNumber(scratch)),
            Type::BigNumber => Decimal::parse(text).map(|number| {
                number.write_json(scratch);
                Value::BigNumber(scratch)
            }),
            Type::String | Type::Json => {
                with_scanner(self.depth, |scanner| scanner.validate(text))
                    .map_err(|error| Error::reject(Code::BAD_VALUE, Error::invalid_json(error, text)))?;
                jsonmill_json::text::write_compact(scratch, text);
                Some(if scratch == "null" { Value::Null } else { Value::Json(JsonText(scratch)) })
            }
        };
        value.ok_or_else(|| self.refusal(text, to))
    }

    #[cold]
    fn refusal(&self, text: &str, to: Type) -> Error {
        let is_read_in = |zone| time::parse_timestamp(text, self.format.as_ref(), zone, true).is_some();
        if let Some(zone) = &self.zone
            && !is_read_in(Some(zone))
            && is_read_in(None)
        {
            let problem = format!("the clocks of {} skipped {}", zone.name(), excerpt(text));
            return Error::reject(Code::BAD_VALUE, problem);
        }
        if to == Type::Timestamp && is_read_in(self.zone.as_ref()) {
            let advice = "to cut it, set `truncate = true` beside the `type`";
            return Error::reject(
                Code::BAD_VALUE,
                format!("{} is finer than a microsecond; {advice}", excerpt(text)),
            );
        }
        let wanted = match (to, &self.format) {
            (Type::BigNumber, _) if let Some(digits) = self.digits => format!("a number that fits {digits}"),
            (_, Some(format)) => format!("a {} in the format `{format}`", to.name()),
            (Type::Integer, _) => "a whole number within 64 bits".to_owned(),
            (Type::Boolean, _) => "true/false, yes/no, y/n or 1/0".to_owned(),
            (Type::Date, _) => "a date such as 2026-01-31; set `format` for other spellings".to_owned(),
            (Type::Timestamp, _) => {
                "a timestamp such as 2026-01-31T12:00:00Z, to the microsecond; set `format` for other spellings".to_owned()
            }
            _ => "a number such as -1234.5".to_owned(),
        };
        Error::reject(Code::BAD_VALUE, format!("{} is not {wanted}", excerpt(text)))
    }
}

#[inline]
pub(super) fn parse_integer(text: &str) -> Option<i64> {
    jsonmill_json::text::short_integer(text)
        .or_else(|| text.parse().ok())
        .or_else(|| Decimal::parse(text)?.to_i64())
}

pub(super) fn parse_number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

fn parse_boolean(text: &str) -> Option<bool> {
    let spells = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match text {
        "true" => Some(true),
        "false" => Some(false),
        _ if spells(["true", "yes", "y", "1"]) => Some(true),
        _ => spells(["false", "no", "n", "0"]).then_some(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(text: &str, to: Type, format: Option<&str>) -> Option<String> {
        let mut json = String::new();
        Conversion::new(Some(to), format)
            .unwrap()
            .apply(text, &mut String::new())
            .ok()?
            .write_json(&mut json);
        Some(json.trim_matches('"').to_owned())
    }

    #[test]
    fn text_converts_exactly_or_not_at_all() {
        for (to, text, wanted) in [
            (Type::Integer, " +042 ", Some("42")),
            (Type::Integer, "4.2e1", Some("42")),
            (Type::Integer, "1.5", None),
            (Type::Integer, "9223372036854775808", None),
            (Type::Integer, "  ", Some("null")),
            (Type::Number, "3.0", Some("3")),
            (Type::Number, "1e20", Some("100000000000000000000")),
            (Type::Number, "1e21", Some("1e21")),
            (Type::Number, "NaN", None),
            (Type::Number, "1e999", None),
            (Type::BigNumber, "+007.50", Some("7.50")),
            (Type::Boolean, "YES", Some("true")),
            (Type::Boolean, "2", None),
            (Type::Json, "[1, 2.0] ", Some("[1,2.0]")),
            (Type::Json, "1 2", None),
            (Type::Date, "2024-02-29", Some("2024-02-29")),
            (Type::Date, "20240229", Some("2024-02-29")),
            (Type::Date, "2025-02-29", None),
            (Type::Date, "2024-02-29 00:00:00", Some("2024-02-29")),
            (Type::Date, "2024-02-29T10:00:00", None),
            (Type::Timestamp, "2025-04-09 12:30+0200", Some("2025-04-09T10:30:00Z")),
            (Type::Timestamp, "1969-12-31T23:59:59.500000000Z", Some("1969-12-31T23:59:59.5Z")),
            (Type::Timestamp, "2025-04-09T12:30:00.0000001Z", None),
            (Type::Timestamp, "0000-01-01T00:00:00+01:00", None),
        ] {
            assert_eq!(convert(text, to, None).as_deref(), wanted, "{text} as {to:?}");
        }
    }

    #[test]
    fn formats_are_followed_strictly() {
        for (to, format, text, wanted) in [
            (Type::Date, "%d.%m.%Y", "09.04.2025", Some("2025-04-09")),
            (Type::Date, "%d.%m.%Y", "09.04.25", None),
            (Type::Timestamp, "%d.%m.%Y", "09.04.2025", Some("2025-04-09T00:00:00Z")),
            (Type::Timestamp, "%Y%m%d %H", "20250409 07", Some("2025-04-09T07:00:00Z")),
            (Type::Timestamp, "%d/%m/%Y %H:%M %z", "09/04/2025 12:30 +0200", Some("2025-04-09T10:30:00Z")),
            (Type::Timestamp, "%S.%f", "01.250000", Some("1900-01-01T00:00:01.25Z")),
            (Type::Timestamp, "%S.%f", "01.25", Some("1900-01-01T00:00:01.25Z")),
            (Type::Timestamp, "%S.%f", "01", Some("1900-01-01T00:00:01Z")),
            (Type::Timestamp, "%S.%f", "01.", None),
            (Type::Timestamp, "%S.%f", "01.0000000001", None),
            (Type::Timestamp, "%S%.f", "01.25", Some("1900-01-01T00:00:01.25Z")),
            (Type::Timestamp, "%S%.3f", "01.250", Some("1900-01-01T00:00:01.25Z")),
            (Type::Timestamp, "%S,%f", "01,25", Some("1900-01-01T00:00:01.25Z")),
            (Type::Timestamp, "%S%g%Y", "012502026", Some("2026-01-01T00:00:01.25Z")),
            (Type::Timestamp, "%I:%M", "12:10", Some("1900-01-01T12:10:00Z")),
            (Type::Date, "%y", "68", Some("2068-01-01")),
            (Type::Date, "%y", "69", Some("1969-01-01")),
            (Type::Date, "%Y-%m", "2026-03", Some("2026-03-01")),
            (Type::Date, "%Y %j", "2026 045", Some("2026-02-14")),
            (Type::Date, "%G-W%V", "2026-W05", Some("2026-01-26")),
            (Type::Date, "%Y %U", "2026 05", Some("2026-02-01")),
            (Type::Timestamp, "unix", "1.5", Some("1970-01-01T00:00:01.5Z")),
            (Type::Timestamp, "unix", "1372701600000", None),
            (Type::Timestamp, "unix_ms", "1372701600000", Some("2013-07-01T18:00:00Z")),
        ] {
            assert_eq!(convert(text, to, Some(format)).as_deref(), wanted, "{text} as {format}");
        }
        assert!(
            ["%Q", "%Y-%m-%d %Z", "yyyy-MM-dd"].iter().all(|bad| Conversion::new(
                Some(Type::Date),
                Some(bad)
            )
            .is_err())
        );
    }
}
