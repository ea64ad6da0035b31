//! Finds the text by which a record says that a stored value stays.
//!
//! It is taken out before the rows are spooled, so that it has no say in the type of an untyped column.

use jsonmill_json::text::write_string;
use jsonmill_json::{Kind, Scanned};
use jsonmill_runtime::batch::{Array, Batch, Builder, Schema};
use jsonmill_sdk::{JsonText, Type, Value};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What one record leaves as it is stored. As JSON, it has the form of [`jsonmill_sdk::Plan::unchanged`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unchanged {
    pub columns: Vec<String>,
    /// By the names of their ports.
    pub tables: Vec<String>,
}

impl Unchanged {
    pub fn read(json: Option<JsonText>) -> Result<Unchanged> {
        let Some(json) = json else { return Ok(Unchanged::default()) };
        serde_json::from_str(json.as_str()).map_err(|error| {
            Error::run(format!("a step's `{}` is wrong: {error}", jsonmill_sdk::Plan::UNCHANGED_COLUMN))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty() && self.tables.is_empty()
    }
}

pub struct Placeholder {
    pub text: String,
    /// The written columns.
    pub schema: Schema,
    /// The places of those that find a row, in which the text is a value like any other.
    pub keys: Vec<usize>,
    /// The port's column in which the step names what it has found, if it has one.
    pub from_step: Option<usize>,
}

impl Placeholder {
    fn is_the_text(&self, value: Value) -> bool {
        match value {
            Value::String(text) => text == self.text,
            Value::Json(json) => {
                json.kind() == Kind::String && value.text().is_some_and(|text| text == self.text)
            }
            _ => false,
        }
    }

    /// Makes the text null in `written`, and gives for each row where it stood. `whole` has all columns of the port.
    pub fn take_out(&self, whole: &Batch, written: &mut Batch) -> Result<Vec<Unchanged>> {
        let mut rows = Vec::new();
        for row in 0..whole.rows() {
            let mut from_step = None;
            if let Some(column) = self.from_step
                && let Value::Json(json) = whole.columns[column].get(row)
            {
                from_step = Some(json);
            }
            rows.push(Unchanged::read(from_step)?);
        }
        for (at, column) in written.columns.iter_mut().enumerate() {
            let Some(field) = self.schema.fields.get(at) else {
                // The columns that the data decides are one object, after all others.
                *column = self.without_members(column, &mut rows);
                continue;
            };
            if self.keys.contains(&at) || !(0..rows.len()).any(|row| self.is_the_text(column.get(row))) {
                continue;
            }
            let mut builder = Builder::new(column.column_type());
            for (row, unchanged) in rows.iter_mut().enumerate() {
                if self.is_the_text(column.get(row)) {
                    unchanged.columns.push(field.name().to_owned());
                    builder.push(Value::Null);
                } else {
                    builder.push(column.get(row));
                }
            }
            *column = builder.finish();
        }
        Ok(rows)
    }

    /// Makes the text null in the members of these objects.
    fn without_members(&self, objects: &Array, rows: &mut [Unchanged]) -> Array {
        let mut builder = Builder::new(Type::Json);
        for (row, unchanged) in rows.iter_mut().enumerate() {
            let value = objects.get(row);
            // Most objects plainly lack the text, and needn't be parsed. An escape could hide it.
            let scanned = match value {
                Value::Json(json) if json.as_str().contains(&self.text) || json.as_str().contains('\\') => {
                    Scanned::parse(json.as_str()).ok()
                }
                _ => None,
            };
            let Some(scanned) = scanned else {
                builder.push(value);
                continue;
            };
            let mut members = Vec::new();
            for member in scanned.root().children() {
                let name = member.name().unwrap_or_default();
                let mut text = String::new();
                write_string(&mut text, &name);
                if self.is_the_text(Value::Json(JsonText::trusted(member.source()))) {
                    unchanged.columns.push(name.into_owned());
                    members.push(text + ":null");
                } else {
                    members.push(text + ":" + member.source());
                }
            }
            builder.push(Value::Json(JsonText::trusted(&format!("{{{}}}", members.join(",")))));
        }
        builder.finish()
    }
}
