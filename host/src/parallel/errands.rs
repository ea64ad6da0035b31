//! Slow work for threads of its own, such as calls to a server, whose results are fetched by number.
//!
//! Errands start strictly in the order in which they were submitted, and only while few enough results are waiting to
//! be fetched. So one errand that takes long lets the others go on for a while, and then bounds their memory.
//!
//! Whoever waits for an errand may therefore wait on those before it, but never on those after it.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::lock;
use crate::{Control, Error, Result};

pub struct Errands<T, U> {
    state: Mutex<ErrandsState<T, U>>,
    /// How many may have started and not been fetched.
    most_unfetched: usize,
    /// Wakes the threads that run errands.
    may_start: Condvar,
    /// Wakes the threads that submit and fetch.
    has_moved: Condvar,
}

struct ErrandsState<T, U> {
    waiting: VecDeque<T>,
    /// How many have started, which is the number of the first that is waiting.
    started: u64,
    unfetched: usize,
    results: HashMap<u64, U>,
    is_closed: bool,
}

impl<T, U> Errands<T, U> {
    pub fn new(most_unfetched: usize) -> Self {
        let state = ErrandsState {
            waiting: VecDeque::new(),
            started: 0,
            unfetched: 0,
            results: HashMap::new(),
            is_closed: false,
        };
        Errands {
            state: Mutex::new(state),
            most_unfetched,
            may_start: Condvar::new(),
            has_moved: Condvar::new(),
        }
    }

    /// Waits until fewer than so many errands are yet to start.
    pub fn wait_for_fewer_than(&self, count: usize, control: &Control) -> Result<()> {
        let mut state = lock(&self.state);
        while state.waiting.len() >= count {
            state = self.wait_for_move(state, control)?;
        }
        Ok(())
    }

    /// Gives the numbers of the errands.
    pub fn submit(&self, errands: impl Iterator<Item = T>) -> Range<u64> {
        let mut state = lock(&self.state);
        let first = state.started + state.waiting.len() as u64;
        state.waiting.extend(errands);
        self.may_start.notify_one();
        first..state.started + state.waiting.len() as u64
    }

    /// Waits for an errand's result. It fails if the errand will never start, or if the run is cancelled.
    pub fn fetch(&self, number: u64, control: &Control) -> Result<U> {
        let mut state = lock(&self.state);
        loop {
            if let Some(result) = state.results.remove(&number) {
                state.unfetched -= 1;
                self.may_start.notify_one();
                return Ok(result);
            }
            if number < state.started {
                // It is under way, and will give its result even if no further one starts.
                control.check()?;
                state = self.sleep(state);
            } else {
                state = self.wait_for_move(state, control)?;
            }
        }
    }

    /// Runs errands on this thread, one after another, until [`close`](Self::close).
    pub fn serve(&self, run: impl Fn(T) -> U) {
        let mut state = lock(&self.state);
        while !state.is_closed {
            if state.unfetched < self.most_unfetched
                && let Some(errand) = state.waiting.pop_front()
            {
                let number = state.started;
                state.started += 1;
                state.unfetched += 1;
                // Each thread that starts wakes the next, so a single errand doesn't wake a thousand.
                if !state.waiting.is_empty() {
                    self.may_start.notify_one();
                }
                self.has_moved.notify_all();
                drop(state);
                let result = run(errand);
                state = lock(&self.state);
                state.results.insert(number, result);
                self.has_moved.notify_all();
            } else {
                state = self.may_start.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    /// No further errand starts.
    pub fn close(&self) {
        lock(&self.state).is_closed = true;
        self.may_start.notify_all();
        self.has_moved.notify_all();
    }

    /// For a thread that needs a further errand to start.
    fn wait_for_move<'s>(
        &self,
        state: MutexGuard<'s, ErrandsState<T, U>>,
        control: &Control,
    ) -> Result<MutexGuard<'s, ErrandsState<T, U>>> {
        control.check()?;
        if state.is_closed {
            return Err(Error::halted());
        }
        Ok(self.sleep(state))
    }

    fn sleep<'s>(&self, state: MutexGuard<'s, ErrandsState<T, U>>) -> MutexGuard<'s, ErrandsState<T, U>> {
        let (state, _) =
            self.has_moved.wait_timeout(state, Control::POLL).unwrap_or_else(PoisonError::into_inner);
        state
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;

    #[test]
    fn errands_run_only_so_far_ahead_of_the_results_that_are_fetched() {
        const AHEAD: u64 = 3;
        let control = Control::default();
        let errands = Errands::new(AHEAD as usize);
        let started = AtomicU64::new(0);
        let double = |number: u64| {
            started.fetch_add(1, Ordering::SeqCst);
            number * 2
        };
        let mut seen = Vec::new();
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| errands.serve(double));
            }
            for number in errands.submit(0..100) {
                let started_before = started.load(Ordering::SeqCst);
                seen.push((number, started_before, errands.fetch(number, &control).unwrap()));
            }
            errands.close();
        });
        for (number, started_before, result) in seen {
            assert_eq!(result, number * 2);
            assert!(started_before <= number + AHEAD);
        }
    }

    #[test]
    fn after_closing_only_the_errands_under_way_give_results() {
        let control = Control::default();
        let errands = Errands::new(10);
        errands.submit(["first", "second"].into_iter());
        errands.serve(|errand| {
            errands.close();
            errand
        });
        assert_eq!(errands.fetch(0, &control).unwrap(), "first");
        assert!(errands.fetch(1, &control).is_err());
    }
}
