//! Rows in columns, as the host and the plugins pass them to each other.
#![allow(missing_docs)]

mod array;
mod builder;
mod checked;
mod projection;
mod schema;

pub use array::{Array, Raw};
pub use builder::Builder;
pub use projection::Projection;
pub use schema::{ColumnSource, Schema, same_name};

use jsonmill_abi::{Column, Origin, Shared, Values, Viewed};
use jsonmill_json::text;

use crate::{Field, Type, Value};

#[derive(Clone)]
pub struct Batch {
    pub origins: Shared<Origin>,
    pub columns: Vec<Array>,
}

impl Batch {
    #[inline]
    pub fn rows(&self) -> usize {
        self.origins.len()
    }

    /// Whether taking these rows would change nothing.
    pub fn is_all(&self, rows: &[u32]) -> bool {
        rows.len() == self.rows() && rows.iter().zip(0..).all(|(&row, place)| row == place)
    }

    /// The rows in runs whose unchecked or large JSON can be held at once; `None` if that is all of them.
    pub fn bounded_runs(&self) -> Option<Vec<Vec<u32>>> {
        // Checking copies such JSON, and a large document is read whole.
        const RUN_BYTES: usize = 4 << 20;
        let mut heavy = Vec::new();
        for Array(column) in self.columns.iter().filter(|column| column.column_type() == Type::Json) {
            if let Values::Views(views) = &column.values
                && (column.flags & Column::CHECKED == 0 || !column.documents.is_empty())
            {
                heavy.push(views);
            }
        }
        let rows = heavy.first()?.len();
        let mut starts = vec![0];
        let mut bytes = 0;
        for row in 0..rows {
            if bytes >= RUN_BYTES {
                starts.push(row as u32);
                bytes = 0;
            }
            for views in &heavy {
                bytes += match views[row].get() {
                    Viewed::Inline(_) => 0,
                    Viewed::Span(_, span) => span.len(),
                    Viewed::Document(_) => RUN_BYTES,
                };
            }
        }
        starts.push(rows as u32);
        if starts.len() == 2 {
            return None;
        }
        Some(starts.windows(2).map(|run| (run[0]..run[1]).collect()).collect())
    }

    /// Without its first rows.
    pub fn skip(&self, rows: usize) -> Batch {
        self.take(&Vec::from_iter(rows as u32..self.rows() as u32))
    }

    /// The given rows, in that order. Text is shared, not copied.
    pub fn take(&self, rows: &[u32]) -> Batch {
        if self.is_all(rows) {
            return self.clone();
        }
        let origins = Vec::from_iter(rows.iter().map(|&row| self.origins[row as usize])).into();
        Batch { origins, columns: self.columns.iter().map(|column| column.take(rows)).collect() }
    }
}

/// Writes rows as JSON objects.
#[derive(Clone)]
pub struct RowWriter {
    /// Each with the comma before it and the colon after it.
    keys: Vec<String>,
    open: bool,
}

impl RowWriter {
    pub fn new(schema: &Schema) -> RowWriter {
        let key = |(index, field): (usize, &Field)| {
            format!("{}{}:", if index > 0 { "," } else { "" }, text::quote(field.name()))
        };
        RowWriter { keys: schema.fields.iter().enumerate().map(key).collect(), open: schema.open }
    }

    /// The columns must be checked.
    #[inline]
    pub fn write(&self, out: &mut String, columns: &[Array], row: usize) {
        out.push('{');
        for (key, column) in self.keys.iter().zip(columns) {
            out.push_str(key);
            column.get(row).write_json(out);
        }
        if self.open
            && let Value::Json(members) = columns[self.keys.len()].get(row)
            && members.as_str().len() > "{}".len()
        {
            out.push_str(if self.keys.is_empty() { "" } else { "," });
            out.push_str(text::inside_quotes(members.as_str()));
        }
        out.push('}');
    }
}
