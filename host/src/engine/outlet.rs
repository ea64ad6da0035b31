//! Takes what a step gives, and sends it on.
//!
//! The rows that a call returns go on in the wave that made the call. But one input row may give any number of rows,
//! so a step can also send rows ahead during the call. Each such batch becomes a child wave, which the same thread
//! carries to the outputs before the call goes on. That keeps memory fixed without a queue.

use std::ops::Range;
use std::sync::Mutex;

use jsonmill_runtime::driver::{Assembled, Downstream, Part, Rejected};
use jsonmill_runtime::protocol::{ColumnSource, Failure};
use jsonmill_sdk::Code;

use super::Engine;
use super::rejects::{Reject, tell_input};
use super::shown_row::with_broken_json_as_strings;
use super::wave::{Wave, stage_of};
use crate::id::NodeId;
use crate::parallel::{lock, unlock};
use crate::plan::Step;
use crate::plugins::calls;
use crate::{Error, Result};

impl Engine<'_> {
    /// Puts what a step has given into a wave. If the step has failed after these rows, so does this.
    pub(super) fn deliver(&self, node: NodeId, step: &Step, given: Assembled, wave: &mut Wave) -> Result<()> {
        let Assembled { ports, rejected, mut notes } = given;
        for (port, batch) in ports {
            self.put(wave, step.ports[port], batch);
        }
        for (&port, starts) in step.ports.iter().zip(std::mem::take(&mut notes.record_starts)) {
            wave.record_starts[port] = starts;
        }
        if let Some(rejected) = rejected {
            // The port `rejected` has the main input's columns, so it can't take a side input's rows.
            if rejected.input == 0 && self.plan.ports[step.rejected_port()].is_read {
                self.divert(node, step, rejected, wave);
            } else {
                self.reject(node, step, &rejected, &notes.lines_down, wave);
            }
        }
        let failure = notes.failure.take();
        wave.payload.notes.push((node, notes));
        match failure {
            Some(failure) => Err(self.explain(step, failure, wave)),
            None => Ok(()),
        }
    }

    fn explain(&self, step: &Step, failure: Failure, wave: &mut Wave) -> Error {
        if failure.stopped {
            // The step was told to stop, for a reason that is no fault of its own.
            return self.context.control.check().err().unwrap_or_else(Error::halted);
        }
        wave.payload.failed_at = failure.origin.map(Into::into);
        let place = wave.payload.failed_at.and_then(|origin| self.plan.place(origin));
        step.failure(failure.message, place)
    }

    /// Sends rejected rows on through the port `rejected`, as the job reads that.
    fn divert(&self, node: NodeId, step: &Step, mut rejected: Rejected, wave: &mut Wave) {
        for row in 0..rejected.rows.rows() {
            let code = rejected.codes.get(row).text().unwrap_or_default();
            wave.payload.diverted_codes.push((node, code.into_owned()));
            tell_input(self.plan, &rejected.rows, row);
        }
        rejected.rows = with_broken_json_as_strings(rejected.rows, &self.plan.settings);
        let schema = &self.plan.ports[step.main()].schema;
        self.put(wave, step.rejected_port(), rejected.into_batch(schema));
    }

    /// `lines_down` says for each row how many lines below the start of its document the rejected part starts.
    fn reject(&self, node: NodeId, step: &Step, rejected: &Rejected, lines_down: &[u64], wave: &mut Wave) {
        let schema = &self.plan.ports[step.sources[rejected.input]].schema;
        // JSON that a step has written has lost the lines of the file.
        let has_lines_of_file = rejected.input == 0
            && rejected.was_unchecked
            && matches!(step.layout().document, Some(ColumnSource::Column(_)));
        for row in 0..rejected.rows.rows() {
            let message = rejected.messages.get(row).text().unwrap_or_default();
            let error = jsonmill_sdk::Error::reject(Code::BAD_ROW, message);
            let mut reject = Reject::of_row(self.plan, node, schema, &rejected.rows, row, error);
            reject.code = rejected.codes.get(row).text().unwrap_or_default().into_owned();
            if has_lines_of_file {
                reject.lines_down = lines_down.get(row).copied().unwrap_or(0);
            }
            wave.payload.rejects.push(reject);
        }
    }
}

/// The rest of the plan, as one call of a step sees it.
pub struct Outlet<'a, 'p> {
    engine: &'a Engine<'p>,
    node: NodeId,
    step: &'a Step,
    wave: &'a mut Wave,
    /// Why the step was told that no more rows are wanted. It holds even if the step goes on.
    stop: Option<Error>,
}

