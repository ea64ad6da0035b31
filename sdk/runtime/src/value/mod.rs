//! Column types, their values, and the conversions between them.

mod clock;
mod convert;
mod format;
mod key;
mod pack;
mod time;
mod type_name;
mod zone;

use std::borrow::Cow;

pub use convert::Conversion;
use jsonmill_json::{Key, Kind, Node, text};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use type_name::{Digits, TypeName};
pub use zone::Zone;

use crate::Document;

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Type {
    /// Text.
    String,
    /// A 64-bit whole number.
    Integer,
    /// A finite 64-bit float.
    Number,
    /// An exact decimal that keeps its digits.
    BigNumber,
    /// True or false.
    Boolean,
    /// A day.
    Date,
    /// An instant in UTC, to the microsecond.
    Timestamp,
    /// Any JSON value, as its source text.
    Json,
}

impl Type {
    /// In the order of their tags on the boundary.
    pub(crate) const ALL: [Type; 8] = {
        use Type::*;
        [String, Integer, Number, BigNumber, Boolean, Date, Timestamp, Json]
    };

    /// The name that job files use.
    pub fn name(self) -> &'static str {
        ["string", "integer", "number", "bignumber", "boolean", "date", "timestamp", "json"][self as usize]
    }
}

/// One valid JSON value without white space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JsonText<'a>(pub(crate) &'a str);

impl<'a> JsonText<'a> {
    /// Takes the caller's word that `text` is valid and compact; `plugin check` tests that word.
    ///
    /// To have text checked instead, write it as a `&str` to a column of [`Type::Json`].
    #[inline]
    pub fn trusted(text: &'a str) -> Self {
        JsonText(text)
    }

    /// The text.
    #[inline]
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// What kind of value it is.
    #[inline]
    pub fn kind(self) -> Kind {
        Kind::of(self.0)
    }
}

/// The value of one column in one row.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
// With a one-byte tag, every move copies the odd bytes after it piecemeal, which stalls the processor.
#[repr(u64)]
pub enum Value<'a> {
    /// No value. JSON's `null` is this too.
    Null,
    /// Text.
    String(&'a str),
    /// A whole number.
    Integer(i64),
    /// A float.
    Number(f64),
    /// An exact decimal, spelled as a JSON number.
    BigNumber(&'a str),
    /// True or false.
    Boolean(bool),
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds since 1970-01-01T00:00:00Z.
    Timestamp(i64),
    /// A JSON value.
    Json(JsonText<'a>),
}

impl<'a> Value<'a> {
    /// Whether there is no value.
    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Value::Null)
    }

    /// Its type. Null has none.
    #[inline]
    pub fn column_type(self) -> Option<Type> {
        Some(match self {
            Value::Null => return None,
            Value::String(_) => Type::String,
            Value::Integer(_) => Type::Integer,
            Value::Number(_) => Type::Number,
            Value::BigNumber(_) => Type::BigNumber,
            Value::Boolean(_) => Type::Boolean,
            Value::Date(_) => Type::Date,
            Value::Timestamp(_) => Type::Timestamp,
            Value::Json(_) => Type::Json,
        })
    }

    /// The value as a CSV cell would show it: a JSON string without quotes, other JSON compact.
    #[inline]
    pub fn text(self) -> Option<Cow<'a, str>> {
        Some(match self {
            Value::Null => return None,
            Value::Json(json) if json.kind() == Kind::String => text::unquote(json.0),
            Value::String(text) | Value::BigNumber(text) | Value::Json(JsonText(text)) => text.into(),
            _ => {
                let mut text = String::new();
                self.write_text(&mut text);
                text.into()
            }
        })
    }

    /// The exact integer, if the value is a whole number of any type or text that spells one.
    #[inline]
    pub fn to_i64(self) -> Option<i64> {
        match self {
            Value::Integer(integer) => Some(integer),
            _ => convert::parse_integer(self.text()?.trim()),
        }
    }

    /// The nearest float, if the value is a number of any type or text that spells one.
    pub fn to_f64(self) -> Option<f64> {
        match self {
            Value::Number(number) => Some(number),
            Value::Integer(integer) => Some(integer as f64),
            _ => convert::parse_number(self.text()?.trim()),
        }
    }

    /// Appends [`text`](Self::text). Null adds nothing.
    #[inline(always)]
    pub fn write_text(self, out: &mut String) {
        match self {
            Value::Null => {}
            Value::Json(json) if json.kind() == Kind::String => text::write_unquoted(out, json.0),
            Value::String(text) | Value::BigNumber(text) | Value::Json(JsonText(text)) => out.push_str(text),
            Value::Integer(integer) => out.push_str(itoa::Buffer::new().format(integer)),
            Value::Number(number) => write_number(out, number),
            Value::Boolean(value) => out.push_str(if value { "true" } else { "false" }),
            Value::Date(days) => time::write_date(out, days),
            Value::Timestamp(micros) => time::write_timestamp(out, micros),
        }
    }

    /// Appends the value as compact JSON. A date or timestamp becomes a string.
    #[inline(always)]
    pub fn write_json(self, out: &mut String) {
        match self {
            Value::Null => out.push_str("null"),
            Value::Json(json) => out.push_str(json.0),
            Value::String(text) => text::write_string(out, text),
            Value::Date(_) | Value::Timestamp(_) => {
                out.push('"');
                self.write_text(out);
                out.push('"');
            }
            _ => self.write_text(out),
        }
    }
}

