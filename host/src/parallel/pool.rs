//! The threads of one run, and the chores that any of them may do.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::stopwatch::{Stopwatch, Timing};
use super::{Line, lock, unlock};
use crate::{Error, Result};

/// Deep paths and filters recurse, within stated limits.
const STACK_BYTES: usize = 16 << 20;
/// Past this, whoever adds a chore does the oldest ones first.
const WAITING_BYTES: usize = 16 << 20;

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
    running: usize,
    sleepers: usize,
    failure: Option<Error>,
}

impl Pool {
    pub fn new(threads: usize, is_timed: bool) -> Pool {
        let (crews, chores, changed) = Default::default();
        Pool { threads: threads.max(1), crews, chores, changed, stopwatch: is_timed.then(Stopwatch::start) }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn timing(&self) -> Option<Timing> {
        self.stopwatch.as_ref().map(Stopwatch::read)
    }

    /// Marks work that only one thread can do at a time.
    pub fn alone<T>(&self, work: impl FnOnce() -> T) -> T {
        self.timed(true, work)
    }

    fn timed<T>(&self, is_serial: bool, work: impl FnOnce() -> T) -> T {
        let Some(stopwatch) = &self.stopwatch else { return work() };
        let before = stopwatch.switch(is_serial);
        let result = work();
        stopwatch.switch(before);
        result
    }

    /// Runs `own` here and `other` on each of `helpers` further threads, or on none if the system grants none.
    fn beside<T>(&self, helpers: usize, other: impl Fn() + Sync, own: impl FnOnce() -> T) -> T {
        let hire =
            || ThreadPoolBuilder::new().num_threads(self.threads - 1).stack_size(STACK_BYTES).build().ok();
        let crew = if helpers == 0 { None } else { lock(&self.crews).pop().or_else(hire) };
        let Some(crew) = crew else { return own() };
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

    /// Runs `work` on this thread and on others, `most` in all at the most.
    pub fn spread(&self, most: usize, work: impl Fn() + Sync) {
        self.timed(false, || self.beside(most.min(self.threads).saturating_sub(1), &work, &work));
    }

    /// Runs `work` here, while the other threads do the chores that it leaves.
    pub fn with_helpers<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_done = AtomicBool::new(false);
        let serve = || self.work_until(|_| is_done.load(Ordering::Relaxed));
        self.beside(self.threads - 1, serve, || {
            let result = Error::catch(work);
            is_done.store(true, Ordering::Relaxed);
            self.announce(&lock(&self.chores));
            result
        })
    }

    /// Takes items from `next` one at a time, maps them on up to `most` threads, and gives the results to
    /// `take` in order. It stops at the first error in that order.
    pub fn map_in_order<T, U: Send>(
        &self,
        most: usize,
        next: impl FnMut() -> Result<Option<T>> + Send,
        map: impl Fn(T) -> Result<U> + Sync,
        take: impl FnMut(U) -> Result<()> + Send,
    ) -> Result<()> {
        const RESULT_BYTES: usize = 1 << 20;
        let source = Mutex::new(Some(next));
        let line = Line::default();
        let has_failed = AtomicBool::new(false);
        let take = Mutex::new(take);
        let outcome = Mutex::new(Ok(()));
        let draw = || {
            let mut source = lock(&source);
            let item =
                Error::catch(source.as_mut().filter(|_| !has_failed.load(Ordering::Relaxed))?).transpose();
            if !matches!(item, Some(Ok(_))) {
                *source = None;
            }
            item.map(|item| (item, line.append()))
        };
        let finish = |mapped: Result<U>| {
            if !has_failed.load(Ordering::Relaxed)
                && let Err(error) = mapped.and_then(|mapped| Error::catch(|| lock(&take)(mapped)))
            {
                has_failed.store(true, Ordering::Relaxed);
                *lock(&outcome) = Err(error);
            }
        };
        self.spread(most, || {
            while let Some((item, ticket)) = self.alone(draw) {
                let mapped = item.and_then(|item| Error::catch(|| map(item)));
                line.hand_in(ticket, mapped, RESULT_BYTES, |mapped| self.alone(|| finish(mapped)));
                self.help();
                // Nothing cancels this line.
                let _ = line.hold_back(ticket);
            }
        });
        unlock(outcome)
    }

    /// Leaves work that holds `bytes` to whichever thread is free. Chores start in order, and may not wait
    /// for one another. The first failure ends them all, and [`check`](Self::check) gives it.
    pub fn defer(&self, bytes: usize, work: impl FnOnce() -> Result<()> + Send + 'static) {
        let mut chores = lock(&self.chores);
        chores.waiting.push_back(Chore { bytes, work: Box::new(work) });
        chores.waiting_bytes += bytes;
        self.announce(&chores);
        drop(chores);
        self.work_until(|chores| chores.waiting_bytes <= WAITING_BYTES);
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

    pub fn check(&self) -> Result<()> {
        lock(&self.chores).failure.clone().map_or(Ok(()), Err)
    }

    fn announce(&self, chores: &MutexGuard<'_, Chores>) {
        if chores.sleepers > 0 {
            self.changed.notify_all();
        }
    }

    fn work_until(&self, is_done: impl Fn(&Chores) -> bool) {
        let mut chores = lock(&self.chores);
        while !is_done(&chores) {
            let Some(Chore { bytes, work }) = chores.waiting.pop_front() else {
                chores.sleepers += 1;
                chores = self.changed.wait(chores).unwrap_or_else(PoisonError::into_inner);
                chores.sleepers -= 1;
                continue;
            };
            let is_wanted = chores.failure.is_none();
            chores.waiting_bytes -= bytes;
            chores.running += 1;
            drop(chores);
            let result = self.timed(false, move || if is_wanted { Error::catch(work) } else { Ok(()) });
            chores = lock(&self.chores);
            chores.running -= 1;
            chores.failure = chores.failure.take().or(result.err());
            self.announce(&chores);
        }
    }
}

#[test]
fn results_keep_their_order_up_to_the_first_error() {
    let pool = Pool::new(4, false);
    let mut numbers = 0..1000;
    let mut taken = Vec::new();
    let map = |number| if number % 700 == 699 { Err(Error::run(number)) } else { Ok(number) };
    let take = |number| {
        taken.push(number);
        Ok(())
    };
    assert_eq!(pool.map_in_order(4, || Ok(numbers.next()), map, take).unwrap_err().message, "699");
    assert_eq!(taken, Vec::from_iter(0..699));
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
