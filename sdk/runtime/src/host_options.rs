//! How the host calls a step that waits for others: what a job sets in `host = { .. }`, or a step as its defaults.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Each is `None` if it isn't set.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostOptions {
    /// How many calls are under way at once.
    pub concurrency: Option<usize>,
    /// How often a row is tried again.
    pub retries: Option<u32>,
    /// How long one call may take.
    pub timeout_seconds: Option<f64>,
}

impl HostOptions {
    /// Takes from `defaults` each option that isn't set.
    pub fn or(self, defaults: HostOptions) -> HostOptions {
        HostOptions {
            concurrency: self.concurrency.or(defaults.concurrency),
            retries: self.retries.or(defaults.retries),
            timeout_seconds: self.timeout_seconds.or(defaults.timeout_seconds),
        }
    }

    /// A time too long to be held is no limit.
    pub fn timeout(self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.timeout_seconds?).ok()
    }
}
