//! Keeps all that a call gives until the call has succeeded, and until its rows are due.
//!
//! Rows that have gone downstream can't be taken back, and a call that is tried again would give them twice. One row
//! may give any number of rows, as when it pages through an API. So what the call sends ahead waits in a spool, and
//! only what it returns stays in memory.

use std::collections::BTreeMap;
use std::ops::Range;

use jsonmill_runtime::driver::{Assembled, Downstream, Part};

use crate::spool::Queue;
use crate::{Control, Result};

#[derive(Default)]
pub struct HeldRows {
    /// By port.
    queues: BTreeMap<usize, Queue>,
    sent_ahead: Vec<SpooledRows>,
    pub returned: Assembled,
}

/// What a step has sent ahead at one time.
struct SpooledRows {
    /// For each port that has rows: the places of their batches in its queue.
    batches: Vec<(usize, Range<usize>)>,
    /// The rejects and the notes.
    rest: Assembled,
}

impl HeldRows {
    pub fn is_success(&self) -> bool {
        let mut all = self.sent_ahead.iter().map(|spooled| &spooled.rest).chain([&self.returned]);
        all.all(|given| given.notes.failure.is_none())
    }

    /// A point to go back to with [`forget_since`](Self::forget_since).
    pub fn mark(&self) -> usize {
        self.sent_ahead.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        self.sent_ahead.truncate(mark);
    }

    pub fn push(&mut self, mut given: Assembled) -> jsonmill_sdk::Result<()> {
        // The notes say at which rows of a batch records start, so such a batch must come back in one piece.
        let must_stay_whole = !given.notes.record_starts.is_empty();
        let mut batches = Vec::new();
        for (port, batch) in given.ports.drain(..) {
            let queue = self.queues.entry(port).or_default();
            let first = queue.batches();
            let pushed = if must_stay_whole { queue.push_whole(&batch) } else { queue.push(&batch) };
            pushed.map_err(jsonmill_sdk::Error::fail)?;
            batches.push((port, first..queue.batches()));
        }
        self.sent_ahead.push(SpooledRows { batches, rest: given });
        Ok(())
    }

    /// Gives `send` all that was sent ahead, in order, and then gives what the call has returned.
    pub fn release(self, mut send: impl FnMut(Assembled) -> Result<()>) -> Result<Assembled> {
        for SpooledRows { batches, mut rest } in self.sent_ahead {
            for (port, places) in batches {
                for place in places.clone() {
                    let batch = self.queues[&port].peek(place)?;
                    // The notes may hold a failure, so they go with each port's last batch.
                    if place + 1 == places.end {
                        rest.ports.push((port, batch));
                    } else {
                        send(Assembled { ports: vec![(port, batch)], ..Assembled::default() })?;
                    }
                }
            }
            send(rest)?;
        }
        Ok(self.returned)
    }
}

/// Stands in for the rest of the plan during one attempt at a call.
pub struct Holder<'a> {
    pub held: &'a mut HeldRows,
    pub control: &'a Control,
    /// Why no more rows are wanted: the spool has failed, or the step has broken its contract.
    pub stop: Option<jsonmill_sdk::Error>,
}

impl Downstream for Holder<'_> {
    fn is_cancelled(&self) -> bool {
        self.control.is_cancelled()
    }

    fn emit(&mut self, rows: jsonmill_sdk::Result<Assembled>) -> bool {
        if self.stop.is_some() {
            return false;
        }
        let has_failed = rows.as_ref().is_ok_and(|rows| rows.notes.failure.is_some());
        self.stop = rows.and_then(|rows| self.held.push(rows)).err();
        self.stop.is_none() && !has_failed && !self.is_cancelled()
    }

    /// One after another, since other threads have other rows.
    fn run_parts(&mut self, count: u64, part: Part<'_>) -> bool {
        (0..count).all(|number| {
            let rows = part(number, self);
            self.emit(rows)
        })
    }
}
