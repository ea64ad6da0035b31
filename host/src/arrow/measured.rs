//! A record batch that knows where each of its rows ends.

use arrow_array::RecordBatch;

/// With that, batches can be cut at the same rows whichever threads have exported them.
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
