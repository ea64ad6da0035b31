//! Arrow record batches as an input's rows, whether they come from a file or from a caller.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use jsonmill_abi::Origin;

use super::supply::{Cut, CutRecords, Reader, Share};
use super::{Context, Decoded, Refusal};
use crate::arrow::Importer;
use crate::{Error, Result};

/// Few enough that a batch of large documents stays small.
pub const ARROW_BATCH_ROWS: usize = 512;

/// The libraries panic at some damage. This stands before their words then.
pub const DAMAGED: &str = "the file is damaged";

pub type RecordBatches = Box<dyn RecordBatchReader + Send>;

pub struct ArrowBatches {
    /// For messages.
    name: String,
    batches: RecordBatches,
    /// What is left of a batch that was too large to deal out whole.
    rest: Option<RecordBatch>,
    importer: Arc<Importer>,
}

impl ArrowBatches {
    pub fn new(name: &str, batches: RecordBatches, importer: Arc<Importer>) -> Self {
        ArrowBatches { name: name.to_owned(), batches, rest: None, importer }
    }
}

impl Reader for ArrowBatches {
    fn next(&mut self, context: &Context) -> Result<Option<Box<dyn Share>>> {
        if self.rest.is_none() {
            let read = Error::catch_expected(DAMAGED, || self.batches.next().transpose().map_err(Error::run));
            self.rest = read.map_err(|error| Error::reading(&self.name, error))?;
        }
        let Some(batch) = self.rest.take() else { return Ok(None) };
        let rows = batch.num_rows().min(context.batch_rows).min(ARROW_BATCH_ROWS);
        if rows < batch.num_rows() {
            self.rest = Some(batch.slice(rows, batch.num_rows() - rows));
        }
        let records = ArrowRows { batch: batch.slice(0, rows), importer: self.importer.clone() };
        Ok(Some(Box::new(Cut(Box::new(records)))))
    }
}

struct ArrowRows {
    batch: RecordBatch,
    importer: Arc<Importer>,
}

impl CutRecords for ArrowRows {
    fn count(&self) -> usize {
        self.batch.num_rows()
    }

    fn decode(self: Box<Self>, first: Origin) -> Decoded {
        let mut origins = Vec::with_capacity(self.count());
        let mut refusals = Vec::new();
        let columns = self.importer.import(&self.batch, |index, verdict| {
            let origin = Origin { record: first.record + index as u64, ..first };
            match verdict {
                Ok(()) => origins.push(origin),
                Err((error, row)) => refusals.push(Refusal { origin, error, row }),
            }
        });
        Decoded::new(origins, columns, refusals)
    }
}
