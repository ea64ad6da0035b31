//! Measures the CPU time of the work that only one thread can do at a time.
//!
//! Its share of all CPU time says how many cores a job could use, even on a machine that has few.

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
        let serial_since = SINCE.get();
        match serial_since {
            None if is_serial => SINCE.set(Some(ThreadTime::now().as_duration())),
            Some(since) if !is_serial => {
                *lock(&self.serial) += ThreadTime::now().as_duration().saturating_sub(since);
                SINCE.set(None);
            }
            // The work stays of the same kind.
            _ => {}
        }
        serial_since.is_some()
    }

    pub fn read(&self) -> Timing {
        Timing {
            serial: *lock(&self.serial),
            total: ProcessTime::now().as_duration().saturating_sub(self.started),
        }
    }
}
