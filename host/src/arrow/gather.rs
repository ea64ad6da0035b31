//! Gathers what many threads have exported into batches with the bounds that an [`Exporter`](super::Exporter)
//! would have given them.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};

use super::export::{BATCH_BYTES, BATCH_ROWS, Layout};
use crate::Result;

/// Each part costs some hundred bytes for each column, however few rows it has.
const MOST_LOOSE_PARTS: usize = 128;

pub struct Measured {
    pub(super) batch: RecordBatch,
    /// For each row, the bytes up to its end.
    pub(super) ends: Vec<usize>,
}

impl Measured {
    pub fn rows(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }
}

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
        let mut first = 0;
        let mut before = 0;
        while first < measured.rows() {
            let ends = &measured.ends[first..];
            let fitting = ends.partition_point(|end| self.batch.bytes + (end - before) < BATCH_BYTES);
            let rows = (fitting + 1).min(BATCH_ROWS - self.rows).min(ends.len());
            let is_whole = rows == measured.rows();
            self.batch.parts.push(if is_whole {
                measured.batch.clone()
            } else {
                measured.batch.slice(first, rows)
            });
            self.batch.bytes += ends[rows - 1] - before;
            self.rows += rows;
            (first, before) = (first + rows, ends[rows - 1]);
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
        (self.rows, self.joined) = (0, 0);
        Some(std::mem::take(&mut self.batch)).filter(|batch| !batch.parts.is_empty())
    }
}
