//! Sharing work among threads: one [`Pool`] for a run, and a [`Line`] wherever results need an order.

mod idle;
mod in_order;
mod line;
mod pool;
mod stopwatch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use idle::Idle;
pub use line::{Line, Ticket};
pub use pool::Pool;
pub use stopwatch::Timing;

/// A panic elsewhere has already failed the run, so a poisoned lock needs no second report.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the value out of a mutex that no other thread has any more.
pub fn unlock<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}
