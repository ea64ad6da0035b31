//! Gives a step a row again after a fault that may pass.
//!
//! The step stops at that row and returns what it has made of the rows before it. Those go on, and the next attempt
//! starts at the row that has failed, so no other row is seen twice. Giving the whole batch again would be simpler,
//! but would repeat the effects of all rows before the fault.

use std::ops::Range;

use jsonmill_runtime::batch::Batch;
use jsonmill_runtime::driver::{Assembled, Downstream, Rows, Worker, failure};
use jsonmill_runtime::protocol::Failure;

use super::held::{HeldRows, Holder};
use crate::connector::retry::{self, Setback};
use crate::{Control, Result};

/// Rows for one input of a step.
pub struct NumberedRows {
    pub input: usize,
    pub batch: Batch,
    /// How many rows of that input stand before them.
    pub position: u64,
}

impl NumberedRows {
    pub fn part(&self, range: Range<usize>) -> NumberedRows {
        let rows = Vec::from_iter(range.start as u32..range.end as u32);
        NumberedRows {
            input: self.input,
            batch: self.batch.take(&rows),
            position: self.position + range.start as u64,
        }
    }

    fn give_to(
        &self,
        instance: &mut dyn Worker,
        downstream: &mut dyn Downstream,
    ) -> jsonmill_sdk::Result<Assembled> {
        instance.process(Rows { input: self.input, batch: &self.batch, position: self.position }, downstream)
    }

    /// Has the next attempt start at this row, which has met the fault.
    fn set_back_to(&mut self, row: usize, mut fault: Failure, retries: u32) -> Setback<Failure> {
        if row >= self.batch.rows() {
            return Setback::Final(Box::new(fault));
        }
        if row > 0 {
            *self = self.part(row..self.batch.rows());
            // Each row has its own retries.
            fault.has_progressed = true;
        }
        Setback::of_plugin(fault, retries)
    }
}

fn only_failure(failure: Failure) -> Assembled {
    let mut given = Assembled::default();
    given.notes.failure = Some(failure);
    given
}

/// What a call gives when the run wants no more from it.
pub fn stopped() -> Assembled {
    only_failure(Failure { stopped: true, ..Failure::default() })
}

/// Lets rows go downstream during the call, and leaves it to the plugin to take back what a failed row has given.
pub fn process(
    instance: &mut dyn Worker,
    mut rows: NumberedRows,
    downstream: &mut dyn Downstream,
    retries: u32,
    control: &Control,
) -> jsonmill_sdk::Result<Assembled> {
    let outcome = retry::until_done(control, || {
        let mut returned = rows.give_to(instance, downstream);
        let Some(retry) = returned.as_mut().ok().and_then(Assembled::take_retry) else { return Ok(returned) };
        if !downstream.emit(returned) {
            return Ok(Ok(stopped()));
        }
        Err(rows.set_back_to(retry.row, failure(retry.error), retries))
    });
    match outcome {
        Ok(Ok(returned)) => returned,
        Ok(Err(given_up)) => Ok(only_failure(given_up.into_failure())),
        Err(_cancelled) => Ok(stopped()),
    }
}

/// Lets nothing go downstream, so a failed attempt is taken back whole, however much it has given. A failure of the
/// step is in what this gives, after the rows before it.
pub fn process_holding_back(
    instance: &mut dyn Worker,
    mut rows: NumberedRows,
    retries: u32,
    control: &Control,
) -> Result<HeldRows> {
    let mut held = HeldRows::default();
    let outcome = retry::until_done(control, || {
        attempt_holding_back(instance, &mut rows, &mut held, retries, control)
    })?;
    held.returned = match outcome {
        Ok(returned) => returned,
        Err(given_up) => {
            let mut failure = given_up.into_failure();
            // A time-out knows of no row.
            failure.origin.get_or_insert(rows.batch.origins[0].into());
            only_failure(failure)
        }
    };
    Ok(held)
}

fn attempt_holding_back(
    instance: &mut dyn Worker,
    rows: &mut NumberedRows,
    held: &mut HeldRows,
    retries: u32,
    control: &Control,
) -> Result<Assembled, Setback<Failure>> {
    let for_good = |error| Setback::Final(Box::new(failure(error)));
    let start = held.mark();
    let mut holder = Holder { held, control, stop: None };
    let returned = rows.give_to(instance, &mut holder);
    if let Some(error) = holder.stop {
        return Err(for_good(error));
    }
    let mut returned = returned.map_err(for_good)?;
    let Some(fault) = returned.notes.failure.take_if(|failure| failure.retry_after.is_some()) else {
        return Ok(returned);
    };
    // A plugin that can't take back what the row has given names no row, and all of the attempt goes.
    let row = fault.retry_row.unwrap_or(0);
    if row == 0 {
        held.forget_since(start);
    } else {
        held.push(returned).map_err(for_good)?;
    }
    Err(rows.set_back_to(row, fault, retries))
}
