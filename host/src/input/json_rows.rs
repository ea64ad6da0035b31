//! `as_json`: each row of a table as one JSON object, so that all which reads documents can read tables.

use jsonmill_runtime::batch::{Array, Batch, Builder, Schema};
use jsonmill_runtime::protocol::ColumnSource;
use jsonmill_sdk::{Field, JsonText, Settings, Type, Value};

use super::decoded::{Decoded, Refusal};
use crate::Result;
use crate::job::Location;

const COLUMN: &str = "json";

pub struct JsonRows {
    /// By column of the table.
    members: Vec<Member>,
}

struct Member {
    /// As JSON, with the comma before it and the colon after it.
    key: String,
    /// Text that is a [`Literal`] goes without quotes.
    is_unquoted: bool,
}

/// What a cell's text can stand for, if it is written back just so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Literal {
    Number,
    Boolean,
}

impl Literal {
    /// Only plain decimals are numbers. A code such as `007`, `+5` or `12e3` would lose its spelling in a column of
    /// numbers, and so would a zero with a sign.
    pub fn of(text: &str) -> Option<Literal> {
        if text == "true" || text == "false" {
            return Some(Literal::Boolean);
        }
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let has_leading_zero = whole.len() > 1 && whole.starts_with('0');
        let is_negative_zero =
            text.starts_with('-') && unsigned.bytes().all(|byte| matches!(byte, b'0' | b'.'));
        if is_digits(whole) && is_digits(fraction) && !has_leading_zero && !is_negative_zero {
            return Some(Literal::Number);
        }
        None
    }
}

impl JsonRows {
    pub fn plan(table: &Schema, unquoted: &[String], place: &Location) -> Result<JsonRows> {
        let mut members = Vec::new();
        for field in &table.fields {
            let comma = if members.is_empty() { "" } else { "," };
            let key = format!("{comma}{}:", jsonmill_json::text::quote(field.name()));
            members.push(Member { key, is_unquoted: false });
        }
        for name in unquoted {
            let (source, _) = table.find(name).map_err(|error| place.at("unquoted").refuse(error))?;
            // Without a file, the schema is open and any name will do.
            if let ColumnSource::Column(column) = source {
                members[column].is_unquoted = true;
            }
        }
        Ok(JsonRows { members })
    }

    pub fn schema() -> Schema {
        Schema { fields: vec![Field::new(COLUMN, None)], open: false }
    }

    /// A row whose own JSON is broken, or which becomes too large, is refused.
    pub fn apply(&self, decoded: &mut Decoded, settings: &Settings) {
        let Some(table) = decoded.batch.take() else { return };
        let mut flaws = vec![None; table.rows()];
        let mut columns = Vec::new();
        for column in table.columns {
            columns.push(column.checked(settings, |row, error| flaws[row] = Some(error)));
        }
        // Whoever reads an object validates it, since it is a level deeper than the values that have been.
        let mut objects = Builder::new(Type::Json).unchecked();
        let mut origins = Vec::new();
        let mut object = String::new();
        for (row, &origin) in table.origins.iter().enumerate() {
            object.clear();
            self.write(&columns, row, &mut object);
            match flaws[row].take().or_else(|| settings.check_size(object.len() as u64).err()) {
                Some(error) => decoded.refusals.push(Refusal { origin, error, row: object.clone() }),
                None => {
                    objects.push(Value::Json(JsonText::trusted(&object)));
                    origins.push(origin);
                }
            }
        }
        decoded.refusals.sort_by_key(|refusal| refusal.origin.record);
        if !origins.is_empty() {
            decoded.batch = Some(Batch { origins: origins.into(), columns: vec![objects.finish()] });
        }
    }

    fn write(&self, columns: &[Array], row: usize, object: &mut String) {
        object.push('{');
        for (member, column) in self.members.iter().zip(columns) {
            object.push_str(&member.key);
            match column.get(row) {
                Value::String(text) if member.is_unquoted && Literal::of(text).is_some() => {
                    object.push_str(text)
                }
                value => value.write_json(object),
            }
        }
        object.push('}');
    }
}

#[test]
fn only_text_that_is_written_back_the_same_is_a_literal() {
    for number in ["0", "7", "-7", "19.90", "0.5", "-0.01", "123456789012345678901234567890"] {
        assert_eq!(Literal::of(number), Some(Literal::Number), "{number}");
    }
    assert_eq!(Literal::of("false"), Some(Literal::Boolean));
    for text in [
        "", "-", "007", "+5", "1.", ".5", "1.2.3", "12e3", " 5", "5 ", "-0", "-0.0", "True", "null", "1,5",
        "٣",
    ] {
        assert_eq!(Literal::of(text), None, "{text}");
    }
}
