//! The threads of one run, and the chores that any of them may do.
//!
//! Work is shared in two ways. [`Pool::spread`] runs one loop on many threads, each of which claims its own pieces.
//! [`Pool::defer`] leaves a *chore*, such as compressing a block, which a thread does between two such pieces.
//!
//! No thread steals work while it waits. It would be waiting for its turn in a line, and the stolen work could need
//! a later turn in the same line, which would never come.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::lock;
use super::stopwatch::{Stopwatch, Timing};
use crate::{Error, Result};

/// Deep paths and filters recurse, within stated limits.
const STACK_BYTES: usize = 16 << 20;
/// Past this, whoever adds a chore does the oldest ones first.
const MOST_WAITING_BYTES: usize = 16 << 20;

/// For a thread beside the pool's that runs plugins too.
pub fn new_thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}

pub struct Pool {
    threads: usize,
    /// Sets of idle threads. Work that spreads again, such as a large record among many, takes a further
    /// set, since the threads of the first wait for that record where they stand.
    crews: Mutex<Vec<ThreadPool>>,
    chores: Mutex<Chores>,
    changed: Condvar,
    stopwatch: Option<Stopwatch>,
}

struct Chore {
    bytes: usize,
    work: Box<dyn FnOnce() -> Result<()> + Send>,
}

#[derive(Default)]
struct Chores {
    waiting: VecDeque<Chore>,
    waiting_bytes: usize,
    /// How many threads are in a chore.
    running: usize,
    sleepers: usize,
    failure: Option<Error>,
}

impl Pool {
    pub fn new(threads: usize, is_timed: bool) -> Pool {
        Pool {
            threads: threads.max(1),
            crews: Mutex::default(),
            chores: Mutex::default(),
            changed: Condvar::new(),
            stopwatch: if is_timed { Some(Stopwatch::start()) } else { None },
        }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn timing(&self) -> Option<Timing> {
        self.stopwatch.as_ref().map(Stopwatch::read)
    }

    /// Marks work that only one thread can do at a time. It takes no lock, and only tells the stopwatch.
    pub fn alone<T>(&self, work: impl FnOnce() -> T) -> T {
        self.timed(true, work)
    }

    fn timed<T>(&self, is_serial: bool, work: impl FnOnce() -> T) -> T {
        let Some(stopwatch) = &self.stopwatch else { return work() };
        let was_serial = stopwatch.switch(is_serial);
        let result = work();
        stopwatch.switch(was_serial);
        result
    }

    /// Runs `own` here and `other` on each of `helpers` further threads, or on none if the system grants none.
    fn beside<T>(&self, helpers: usize, other: impl Fn() + Sync, own: impl FnOnce() -> T) -> T {
        if helpers == 0 {
            return own();
        }
        let Some(crew) = self.idle_crew() else { return own() };
        let result = crew.in_place_scope(|scope| {
            // Unlike a spawned job, a broadcast one can't be stolen by a thread that is waiting inside another.
            scope.spawn_broadcast(|_, thread| {
                if thread.index() < helpers {
                    other();
                }
            });
            own()
        });
        lock(&self.crews).push(crew);
        result
    }

    fn idle_crew(&self) -> Option<ThreadPool> {
        if let Some(crew) = lock(&self.crews).pop() {
            return Some(crew);
        }
        // The thread that asks for a crew works too.
        ThreadPoolBuilder::new().num_threads(self.threads - 1).stack_size(STACK_BYTES).build().ok()
    }

    /// Runs `work` on this thread and on others, up to `most_threads` in all, and waits for them.
    pub fn spread(&self, most_threads: usize, work: impl Fn() + Sync) {
        let helpers = most_threads.min(self.threads).saturating_sub(1);
        self.timed(false, || self.beside(helpers, &work, &work));
    }

    /// Runs `work` here, while the other threads do the chores that it leaves.
    pub fn with_helpers<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_done = AtomicBool::new(false);
        let serve = || self.work_until(|_| is_done.load(Ordering::Relaxed));
        self.beside(self.threads - 1, serve, || {
            // The helpers must be let go after a panic too.
            let result = Error::catch(work);
            is_done.store(true, Ordering::Relaxed);
            self.wake_sleepers(&lock(&self.chores));
            result
        })
    }

    /// Leaves work that holds `bytes` to whichever thread is free. Chores start in order, and may not wait
    /// for one another. The first failure ends them all, and [`check`](Self::check) gives it.
    pub fn defer(&self, bytes: usize, work: impl FnOnce() -> Result<()> + Send + 'static) {
        let mut chores = lock(&self.chores);
        chores.waiting.push_back(Chore { bytes, work: Box::new(work) });
        chores.waiting_bytes += bytes;
        self.wake_sleepers(&chores);
        drop(chores);
        self.work_until(|chores| chores.waiting_bytes <= MOST_WAITING_BYTES);
    }

    /// Does the chores that wait.
    pub fn help(&self) {
        self.work_until(|chores| chores.waiting.is_empty());
    }

    /// Waits for all chores. It must not be called from one.
    pub fn settle(&self) -> Result<()> {
        self.work_until(|chores| chores.waiting.is_empty() && chores.running == 0);
        self.check()
    }

    /// Drops the chores that a failed run has left, and with them the files that they hold.
    pub fn abandon(&self) {
        self.fail(Error::halted());
        let _ = self.settle();
    }

    pub fn fail(&self, error: Error) {
        lock(&self.chores).failure.get_or_insert(error);
    }

    /// Gives the first failure of a chore, if there has been one.
    pub fn check(&self) -> Result<()> {
        lock(&self.chores).failure.clone().map_or(Ok(()), Err)
    }

    fn wake_sleepers(&self, chores: &MutexGuard<'_, Chores>) {
        if chores.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    /// Does chores, or sleeps while there are none.
    fn work_until(&self, is_done: impl Fn(&Chores) -> bool) {
        let mut chores = lock(&self.chores);
        while !is_done(&chores) {
            let Some(Chore { bytes, work }) = chores.waiting.pop_front() else {
                chores.sleepers += 1;
                chores = self.changed.wait(chores).unwrap_or_else(PoisonError::into_inner);
                chores.sleepers -= 1;
                continue;
            };
            // After a failure a chore is only dropped, but outside the lock, as that may remove a file.
            let is_wanted = chores.failure.is_none();
            chores.waiting_bytes -= bytes;
            chores.running += 1;
            drop(chores);
            let result = self.timed(false, move || if is_wanted { Error::catch(work) } else { Ok(()) });
            chores = lock(&self.chores);
            chores.running -= 1;
            if let Err(error) = result {
                chores.failure.get_or_insert(error);
            }
            self.wake_sleepers(&chores);
        }
    }
}

#[test]
fn spreading_again_and_again_starts_no_further_threads() {
    let pool = Pool::new(3, false);
    let seen = Mutex::new(std::collections::HashSet::new());
    for _ in 0..50 {
        pool.spread(3, || _ = lock(&seen).insert(std::thread::current().id()));
    }
    assert_eq!(lock(&seen).len(), 3);
}
