//! Counts the errors after which the reader has had to start again.
//!
//! The host counts only the faults since the last record. But between two attempts at a damaged batch other
//! partitions give messages, so the host alone would go on for ever.

use std::time::{Duration, Instant};

use jsonmill_sdk::Error;

/// A connection that has lasted so long has got past whatever ended the one before it.
const RECOVERY: Duration = Duration::from_secs(60);
const LONGEST_WAIT_SECONDS: u64 = 30;

pub struct Setbacks {
    retries: u32,
    count: u32,
    last_start: Instant,
}

impl Setbacks {
    pub fn new(retries: u32) -> Setbacks {
        Setbacks { retries, count: 0, last_start: Instant::now() }
    }

    pub fn note_start(&mut self) {
        self.last_start = Instant::now();
    }

    /// Gives the error for the host, which is transient until the retries are used up.
    pub fn count(&mut self, cause: &Error) -> Error {
        if self.last_start.elapsed() >= RECOVERY {
            self.count = 0;
        }
        self.count += 1;
        if self.count <= self.retries {
            // As the host's own waits, these start at a quarter of a second and double.
            let seconds = 2u64.saturating_pow(self.count) / 8;
            return Error::fail(cause).retry_after(seconds.min(LONGEST_WAIT_SECONDS));
        }
        if self.count == 1 {
            Error::fail(cause)
        } else {
            Error::fail(format!("{cause} (tried {} times)", self.count))
        }
    }
}
