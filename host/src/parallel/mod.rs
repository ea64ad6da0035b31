//! Sharing work among threads: one [`Pool`] for a run, and a [`Line`] wherever results need an order.

mod errands;
mod idle;
mod in_order;
mod line;
mod pool;
mod stopwatch;

use std::sync::{Mutex, PoisonError};

pub use errands::Errands;
pub use idle::Idle;
pub use jsonmill_runtime::lock;
pub use line::{Line, Ticket};
pub use pool::{Pool, new_thread};
pub use stopwatch::Timing;

/// Takes the value out of a mutex that no other thread has any more.
pub fn unlock<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}
