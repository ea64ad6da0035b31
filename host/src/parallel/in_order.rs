//! Maps items on many threads, and takes the results in the order of the items.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::line::{Line, Ticket};
use super::pool::Pool;
use super::{lock, unlock};
use crate::{Error, Result};

/// What a result is taken to hold, since items are chunks of about this size. It bounds how many may wait.
const RESULT_BYTES: usize = 1 << 20;

impl Pool {
    /// Takes items from `next` one at a time, maps them on up to `most_threads` threads, and gives the results to
    /// `take` in order. It stops at the first error in that order.
    pub fn map_in_order<T, U: Send>(
        &self,
        most_threads: usize,
        next: impl FnMut() -> Result<Option<T>> + Send,
        map: impl Fn(T) -> Result<U> + Sync,
        take: impl FnMut(U) -> Result<()> + Send,
    ) -> Result<()> {
        let line = Line::default();
        // `None` once it has ended or failed.
        let next = Mutex::new(Some(next));
        let take = Mutex::new(take);
        let has_failed = AtomicBool::new(false);
        let outcome = Mutex::new(Ok(()));

        let draw = || -> Option<(Result<T>, Ticket)> {
            let mut next = lock(&next);
            if has_failed.load(Ordering::Relaxed) {
                return None;
            }
            let item = Error::catch(next.as_mut()?).transpose();
            if !matches!(item, Some(Ok(_))) {
                *next = None;
            }
            // The ticket is drawn under the same lock as the item, so the two orders agree.
            Some((item?, line.append()))
        };
        let take_due = |mapped: Result<U>| {
            if has_failed.load(Ordering::Relaxed) {
                return;
            }
            let taken = mapped.and_then(|result| Error::catch(|| lock(&take)(result)));
            if taken.is_err() {
                has_failed.store(true, Ordering::Relaxed);
                *lock(&outcome) = taken;
            }
        };
        self.spread(most_threads, || {
            while let Some((item, ticket)) = self.alone(draw) {
                let mapped = item.and_then(|item| Error::catch(|| map(item)));
                line.hand_in(ticket, mapped, RESULT_BYTES, |due| self.alone(|| take_due(due)));
                self.help();
                // Nothing cancels this line.
                let _ = line.hold_back(ticket);
            }
        });
        unlock(outcome)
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
