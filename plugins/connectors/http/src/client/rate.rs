//! The option `requests_per_second`.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use jsonmill_sdk::{Error, Result, lock};

/// A job can't be stopped while a request waits for its turn, so that wait must have an end.
const LEAST_RATE: f64 = 0.001;

/// Spaces the starts of requests evenly. It allows no burst, so the limit holds however a server counts.
pub struct RateLimit {
    interval: Option<Duration>,
    next_start: Mutex<Instant>,
}

impl RateLimit {
    pub fn plan(requests_per_second: Option<f64>) -> Result<RateLimit> {
        let interval = match requests_per_second {
            None => None,
            Some(rate) if rate >= LEAST_RATE => Some(Duration::from_secs_f64(1.0 / rate)),
            Some(_) => {
                return Err(Error::option(
                    "requests_per_second",
                    format!("it must be at least {LEAST_RATE}"),
                ));
            }
        };
        Ok(RateLimit { interval, next_start: Mutex::new(Instant::now()) })
    }

    /// Returns when a request may start. `prepare` runs last within the turn: a token that it fetches is then
    /// fresh, and the requests that wait for that token don't all start at once.
    pub fn start<T>(&self, prepare: impl FnOnce() -> T) -> T {
        let Some(interval) = self.interval else { return prepare() };
        let mut next_start = lock(&self.next_start);
        std::thread::sleep(next_start.saturating_duration_since(Instant::now()));
        let prepared = prepare();
        *next_start = Instant::now() + interval;
        prepared
    }
}
