//! A path that never matches is most likely misspelt, so the step watches each, and warns at the end.

use std::sync::atomic::{AtomicBool, Ordering};

/// Notes across all threads whether a path ever matched.
pub struct Watch {
    seen: AtomicBool,
    /// What to tell the user.
    pub label: String,
}

impl Watch {
    pub fn new(label: String) -> Watch {
        Watch { seen: AtomicBool::new(false), label }
    }

    #[inline]
    pub fn is_seen(&self) -> bool {
        self.seen.load(Ordering::Relaxed)
    }

    /// Reads first, so that threads don't fight over the cache line.
    #[inline]
    pub fn see(&self) {
        if !self.is_seen() {
            self.seen.store(true, Ordering::Relaxed);
        }
    }
}
