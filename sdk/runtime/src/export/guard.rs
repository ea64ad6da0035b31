//! Turns a panic into an error while it is still inside the plugin. At the boundary it would end
//! the process.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use jsonmill_abi::Delivery;

use crate::protocol::Notes;
use crate::{Error, Result};

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
    static PLACE: Cell<String> = const { Cell::new(String::new()) };
}

pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            // The job's error tells of the panic, so it is printed here only for its backtrace.
            if !GUARDED.get() || Backtrace::capture().status() == BacktraceStatus::Captured {
                previous(panic);
            }
            PLACE.set(panic.location().map(|place| format!(" at {place}")).unwrap_or_default());
        }));
    });
    let outer = GUARDED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    GUARDED.set(outer);
    result.unwrap_or_else(|payload| {
        let text =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        let mut error =
            Error::fail(format!("the plugin panicked{}: {}", PLACE.take(), text.unwrap_or("no message")));
        error.0.is_panic = true;
        // Dropping the payload could panic again.
        std::mem::forget(payload);
        Err(error)
    })
}

/// For the whole of a call that gives rows, the SDK's own part included.
pub fn guard_delivery(work: impl FnOnce() -> Delivery) -> Delivery {
    guard(|| Ok(work())).unwrap_or_else(failed)
}

pub fn failed(error: Error) -> Delivery {
    Delivery { notes: Notes { failure: Some(*error.0), ..Notes::default() }.encode(), ..Delivery::default() }
}