/// The children that [`Outlet::send_children`] has yet to make.
struct UnbornChildren {
    numbers: Range<u64>,
    stop: Option<Error>,
}

impl<'a, 'p> Outlet<'a, 'p> {
    pub fn new(engine: &'a Engine<'p>, node: NodeId, step: &'a Step, wave: &'a mut Wave) -> Self {
        Outlet { engine, node, step, wave, stop: None }
    }

    /// Makes one call of the step, and gives the rows that it returns.
    pub fn serve(
        mut self,
        call: impl FnOnce(&mut dyn Downstream) -> jsonmill_sdk::Result<Assembled>,
    ) -> Result<Assembled> {
        let step = self.step;
        let returned = calls::inside(&step.label, || call(&mut self));
        match self.stop {
            Some(stop) => Err(stop),
            None => returned.map_err(|error| step.failure(error, None)),
        }
    }

    /// Carries rows through the rest of the plan in a child wave.
    pub fn send_ahead(&mut self, given: jsonmill_sdk::Result<Assembled>) -> Result<()> {
        let mut child = self.engine.child_of(self.wave.ticket);
        let delivered = match given {
            Ok(given) => Error::catch(|| self.engine.deliver(self.node, self.step, given, &mut child)),
            Err(error) => Err(self.step.failure(error, None)),
        };
        self.move_earlier_rejects_to(&mut child);
        self.engine.carry(child, Some(self.node), delivered)
    }

    /// Rejects are written in the order of their records. So what earlier nodes have rejected of the child's
    /// records, or of records before those, can't wait for the parent.
    fn move_earlier_rejects_to(&mut self, child: &mut Wave) {
        let mut reached = child.payload.failed_at;
        for batch in child.batches.values().flatten() {
            reached = reached.max(batch.origins.last().copied());
        }
        reached = reached.max(child.payload.rejects.last().map(|reject| reject.origin));
        let Some(reached) = reached else { return };
        let earlier = self.wave.payload.rejects.extract_if(.., |reject| reject.origin <= reached);
        child.payload.rejects.extend(earlier);
    }

    /// Makes `count` children, on up to `most_threads` threads. `fill` gets each with its number, and puts the
    /// step's rows into it. They are written in the order of their numbers.
    pub fn send_children(
        &self,
        count: u64,
        most_threads: usize,
        fill: impl Fn(u64, &mut Wave) -> Result<()> + Sync,
    ) -> Result<()> {
        let Outlet { engine, node, .. } = *self;
        let parent = self.wave.ticket;
        let pool = &engine.context.pool;
        let threads = most_threads.min(pool.threads()).min(count as usize);
        if threads > 1 {
            // Only the first wave in line takes further threads, or each thread could take as many again.
            let after_all_nodes = stage_of(engine.plan.nodes.next_id());
            engine.line.wait_turn(parent, after_all_nodes)?;
        }

        let unborn = Mutex::new(UnbornChildren { numbers: 0..count, stop: None });
        let next_child = || {
            let mut unborn = lock(&unborn);
            if unborn.stop.is_some() {
                return None;
            }
            // The ticket is drawn under the same lock as the number, so the two orders agree.
            let number = unborn.numbers.next()?;
            Some((number, engine.child_of(parent)))
        };
        pool.spread(threads, || {
            while let Some((number, mut child)) = next_child() {
                let filled = Error::catch(|| fill(number, &mut child));
                if let Err(stop) = engine.carry(child, Some(node), filled) {
                    lock(&unborn).stop = Some(stop);
                }
            }
        });
        unlock(unborn).stop.map_or(Ok(()), Err)
    }
}

impl Downstream for Outlet<'_, '_> {
    fn is_cancelled(&self) -> bool {
        self.engine.context.control.is_cancelled()
    }

    fn emit(&mut self, rows: jsonmill_sdk::Result<Assembled>) -> bool {
        if self.stop.is_none() {
            self.stop = self.send_ahead(rows).err();
        }
        self.stop.is_none()
    }

    fn run_parts(&mut self, count: u64, part: Part<'_>) -> bool {
        let Outlet { engine, node, step, .. } = *self;
        let fill = |number, child: &mut Wave| {
            let outlet = Outlet::new(engine, node, step, child);
            let returned = outlet.serve(|downstream| part(number, downstream))?;
            engine.deliver(node, step, returned, child)
        };
        if self.stop.is_none() {
            self.stop = self.send_children(count, usize::MAX, fill).err();
        }
        self.stop.is_none()
    }
}
