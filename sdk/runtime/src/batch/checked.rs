//! Checks a column that has come from an input or from a plugin, before anything relies on it.

use jsonmill_abi::{Values, Viewed};
use jsonmill_json::{Decimal, text};

use super::{Array, Builder, Raw};
use crate::document::{read_whole, with_scanner};
use crate::{Error, Settings, Type, Value};

impl Array {
    /// The column with all its JSON validated, compact and in memory. Rows that fail become null.
    pub fn checked(self, settings: &Settings, mut failed: impl FnMut(usize, Error)) -> Array {
        if self.is_checked() && self.0.documents.is_empty() {
            return self;
        }
        let mut builder = Builder::new(Type::Json);
        let mut compact = String::new();
        with_scanner(settings.depth, |scanner| {
            for row in 0..self.0.rows {
                let loaded;
                let result = match self.raw(row) {
                    Raw::Null => Ok(("null", true)),
                    Raw::Text(text) if self.is_checked() => Ok((text, true)),
                    Raw::Text(text) => match scanner.validate(text) {
                        Ok(summary) => Ok((text.trim_ascii(), summary.compact)),
                        Err(error) => Err(Error::invalid_json(error, text)),
                    },
                    Raw::Document(handle) => {
                        loaded = read_whole(handle, settings);
                        loaded.as_deref().map(|text| (text, false)).map_err(Error::clone)
                    }
                };
                match result.map_err(|error| failed(row, error)) {
                    Err(()) | Ok(("null", _)) => builder.push(Value::Null),
                    Ok((json, true)) => builder.push_text(json, self.texts()),
                    Ok((json, false)) => {
                        compact.clear();
                        text::write_compact(&mut compact, json);
                        builder.push_text(&compact, &[])
                    }
                };
            }
        });
        builder.finish_with(self.texts())
    }

    /// Checks all that reading the column relies on, in time proportional to its rows.
    pub fn check_shape(&self, wanted: Type, rows: usize) -> Result<(), String> {
        self.check_layout(wanted, rows)?;
        let column = &self.0;
        let inside = |view: &jsonmill_abi::View| match view.get() {
            Viewed::Inline(_) => true,
            Viewed::Span(text, bytes) => {
                column.texts.get(text).is_some_and(|text| text.as_ref().get(bytes).is_some())
            }
            Viewed::Document(number) => wanted == Type::Json && number < column.documents.len(),
        };
        match &column.values {
            Values::Views(views) if !views.iter().all(inside) => Err("points outside its buffers".to_owned()),
            _ => Ok(()),
        }
    }

    /// The part of [`check_shape`](Self::check_shape) that looks at no row.
    pub fn check_layout(&self, wanted: Type, rows: usize) -> Result<(), String> {
        let column = &self.0;
        let sized = match (&column.values, wanted) {
            (Values::Bits(bits), Type::Boolean) => bits.len() >= rows.div_ceil(8),
            (Values::Int32(values), Type::Date) => values.len() == rows,
            (Values::Int64(values), Type::Integer | Type::Timestamp) => values.len() == rows,
            (Values::Float64(values), Type::Number) => values.len() == rows,
            (Values::Views(views), Type::String | Type::BigNumber | Type::Json) => views.len() == rows,
            _ => return Err(format!("is not laid out as {}", wanted.name())),
        };
        if column.type_tag != wanted as u32 {
            Err(format!("is not tagged as {}", wanted.name()))
        } else if !sized || column.rows != rows || (1..rows.div_ceil(8)).contains(&column.validity.len()) {
            Err(format!("doesn't have {rows} values"))
        } else {
            Ok(())
        }
    }

    /// Checks every byte, which costs as much as the text is long.
    pub fn check_contents(&self) -> Result<(), String> {
        if self.texts().iter().any(|text| std::str::from_utf8(text.bytes()).is_err()) {
            return Err("holds text that is not UTF-8".to_owned());
        }
        let valid = |json: &str| {
            with_scanner(usize::MAX, |scanner| scanner.validate(json)).is_ok_and(|summary| summary.compact)
        };
        let sound = |value: Value<'_>| match value {
            Value::Json(json) => {
                !self.is_checked() || (valid(json.as_str()) && json.as_str().trim() == json.as_str())
            }
            Value::BigNumber(digits) => valid(digits) && Decimal::parse(digits).is_some(),
            Value::Number(number) => number.is_finite(),
            _ => true,
        };
        match (0..self.0.rows).map(|row| self.get(row)).find(|value| !sound(*value)) {
            Some(value) => Err(format!("holds {value:?}, which is not valid and compact")),
            None => Ok(()),
        }
    }
}
