//! What a step that waits for a server declares, and learns of the job's `host = { .. }`.

use std::time::Duration;

use super::Plan;

impl Plan {
    /// Has so many rows in the step at once, unless the job sets another `host.concurrency`. Each is in a clone of its
    /// own, on a thread of its own, so the step may block. It has no effect on a step that needs its rows in order.
    pub fn default_concurrency(&mut self, rows: usize) {
        self.layout.host_defaults.concurrency = Some(rows);
    }

    /// How often a row is tried again after [`Error::transient`](crate::Error::transient), unless the job sets
    /// `host.retries`.
    pub fn default_retries(&mut self, retries: u32) {
        self.layout.host_defaults.retries = Some(retries);
    }

    /// How long one call may take before the job fails, unless the job sets `host.timeout_seconds`. When the time is
    /// up, [`Output::check_cancelled`](crate::Output::check_cancelled) fails in that call.
    pub fn default_timeout(&mut self, timeout: Duration) {
        self.layout.host_defaults.timeout_seconds = Some(timeout.as_secs_f64());
    }

    /// With concurrency, retries or a time-out, each call has one row. This allows more, for a step that sends
    /// several in one request. `concurrency` and the time-out then count such calls.
    pub fn batch_rows(&mut self, most_rows: usize) {
        self.layout.rows_per_call = Some(most_rows);
    }

    /// The most clones that are in a call at once, if the job or [`default_concurrency`](Self::default_concurrency)
    /// has set that. What they share, such as a pool of connections, goes behind an `Arc`.
    pub fn concurrency(&self) -> Option<usize> {
        self.host_options.or(self.layout.host_defaults).concurrency
    }

    /// How long one call may take, if the job or [`default_timeout`](Self::default_timeout) has set that.
    pub fn timeout(&self) -> Option<Duration> {
        self.host_options.or(self.layout.host_defaults).timeout()
    }
}
