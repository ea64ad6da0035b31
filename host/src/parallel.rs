//! Small tools for sharing work among threads.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// Most waits here last less than a chunk takes, and far less than falling asleep and waking costs.
pub const SPIN: Duration = Duration::from_micros(200);
/// Deep paths and filters recurse, within stated limits.
const STACK_BYTES: usize = 16 << 20;

/// A panic elsewhere has already failed the run, so a poisoned lock needs no second report.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let mut started = None;
    loop {
        match mutex.try_lock() {
            Ok(guard) => return guard,
            Err(TryLockError::WouldBlock) if started.get_or_insert_with(Instant::now).elapsed() < SPIN => {
                pause()
            }
            Err(_) => return mutex.lock().unwrap_or_else(PoisonError::into_inner),
        }
    }
}

pub fn pause() {
    (0..16).for_each(|_| std::hint::spin_loop());
    std::thread::yield_now();
}

pub fn unlock<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on this thread and on as many others as the system grants, up to `threads` in all.
pub fn on_threads(threads: usize, work: impl Fn() + Sync) {
    std::thread::scope(|scope| {
        for _ in 1..threads {
            let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, &work);
        }
        work();
    });
}

/// Takes items from `next` one at a time, maps them on all threads, and gives the results to `take`
/// in order. It stops at the first error in that order.
pub fn map_in_order<T, U>(
    threads: usize,
    next: impl FnMut() -> Result<Option<T>> + Send,
    map: impl Fn(T) -> Result<U> + Sync,
    take: impl FnMut(U) -> Result<()> + Send,
) -> Result<()> {
    let (source, sink, turned) = (Mutex::new((Some(next), 0)), Mutex::new((take, 0, Ok(()))), Condvar::new());
    on_threads(threads, || {
        loop {
            let mut source = lock(&source);
            let Some(next) = &mut source.0 else { return };
            let item = Error::catch(next).transpose();
            if !matches!(item, Some(Ok(_))) {
                source.0 = None;
            }
            let (Some(item), turn) = (item, source.1) else { return };
            source.1 += 1;
            drop(source);

            let mapped = item.and_then(|item| Error::catch(|| map(item)));
            let (started, mut guard) = (Instant::now(), lock(&sink));
            while guard.1 != turn && started.elapsed() < SPIN {
                drop(guard);
                pause();
                guard = lock(&sink);
            }
            let mut sink =
                turned.wait_while(guard, |sink| sink.1 != turn).unwrap_or_else(PoisonError::into_inner);
            if sink.2.is_ok() {
                sink.2 = mapped.and_then(|mapped| Error::catch(|| (sink.0)(mapped)));
            }
            sink.1 += 1;
            turned.notify_all();
            if sink.2.is_err() {
                return;
            }
        }
    });
    unlock(sink).2
}
