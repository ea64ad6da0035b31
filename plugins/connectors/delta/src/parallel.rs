//! Work on several files at once.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use jsonmill_sdk::Result;

/// Each holds a row group that it reads, one that it writes, and a part of an upload: about 50 MiB in all.
const THREADS: usize = 2;

/// Gives the results in the order of the tasks. After a failure no further task is begun.
pub fn each<T: Sync, R: Send>(tasks: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let results = Mutex::new(Vec::new());
    let work_on = || {
        loop {
            let place = next.fetch_add(1, Ordering::Relaxed);
            let Some(task) = tasks.get(place) else { return };
            let result = work(task);
            if result.is_err() {
                next.store(tasks.len(), Ordering::Relaxed);
            }
            locked(&results).push((place, result));
        }
    };
    thread::scope(|scope| {
        for _ in 1..THREADS.min(tasks.len()) {
            scope.spawn(work_on);
        }
        work_on();
    });
    let mut results = std::mem::take(&mut *locked(&results));
    results.sort_by_key(|&(place, _)| place);
    results.into_iter().map(|(_, result)| result).collect()
}

/// A panic ends the transaction, so what it has left in a mutex is at most cleared away.
pub fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
