//! Takes what a step gives, and sends it on.

use std::fmt::Display;
use std::sync::Mutex;

use jsonmill_sdk::Code;
use jsonmill_sdk::driver::{Assembled, Downstream, Part, Rejected};
use jsonmill_sdk::protocol::{Notes, Source};

use super::rejects::{Reject, readable, tell_input};
use super::{Engine, Wave};
use crate::id::NodeId;
use crate::parallel::lock;
use crate::plan::Step;
use crate::plugins::calls;
use crate::{Error, Result};

pub fn failure_of(step: &Step, cause: impl Display, place: Option<String>) -> Error {
    let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
    Error::run(format!("{} failed{place}: {cause}", step.label))
}

impl Engine<'_> {
    /// Puts what a step gave into a wave.
    pub(super) fn deliver(&self, node: NodeId, step: &Step, given: Assembled, wave: &mut Wave) -> Result<()> {
        let Assembled { ports, rejected, mut notes } = given;
        ports.into_iter().for_each(|(port, batch)| self.put(wave, step.ports[port], batch));
        if let Some(rejected) = rejected {
            self.reject(node, step, rejected, &notes, wave);
        }
        for (&port, starts) in step.ports.iter().zip(std::mem::take(&mut notes.record_starts)) {
            wave.record_starts[port] = starts;
        }
        let failure = notes.failure.take();
        wave.payload.notes.push((node, notes));
        match failure {
            None => Ok(()),
            Some(failure) if failure.stopped => self.context.control.check().and(Err(Error::halted())),
            Some(failure) => {
                wave.payload.failed_at = failure.origin.map(Into::into);
                Err(failure_of(
                    step,
                    failure.message,
                    wave.payload.failed_at.and_then(|origin| self.plan.place(origin)),
                ))
            }
        }
    }

    fn reject(&self, node: NodeId, step: &Step, mut rejected: Rejected, notes: &Notes, wave: &mut Wave) {
        let schema = &self.plan.ports[step.sources[rejected.input]].schema;
        let is_main = rejected.input == 0;
        if is_main && self.plan.ports[step.rejected_port()].is_read {
            let codes =
                (0..rejected.rows.rows()).map(|row| rejected.codes.get(row).text().unwrap_or_default());
            wave.payload.diverted.extend(codes.map(|code| (node, code.into_owned())));
            for row in 0..rejected.rows.rows() {
                tell_input(self.plan, &rejected.rows, row);
            }
            rejected.rows = readable(rejected.rows, &self.plan.settings);
            return self.put(wave, step.rejected_port(), rejected.into_batch(schema));
        }
        // JSON that a step has written has lost its lines.
        let is_as_read =
            is_main && rejected.was_unchecked && matches!(step.layout().document, Some(Source::Column(_)));
        let lines_down = if is_as_read { &notes.lines_down[..] } else { &[] };
        wave.payload.rejects.extend((0..rejected.rows.rows()).map(|row| {
            let [code, message] = [&rejected.codes, &rejected.messages]
                .map(|column| column.get(row).text().unwrap_or_default());
            let error = jsonmill_sdk::Error::reject(Code::BAD_ROW, message);
            Reject {
                code: code.into_owned(),
                lines_down: lines_down.get(row).copied().unwrap_or(0),
                ..Reject::of_row(self.plan, node, schema, &rejected.rows, row, error)
            }
        }));
    }
}

/// What lies after one step, as one call of it sees it.
pub struct Outlet<'a, 'p> {
    engine: &'a Engine<'p>,
    node: NodeId,
    step: &'a Step,
    wave: &'a mut Wave,
    /// Why the step was told to stop. It holds even if the step goes on.
    stop: Option<Error>,
}

impl<'a, 'p> Outlet<'a, 'p> {
    pub fn new(engine: &'a Engine<'p>, node: NodeId, step: &'a Step, wave: &'a mut Wave) -> Self {
        Outlet { engine, node, step, wave, stop: None }
    }

    /// Makes one call of the step.
    pub fn serve(
        mut self,
        call: impl FnOnce(&mut dyn Downstream) -> jsonmill_sdk::Result<Assembled>,
    ) -> Result<Assembled> {
        let step = self.step;
        let given = calls::inside(&step.label, || call(&mut self));
        self.stop.map_or_else(|| given.map_err(|error| failure_of(step, error, None)), Err)
    }

    /// Sends rows ahead of the wave, as a child.
    pub fn send(&mut self, given: jsonmill_sdk::Result<Assembled>) -> Result<()> {
        let given = given.map_err(|error| failure_of(self.step, error, None));
        let mut child = self.engine.child_of(self.wave.ticket);
        let delivered = Error::catch(|| self.engine.deliver(self.node, self.step, given?, &mut child));
        // What earlier steps rejected of these records must not come after what later ones do.
        let last_rows = child.batches.values().flatten().filter_map(|batch| batch.origins.last().copied());
        let last_reject = child.payload.rejects.last().map(|reject| reject.origin);
        let reached = last_rows.chain(last_reject).chain(child.payload.failed_at).max();
        let earlier = self.wave.payload.rejects.extract_if(.., |reject| Some(reject.origin) <= reached);
        child.payload.rejects.extend(earlier);
        self.engine.carry(child, Some(self.node), delivered)
    }

    /// Has `fill` put the step's rows into each of `count` children, on up to `threads` threads.
    pub fn spread(
        &self,
        count: u64,
        threads: usize,
        fill: impl Fn(u64, &mut Wave) -> Result<()> + Sync,
    ) -> Result<()> {
        let engine = self.engine;
        let node = self.node;
        let parent = self.wave.ticket;
        let threads = threads.min(engine.context.pool.threads()).min(count as usize);
        if threads > 1 {
            // Only the first wave in line spreads out. The threads of later ones wait for it meanwhile.
            engine.line.wait_turn(parent, super::wave::stage(engine.plan.nodes.next_id()))?;
        }
        let next = Mutex::new(Ok(0..count));
        engine.context.pool.spread(threads, || {
            // The ticket is drawn under the same lock as the number, so the two orders agree.
            let draw = || lock(&next).as_mut().ok()?.next().map(|number| (number, engine.child_of(parent)));
            while let Some((number, mut child)) = draw() {
                let filled = Error::catch(|| fill(number, &mut child));
                if let Err(stop) = engine.carry(child, Some(node), filled) {
                    *lock(&next) = Err(stop);
                }
            }
        });
        lock(&next).clone().map(drop)
    }
}

impl Downstream for Outlet<'_, '_> {
    fn is_cancelled(&self) -> bool {
        self.engine.context.control.is_cancelled()
    }

    fn emit(&mut self, rows: jsonmill_sdk::Result<Assembled>) -> bool {
        self.stop = self.stop.take().or_else(|| self.send(rows).err());
        self.stop.is_none()
    }

    fn run_parts(&mut self, count: u64, part: Part<'_>) -> bool {
        let engine = self.engine;
        let node = self.node;
        let step = self.step;
        let fill = |number, child: &mut Wave| {
            let given =
                Outlet::new(engine, node, step, child).serve(|downstream| part(number, downstream))?;
            engine.deliver(node, step, given, child)
        };
        self.stop = self.stop.take().or_else(|| self.spread(count, usize::MAX, fill).err());
        self.stop.is_none()
    }
}
