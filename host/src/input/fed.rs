//! Rows that a caller gives in place of an input's files.

use std::sync::Arc;

use arrow_array::RecordBatchReader;
use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Batch, Schema};
use jsonmill_sdk::{Field, Settings, Type};

use super::arrow_batches::ArrowBatches;
use super::columns::apply_types;
use super::format::{InputFormats, PlannedInput, RecordKind};
use super::shared_keys::SharedKeys;
use super::supply::{Cut, CutRecords, OnePart, Reader, Share};
use super::{Context, Decoded};
use crate::Result;
use crate::arrow::Importer;
use crate::job::{Location, file};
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
        formats: &InputFormats,
        place: &Location,
        settings: &Settings,
        repairs: Option<Arc<Repairs>>,
    ) -> Result<PlannedInput> {
        let batches = match self {
            Feed::Rows(schema, batches) => {
                return Ok(PlannedInput::new(schema, OnePart::new(Box::new(batches))));
            }
            Feed::Arrow(batches) => batches,
        };
        let keys = SharedKeys::of(options, place)?;
        let mut schema = Schema { fields: crate::arrow::fields_of(&batches.schema()), open: false };
        let path = options.paths().first().map_or("-", String::as_str);
        if formats.of_file(path, options, place)?.record_kind() == RecordKind::Document {
            take_for_json(
                &mut schema.fields,
                keys.column.as_deref().unwrap_or("json"),
                options.path.is_some(),
            );
        }
        let conversions = apply_types(&mut schema, &keys.types, place, settings)?;
        let importer = Importer { fields: schema.fields.clone(), conversions, repairs, is_by_position: true };
        let reader = ArrowBatches::new("the input stream", batches, Arc::new(importer));
        Ok(PlannedInput::new(schema, OnePart::new(Box::new(reader))))
    }
}

/// The rows stand for files of documents, so they get the column of this name that those would have given.
fn take_for_json(fields: &mut [Field], name: &str, has_path: bool) {
    let is_only = fields.len() == 1 && has_path;
    for field in fields {
        let is_named = field.name() == name && field.column_type() == Type::String;
        if is_named || (is_only && matches!(field.column_type(), Type::String | Type::Json)) {
            *field = Field::new(name, None);
        }
    }
}

impl Reader for Batches {
    fn next(&mut self, _context: &Context) -> Result<Option<Box<dyn Share>>> {
        Ok(Iterator::next(self).transpose()?.map(|batch| Box::new(Cut(Box::new(batch))) as _))
    }
}

impl CutRecords for Batch {
    fn count(&self) -> usize {
        self.rows()
    }

    fn decode(self: Box<Self>, first: Origin) -> Decoded {
        let origins = self.origins.iter().zip(first.record..);
        let origins = origins.map(|(given, record)| Origin { record, line: given.line, ..first }).collect();
        Decoded::new(origins, self.columns, Vec::new())
    }
}
