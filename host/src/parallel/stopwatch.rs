//! Measures the CPU time of the work that only one thread can do at a time.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};

use super::lock;

#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub serial: Duration,
    pub total: Duration,
}

// This thread's CPU time when it began the serial work that it is in.
thread_local!(static SINCE: Cell<Option<Duration>> = const { Cell::new(None) });

pub struct Stopwatch {
    serial: Mutex<Duration>,
    started: Duration,
}

impl Stopwatch {
    pub fn start() -> Stopwatch {
        Stopwatch { serial: Mutex::default(), started: ProcessTime::now().as_duration() }
    }

    /// Says what kind of work this thread does from now on, and gives whether it was serial so far.
    pub fn switch(&self, is_serial: bool) -> bool {
        let since = SINCE.get();
        if is_serial != since.is_some() {
            let now = ThreadTime::now().as_duration();
            *lock(&self.serial) += now.saturating_sub(since.unwrap_or(now));
            SINCE.set(is_serial.then_some(now));
        }
        since.is_some()
    }

    pub fn read(&self) -> Timing {
        Timing {
            serial: *lock(&self.serial),
            total: ProcessTime::now().as_duration().saturating_sub(self.started),
        }
    }
}
