//! The one loop that tries work again after a fault that may pass: for steps, connectors and commits.
//!
//! A plugin only says that a fault may pass, and never waits itself. So `retries` means the same everywhere, and
//! every wait ends at once when the run is cancelled.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use jsonmill_runtime::protocol::Failure;

use crate::{Control, Result};

/// With the waits below, this outlasts an outage of about eight seconds, such as a server's restart.
pub const DEFAULT_RETRIES: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// Waits double up to this, so that a service that is back is found soon.
const LONGEST_OWN_WAIT: Duration = Duration::from_secs(30);
/// A server that asks for more patience fails the job, which would otherwise seem to hang.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(600);
/// Each wait is longer by a random share of up to this, so that calls that have failed together don't return together.
const JITTER: f64 = 0.25;

/// Why an attempt has not succeeded. The cause is boxed, as a plugin's failure is large.
pub enum Setback<E> {
    Final(Box<E>),
    Passing {
        cause: Box<E>,
        /// How often such a fault is tried again.
        retries: u32,
        /// What the other side has asked for.
        least_wait: Duration,
        /// Part of the work has succeeded since the last fault, so this one counts as the first.
        has_progressed: bool,
    },
}

impl Setback<Failure> {
    /// The plugin's failure says whether it may pass.
    pub fn of_plugin(failure: Failure, retries: u32) -> Self {
        let failure = Box::new(failure);
        let Some(seconds) = failure.retry_after else { return Setback::Final(failure) };
        let has_progressed = failure.has_progressed;
        Setback::Passing { cause: failure, retries, least_wait: Duration::from_secs(seconds), has_progressed }
    }
}

/// The last fault of work that is not tried again.
pub struct GivenUp<E> {
    pub cause: Box<E>,
    /// To append to the cause's message. It may be empty.
    remark: String,
}

impl GivenUp<Failure> {
    pub fn into_failure(mut self) -> Failure {
        self.cause.message += &self.remark;
        *self.cause
    }
}

/// Makes attempts until one succeeds, fails for good or has used up its retries. The outer error says that the run
/// was cancelled during a wait.
pub fn until_done<T, E>(
    control: &Control,
    attempt: impl FnMut() -> Result<T, Setback<E>>,
) -> Result<Result<T, GivenUp<E>>> {
    until_done_with_waits(|time| wait_unless(|| false, time, control), attempt)
}

/// As [`until_done`], with another way to let the time between attempts pass.
pub fn until_done_with_waits<T, E>(
    mut wait: impl FnMut(Duration) -> Result<()>,
    mut attempt: impl FnMut() -> Result<T, Setback<E>>,
) -> Result<Result<T, GivenUp<E>>> {
    let give_up = |cause, remark| Ok(Err(GivenUp { cause, remark }));
    let mut retried = 0;
    loop {
        match attempt() {
            Ok(value) => return Ok(Ok(value)),
            Err(Setback::Final(cause)) => return give_up(cause, String::new()),
            Err(Setback::Passing { cause, retries, least_wait, has_progressed }) => {
                if has_progressed {
                    retried = 0;
                }
                if least_wait > LONGEST_ASKED_WAIT {
                    return give_up(cause, format!("; it asks for a wait of {} s", least_wait.as_secs()));
                }
                if retries == 0 {
                    return give_up(cause, String::new());
                }
                if retried >= retries {
                    return give_up(cause, format!(" (tried {} times)", u64::from(retried) + 1));
                }
                wait(back_off(retried).max(least_wait))?;
                retried += 1;
            }
        }
    }
}

/// Sleeps for so long, unless the wait is over sooner. It fails if the run is cancelled.
pub fn wait_unless(is_over: impl Fn() -> bool, time: Duration, control: &Control) -> Result<()> {
    let end = Instant::now() + time;
    while Instant::now() < end && !is_over() {
        control.check()?;
        std::thread::sleep(Control::POLL);
    }
    Ok(())
}

/// The wait after this many earlier ones.
fn back_off(earlier_waits: u32) -> Duration {
    let doubled = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(earlier_waits));
    // Each `RandomState` has other keys, which is random enough for this.
    let random_share = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
    doubled.min(LONGEST_OWN_WAIT).mul_f64(1.0 + JITTER * random_share)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy(seconds: u64) -> Failure {
        Failure { message: "busy".to_owned(), retry_after: Some(seconds), ..Failure::default() }
    }

    /// Has the attempts fail in these ways and then succeed. Gives the waits, and the message if it has given up.
    fn meet(faults: Vec<Failure>, retries: u32) -> (Vec<Duration>, Option<String>) {
        let mut faults = faults.into_iter();
        let mut waits = Vec::new();
        let note_wait = |time| {
            waits.push(time);
            Ok(())
        };
        let attempt = || faults.next().map_or(Ok(()), |fault| Err(Setback::of_plugin(fault, retries)));
        let given_up = until_done_with_waits(note_wait, attempt).unwrap().err();
        (waits, given_up.map(|given_up| given_up.into_failure().message))
    }

    #[test]
    fn waits_double_up_to_a_limit() {
        let (waits, message) = meet(vec![busy(0); 40], 40);
        assert_eq!(message, None);
        for (place, least) in
            [(0, FIRST_WAIT), (1, FIRST_WAIT * 2), (2, FIRST_WAIT * 4), (39, LONGEST_OWN_WAIT)]
        {
            assert!((least..=least.mul_f64(1.0 + JITTER)).contains(&waits[place]), "{waits:?}");
        }
    }

    #[test]
    fn the_last_fault_says_how_often_it_was_tried() {
        assert_eq!(meet(vec![busy(0); 3], 2).1.unwrap(), "busy (tried 3 times)");
        assert_eq!(meet(vec![busy(0)], 0).1.unwrap(), "busy");
        assert_eq!(
            meet(vec![Failure { retry_after: None, ..busy(0) }], 5),
            (vec![], Some("busy".to_owned()))
        );
    }

    #[test]
    fn a_wait_that_is_asked_for_is_kept_unless_it_is_too_long() {
        assert_eq!(meet(vec![busy(7)], 1), (vec![Duration::from_secs(7)], None));
        assert_eq!(meet(vec![busy(601)], 1).1.unwrap(), "busy; it asks for a wait of 601 s");
    }

    #[test]
    fn progress_starts_the_count_afresh() {
        let after_progress = Failure { has_progressed: true, ..busy(0) };
        assert_eq!(meet(vec![busy(0), busy(0), after_progress, busy(0)], 2).1, None);
    }
}
