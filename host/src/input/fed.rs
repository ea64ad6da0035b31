//! Rows that a caller gives in place of an input's files.

use std::sync::{Arc, Mutex};

use arrow_array::RecordBatchReader;
use jsonmill_abi::Origin;
use jsonmill_sdk::batch::{Batch, Schema};
use jsonmill_sdk::{Field, Settings, Type};

use super::format::{ArrowBatches, JSON_FAMILY, Planned, apply_types, format_of, named};
use super::supply::{Cut, Reader, Records, RowSupply, Share};
use super::{Context, Decoded};
use crate::Result;
use crate::arrow::Importer;
use crate::job::{Location, file};
use crate::parallel::lock;
use crate::repair::Repairs;

pub enum Feed {
    Arrow(Box<dyn RecordBatchReader + Send>),
    /// Each row keeps the line of its origin.
    Rows(Schema, Batches),
}

pub type Batches = Box<dyn Iterator<Item = Result<Batch>> + Send>;

impl Feed {
    pub(super) fn plan(
        self,
        options: &file::Input,
        place: &Location,
        settings: &Settings,
        repairs: Option<Arc<Repairs>>,
    ) -> Result<Planned> {
        let (schema, reader): (_, Box<dyn Reader>) = match self {
            Feed::Rows(schema, batches) => (schema, Box::new(batches)),
            Feed::Arrow(batches) => {
                let fields = crate::arrow::fields_of(&batches.schema());
                let mut schema = Schema { fields, open: false };
                let path = options.path.as_ref().and_then(|path| path.as_slice().first());
                let format = named(options, place)?.or(path.map(|path| format_of(path)));
                if format.is_none_or(|format| format.family == JSON_FAMILY) {
                    take_for_json(&mut schema.fields, options);
                }
                let conversions = apply_types(&mut schema, options, place, settings)?;
                let importer =
                    Importer { fields: schema.fields.clone(), conversions, repairs, is_by_position: true };
                let reader = ArrowBatches::new("the input stream", batches, Arc::new(importer));
                (schema, Box::new(reader))
            }
        };
        Ok(Planned::new(schema, Fed(Mutex::new(Some(reader)))))
    }
}

/// The rows stand for the files, so they get the column that those would have given.
fn take_for_json(fields: &mut [Field], options: &file::Input) {
    let name = options.column.as_deref().unwrap_or("json");
    let is_only = fields.len() == 1 && options.path.is_some();
    for field in fields {
        let is_named = field.name() == name && field.column_type() == Type::String;
        if is_named || (is_only && matches!(field.column_type(), Type::String | Type::Json)) {
            *field = Field::new(name, None);
        }
    }
}

#[derive(Default)]
pub struct Fed(Mutex<Option<Box<dyn Reader>>>);

impl RowSupply for Fed {
    fn open(&self, _part: usize, _context: &Context) -> Result<Option<Box<dyn Reader>>> {
        Ok(lock(&self.0).take())
    }
}

impl Reader for Batches {
    fn next(&mut self, _context: &Context) -> Result<Option<Box<dyn Share>>> {
        Ok(Iterator::next(self).transpose()?.map(|batch| Box::new(Cut(Box::new(batch))) as _))
    }
}

impl Records for Batch {
    fn count(&self) -> usize {
        self.rows()
    }

    fn decode(self: Box<Self>, first: Origin) -> Decoded {
        let origins = self.origins.iter().zip(first.record..);
        let origins = origins.map(|(given, record)| Origin { record, line: given.line, ..first }).collect();
        Decoded::new(origins, self.columns, Vec::new())
    }
}
