//! The rows that a step has rejected, and the form that they take on its port `rejected`.

use crate::batch::{Array, Batch, ColumnSource, Projection, Schema};
use crate::{Field, Type};

/// Input rows, with a code and a message for each.
pub struct Rejected {
    pub input: usize,
    pub rows: Batch,
    /// The step's document column was still as its input had given it.
    pub was_unchecked: bool,
    pub codes: Array,
    pub messages: Array,
}

impl Rejected {
    const ADDED: [&str; 2] = ["error_code", "error_message"];

    /// Puts the two added items among a row's own, in place of any of the same name.
    fn arrange<T>(input: &Schema, mut own: Vec<T>, added: [T; 2]) -> Vec<T> {
        let hidden = own.split_off(input.fields.len());
        for (name, item) in Rejected::ADDED.into_iter().zip(added) {
            match input.fields.iter().position(|field| field.name() == name) {
                Some(index) => own[index] = item,
                None => own.push(item),
            }
        }
        own.extend(hidden);
        own
    }

    /// The columns of the port `rejected`.
    pub fn schema(input: &Schema) -> Schema {
        let added = Rejected::ADDED.map(|name| Field::new(name, Some(Type::String)));
        Schema { fields: Rejected::arrange(input, input.fields.clone(), added), open: input.open }
    }

    /// The rows of the port `rejected`.
    pub fn into_batch(mut self, input: &Schema) -> Batch {
        if input.open {
            let members = ColumnSource::Members {
                except: Vec::new(),
                replaced: Rejected::ADDED.map(str::to_owned).into(),
            };
            self.rows = Projection::new((0..input.fields.len()).map(ColumnSource::Column).chain([members]))
                .apply(&self.rows);
        }
        Batch {
            origins: self.rows.origins,
            columns: Rejected::arrange(input, self.rows.columns, [self.codes, self.messages]),
        }
    }
}