/// The fewest digits that read back the same, with an exponent from 1e21 up.
fn write_number(out: &mut String, number: f64) {
    if (1e16..1e21).contains(&number.abs()) {
        return out.push_str(&number.to_string());
    }
    let mut buffer = ryu::Buffer::new();
    let digits = buffer.format(number);
    out.push_str(digits.strip_suffix(".0").unwrap_or(digits));
}

/// Anything that can be written to a column: a [`Value`], a part of a document, what an
/// [`Extractor`](crate::Extractor) found, a Rust string, number or boolean, or an `Option` of these.
#[derive(Clone, Copy)]
pub struct Cell<'a>(pub(crate) Content<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    Missing,
    Value(Value<'a>),
    Document(Document<'a>),
    /// The matches of a path that is not singular, as an array, and how many there are.
    Matches(&'a str, usize),
}

impl<'a> Cell<'a> {
    /// Whether a path found anything, be it JSON's `null`.
    #[inline(always)]
    pub fn is_match(self) -> bool {
        !matches!(self.0, Content::Missing | Content::Matches(_, 0))
    }

    /// The part of a document that a singular path found.
    #[inline(always)]
    pub fn document(self) -> Option<Document<'a>> {
        if let Content::Document(document) = self.0 { Some(document) } else { None }
    }
}

macro_rules! cells {
    ($($from:ty: $value:pat => $content:expr;)*) => {$(
        impl<'a> From<$from> for Cell<'a> {
            #[inline]
            fn from($value: $from) -> Self {
                Cell($content)
            }
        }
    )*};
}

cells! {
    Value<'a>: value => Content::Value(value);
    Document<'a>: document => Content::Document(document);
    Node<'a>: node => Content::Document(node.into());
    JsonText<'a>: json => Content::Value(Value::Json(json));
    &'a str: text => Content::Value(Value::String(text));
    &'a String: text => Content::Value(Value::String(text));
    i64: integer => Content::Value(Value::Integer(integer));
    i32: integer => Content::Value(Value::Integer(integer.into()));
    usize: count => Content::Value(Value::Integer(count as i64));
    f64: number => Content::Value(Value::Number(number));
    bool: value => Content::Value(Value::Boolean(value));
    Key<'a>: key => Content::Value(match key {
        Key::Index(index) => Value::Integer(index as i64),
        Key::Name(quoted) => Value::Json(JsonText(quoted)),
    });
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Cell(Content::Missing), T::into)
    }
}
