//! One member of the object: where its key and its value come from.

use jsonmill_builder::{ValueOptions, ValueWriter};
use jsonmill_sdk::json::text;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Literal, ShortOr};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
pub struct MappingOptions {
    /// The member's name. Default: the name in `column`.
    key: Option<String>,
    /// The column that holds the name, in place of `key`.
    key_column: Option<String>,
    /// The column that holds the value.
    column: Option<String>,
    /// Columns whose values make an array, in place of `column`.
    columns: Option<Vec<String>>,
    /// A constant, in place of `column`.
    value: Option<Literal>,
    #[serde(flatten)]
    conversion: ValueOptions,
}

#[derive(Clone)]
pub struct Mapping {
    key: KeySource,
    value: ValueSource,
    writer: ValueWriter,
    /// For messages.
    label: String,
}

#[derive(Clone)]
enum KeySource {
    /// In quotes, and with its colon.
    Fixed(String),
    Column(Column),
}

#[derive(Clone)]
enum ValueSource {
    Column(Column),
    Columns(Vec<Column>),
    /// As JSON, unless it is skipped.
    Constant(Option<String>),
}

impl Mapping {
    pub fn plan(options: ShortOr<MappingOptions>, plan: &mut Plan) -> Result<Mapping> {
        let options = match options {
            ShortOr::Short(column) => MappingOptions { column: Some(column), ..MappingOptions::default() },
            ShortOr::Full(options) => options,
        };
        let name = options.key.as_ref().or(options.key_column.as_ref()).or(options.column.as_ref());
        let wrong =
            |problem: &str| Error::option("mappings", problem).about(name.map_or("mappings", String::as_str));
        let key = match (name, &options.key_column) {
            (_, Some(column)) if options.key.is_none() => KeySource::Column(plan.column(column)?),
            (Some(name), None) if !name.is_empty() => KeySource::Fixed(text::quote(name) + ":"),
            _ => return Err(wrong("a mapping needs either a `key` that is not empty, or `key_column`")),
        };
        let writer = ValueWriter::new(&options.conversion, plan)?;
        let constant = |value| {
            let mut json = String::new();
            let kept = writer.write(value, &mut json).map_err(|error| wrong(&format!("`value`: {error}")))?;
            Ok::<_, Error>(ValueSource::Constant(if kept { Some(json) } else { None }))
        };
        let value = match (&options.column, &options.columns, &options.value) {
            (Some(column), None, None) => ValueSource::Column(plan.column(column)?),
            (None, Some(all), None) => {
                ValueSource::Columns(all.iter().map(|one| plan.column(one)).collect::<Result<_>>()?)
            }
            (None, None, Some(literal)) => constant(literal.value())?,
            (None, None, None) if writer.is_null() => constant(Value::Null)?,
            _ => return Err(wrong("a mapping needs one of `column`, `columns` and `value`")),
        };
        Ok(Mapping { key, value, writer, label: format!("`{}`", name.map_or("", String::as_str)) })
    }

    pub fn fixed_key(&self) -> Option<&str> {
        if let KeySource::Fixed(key) = &self.key { Some(key) } else { None }
    }

    /// Appends `"key":value`, and gives where the value starts. A skipped member adds nothing.
    #[inline]
    pub fn write(&self, row: &Row, out: &mut String) -> Result<Option<usize>> {
        let start = out.len();
        match &self.key {
            KeySource::Fixed(key) => out.push_str(key),
            KeySource::Column(column) => match row.get(*column).text().filter(|key| !key.is_empty()) {
                Some(key) => {
                    text::write_string(out, &key);
                    out.push(':');
                }
                None if self.writer.skips() => return Ok(None),
                None => {
                    return Err(Error::reject(
                        Code::BAD_KEY,
                        format!("the key in {} is null or empty", self.label),
                    ));
                }
            },
        }
        let value = out.len();
        let kept = self.write_value(row, out).map_err(|error| error.context(&self.label))?;
        if !kept {
            out.truncate(start);
            return Ok(None);
        }
        Ok(Some(value))
    }

    /// Gives whether the value is one to keep.
    #[inline]
    fn write_value(&self, row: &Row, out: &mut String) -> Result<bool> {
        match &self.value {
            ValueSource::Column(column) => self.writer.write(row.get(*column), out),
            ValueSource::Constant(None) => Ok(false),
            ValueSource::Constant(Some(json)) => {
                out.push_str(json);
                Ok(true)
            }
            ValueSource::Columns(columns) => {
                out.push('[');
                for (index, column) in columns.iter().enumerate() {
                    out.push_str(if index > 0 { "," } else { "" });
                    // Positions carry the meaning here, so no element is skipped.
                    self.writer.write(row.get(*column), out)?;
                }
                out.push(']');
                Ok(true)
            }
        }
    }
}
