//! Gathers what many threads have exported into batches with the bounds that an [`Exporter`](super::Exporter)
//! would have given them.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};

use super::export::{BATCH_BYTES, BATCH_ROWS, Layout};
use super::measured::Measured;
use crate::Result;

/// Each part costs some hundred bytes for each column, however few rows it has.
const MOST_LOOSE_PARTS: usize = 128;

/// One batch, not yet joined.
#[derive(Default)]
pub struct Parts {
    pub parts: Vec<RecordBatch>,
    pub bytes: usize,
}

impl Parts {
    pub fn column(&self, column: usize) -> Vec<ArrayRef> {
        self.parts.iter().map(|part| part.column(column).clone()).collect()
    }
}

impl From<RecordBatch> for Parts {
    fn from(batch: RecordBatch) -> Parts {
        Parts { bytes: batch.get_array_memory_size(), parts: vec![batch] }
    }
}

pub struct Gatherer {
    layout: Arc<Layout>,
    batch: Parts,
    rows: usize,
    /// How many of the first parts are joined ones.
    joined: usize,
}

impl Gatherer {
    pub fn new(layout: Arc<Layout>) -> Gatherer {
        Gatherer { layout, batch: Parts::default(), rows: 0, joined: 0 }
    }

    /// Gives `take` each batch that these rows fill.
    pub fn push(&mut self, measured: Measured, mut take: impl FnMut(Parts) -> Result<()>) -> Result<()> {
        // The first row that no batch has yet, and the bytes before it.
        let mut first = 0;
        let mut before = 0;
        while first < measured.rows() {
            let ends = &measured.ends[first..];
            let fitting = ends.partition_point(|end| self.batch.bytes + (end - before) < BATCH_BYTES);
            // The row that reaches the limit still belongs to the batch.
            let rows = (fitting + 1).min(BATCH_ROWS - self.rows).min(ends.len());
            let is_whole = rows == measured.rows();
            self.batch.parts.push(if is_whole {
                measured.batch.clone()
            } else {
                measured.batch.slice(first, rows)
            });
            self.batch.bytes += ends[rows - 1] - before;
            self.rows += rows;
            first += rows;
            before = ends[rows - 1];
            if self.rows == BATCH_ROWS || self.batch.bytes >= BATCH_BYTES {
                self.flush().map_or(Ok(()), &mut take)?;
            }
        }
        if self.batch.parts.len() - self.joined > MOST_LOOSE_PARTS {
            let loose = self.batch.parts.split_off(self.joined);
            self.batch.parts.push(self.layout.join(&loose)?);
            self.joined += 1;
        }
        Ok(())
    }

    /// The rows that wait, if any do.
    pub fn flush(&mut self) -> Option<Parts> {
        self.rows = 0;
        self.joined = 0;
        let batch = std::mem::take(&mut self.batch);
        if batch.parts.is_empty() { None } else { Some(batch) }
    }
}
