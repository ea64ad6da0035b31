//! The memory that all writers of a run share.

use std::sync::atomic::{AtomicUsize, Ordering};

const BYTES: usize = 64 << 20;

/// An output that gets its share keeps its file open and writes as the rows come. Any other leaves its rows
/// in the spool and is written after the last row, one file at a time. Both ways give the same bytes.
#[derive(Default)]
pub struct Budget {
    granted: AtomicUsize,
}

impl Budget {
    pub fn grant(&self, bytes: usize) -> bool {
        let more = |granted: usize| Some(granted + bytes).filter(|&granted| granted <= BYTES);
        self.granted.fetch_update(Ordering::Relaxed, Ordering::Relaxed, more).is_ok()
    }
}
