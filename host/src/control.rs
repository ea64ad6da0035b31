//! The handle by which a signal, Python or a progress bar reaches a run.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use crate::{Error, Result};

/// Lets another thread watch a run and stop it.
#[derive(Debug, Default)]
pub struct Control {
    cancelled: AtomicBool,
    /// The run is reading an input that may never end, and commits as it goes.
    can_drain: AtomicBool,
    is_draining: AtomicBool,
    bytes_read: AtomicU64,
    records_read: AtomicU64,
}

impl Control {
    /// How long any wait may last before it looks at [`is_cancelled`](Self::is_cancelled) again.
    pub const POLL: Duration = Duration::from_millis(25);

    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Has the run commit what it has read and succeed. `false` if it can't end so, or has been asked before.
    pub fn drain(&self) -> bool {
        self.can_drain.load(Ordering::Relaxed) && !self.is_draining.swap(true, Ordering::Relaxed)
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    pub(crate) fn allow_draining(&self, is_allowed: bool) {
        self.can_drain.store(is_allowed, Ordering::Relaxed);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    pub(crate) fn count_bytes(&self, bytes: usize) {
        self.bytes_read.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    pub(crate) fn count_records(&self, records: usize) {
        self.records_read.fetch_add(records as u64, Ordering::Relaxed);
    }

    /// The bytes, as stored, and the records read so far.
    pub fn progress(&self) -> (u64, u64) {
        (self.bytes_read.load(Ordering::Relaxed), self.records_read.load(Ordering::Relaxed))
    }
}
