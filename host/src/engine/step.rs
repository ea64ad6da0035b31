//! Gives a wave's rows to a step, in the order and on as many instances as the step allows.
//!
//! An instance is one clone of the step inside its plugin. A wave borrows an idle one, and starts a new one only if
//! none is idle. So the number of instances needs no rule of its own: a step whose waves take turns has one, and any
//! other has as many as there are threads in it at once.
//!
//! A step with side inputs gets all of their rows before its first main row. Main rows that come earlier wait in a
//! queue on disk, and go to the step when the last side input ends.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use jsonmill_runtime::batch::Batch;
use jsonmill_runtime::driver::{Assembled, Downstream, Worker};
use jsonmill_runtime::protocol::Flow;

use super::Engine;
use super::attempts::{self, NumberedRows};
use super::concurrent::ConcurrentCalls;
use super::deadline::TimedInstance;
use super::held::HeldRows;
use super::outlet::Outlet;
use super::payload::StepState;
use super::saving::UnsavedWork;
use super::wave::Wave;
use crate::id::{InputId, NodeId};
use crate::parallel::{Idle, lock};
use crate::plan::Step;
use crate::plugins::calls;
use crate::spool::Queue;
use crate::{Control, Result};

/// Among a step's inputs, the side inputs follow this one.
const MAIN_INPUT: usize = 0;

/// A rationed step gets so many rows one by one. If it is still wanted then, it is a filter that passes few.
const SINGLY_RATIONED_ROWS: usize = 10_000;
/// From then on it gets one row in a call for so many that it has had, which keeps its surplus below 1%.
const ROWS_HAD_PER_RATION: usize = 100;

type Instance<'p> = Box<dyn Worker + 'p>;

/// What a step's node remembers from wave to wave.
#[derive(Default)]
pub struct RunningStep<'p> {
    pub idle: Idle<Instance<'p>>,
    /// If the step has `concurrency`.
    pub concurrent: Option<ConcurrentCalls>,
    /// The main rows that have come before the side inputs have ended.
    early_rows: Mutex<Queue>,
    have_sides_ended: AtomicBool,
    /// For each input of the step, how many rows it has got.
    rows_so_far: Mutex<Vec<u64>>,
    unsaved: UnsavedWork,
    /// If it is rationed, how many main rows it has been called for.
    rationed_rows: AtomicUsize,
}

impl<'p> RunningStep<'p> {
    pub fn idle_or_new_instance(&self, step: &'p Step, control: &Arc<Control>) -> Result<Instance<'p>> {
        if let Some(instance) = self.idle.take() {
            return Ok(instance);
        }
        let started = match step.call_rules.timeout {
            Some(timeout) => TimedInstance::start(step, timeout, control.clone()),
            None => calls::inside(&step.label, || step.planned.start()),
        };
        started.map_err(|error| step.failure(error, None))
    }

    pub fn number_main_rows(&self, batch: Batch) -> NumberedRows {
        self.number(MAIN_INPUT, batch)
    }

    pub fn awaits_sides(&self, step: &Step) -> bool {
        step.has_sides() && !self.have_sides_ended.load(Ordering::Relaxed)
    }

    /// Gives the rows their positions. These are right only if the wave has its turn.
    fn number(&self, input: usize, batch: Batch) -> NumberedRows {
        let mut rows_so_far = lock(&self.rows_so_far);
        if rows_so_far.len() <= input {
            rows_so_far.resize(input + 1, 0);
        }
        let position = rows_so_far[input];
        rows_so_far[input] += batch.rows() as u64;
        NumberedRows { input, batch, position }
    }
}

/// Rows that a step can have now.
enum DueRows<'a> {
    ForThisThread(NumberedRows),
    /// The callers of a concurrent step have them, under these numbers.
    Submitted(&'a ConcurrentCalls, Range<u64>),
}

/// For which part of its visit to a step a wave needs its turn.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TurnNeeded {
    /// The step treats each row alone.
    Never,
    /// To number or queue its rows. Instances then work at once, and the plugin merges them in the end.
    ToNumber,
    /// From when an instance has looked at the rows, which is the costly part.
    AfterLooking,
    Throughout,
}

impl TurnNeeded {
    fn at(step: &Step) -> TurnNeeded {
        match step.layout().flow {
            Flow::EachRow | Flow::EachRowSharingSides if !step.has_sides() => TurnNeeded::Never,
            Flow::EachRowSharingSides | Flow::Merging { .. } => TurnNeeded::ToNumber,
            // A step that gets its rows one by one looks at each just before it takes it.
            Flow::LookingAhead { .. } if !step.has_sides() && step.call_rules.rows_per_call.is_none() => {
                TurnNeeded::AfterLooking
            }
            Flow::EachRow | Flow::InOrder { .. } | Flow::LookingAhead { .. } => TurnNeeded::Throughout,
        }
    }

    /// Whether only one thread at a time can be in a call that gives rows.
    fn is_serial(self) -> bool {
        matches!(self, TurnNeeded::AfterLooking | TurnNeeded::Throughout)
    }
}

impl<'p> Engine<'p> {
    pub(super) fn visit_step(&self, node: NodeId, step: &'p Step, wave: &mut Wave) -> Result<()> {
        let mut visit = StepVisit::new(self, node, step, wave);
        let turn = visit.turn;
        let ends_input = visit.wave.ends_input;
        if visit.starts_with_turn() {
            self.wait_turn(visit.wave, node)?;
        }
        let due_rows = visit.number_or_queue_rows()?;
        if turn == TurnNeeded::ToNumber && ends_input.is_none() {
            self.pass_turn(visit.wave, node);
        }

        for rows in due_rows {
            visit.process(rows)?;
        }
        if let Some(input) = ends_input {
            visit.end_input(input)?;
        }
        if visit.may_save() && visit.running.unsaved.take() {
            visit.save()?;
        }
        visit.leave()?;

        if turn != TurnNeeded::Never {
            self.pass_turn(wave, node);
        }
        Ok(())
    }
}

/// The calls that one wave makes to one step.
struct StepVisit<'a, 'p> {
    engine: &'a Engine<'p>,
    node: NodeId,
    step: &'p Step,
    running: &'a RunningStep<'p>,
    turn: TurnNeeded,
    wave: &'a mut Wave,
    /// Borrowed from the idle ones when it is first needed.
    instance: Option<Instance<'p>>,
    /// What the latest call has returned. If no call follows, it goes on in the wave itself, and needs no child.
    returned: Option<Assembled>,
}

/// Every instance must be closed in the end, also after a failure.
impl Drop for StepVisit<'_, '_> {
    fn drop(&mut self) {
        self.give_back_instance();
    }
}

impl<'a, 'p> StepVisit<'a, 'p> {
    fn new(engine: &'a Engine<'p>, node: NodeId, step: &'p Step, wave: &'a mut Wave) -> Self {
        StepVisit {
            engine,
            node,
            step,
            running: &engine.nodes[node].step,
            turn: TurnNeeded::at(step),
            wave,
            instance: None,
            returned: None,
        }
    }

    fn starts_with_turn(&self) -> bool {
        if self.wave.ends_input.is_some() || self.may_save() {
            return true;
        }
        let has_rows = self.step.sources.iter().any(|&port| self.wave.batches[port].is_some());
        let needs_turn = match self.turn {
            TurnNeeded::Never | TurnNeeded::AfterLooking => false,
            // A lookup needs the positions of its table's rows, and none once the table is complete.
            TurnNeeded::ToNumber => {
                self.running.awaits_sides(self.step) || self.step.layout().flow.keeps_state()
            }
            TurnNeeded::Throughout => true,
        };
        has_rows && needs_turn
    }

    /// Whether a commit may follow this wave, and will store the step's state. The last one follows the end of an input.
    fn may_save(&self) -> bool {
        (self.wave.ends_commit || self.wave.ends_input.is_some()) && self.engine.plan.saves(self.step)
    }

    fn save(&mut self) -> Result<()> {
        // After a failure the state is of no use, and asking for it might hide the cause.
        if self.returned.as_ref().is_some_and(|returned| returned.notes.failure.is_some()) {
            return Ok(());
        }
        let step = self.step;
        let mut instance = self.take_instance()?;
        let saved = calls::inside(&step.label, || instance.save());
        self.instance = Some(instance);
        let json = saved.map_err(|error| step.failure(error, None))?;
        self.wave.payload.states.push(StepState { node: self.node, json });
        Ok(())
    }

    /// Gives the wave's rows that can go to the step now, and queues the others.
    fn number_or_queue_rows(&mut self) -> Result<Vec<DueRows<'a>>> {
        let mut due_rows = Vec::new();
        for (input, &port) in self.step.sources.iter().enumerate() {
            let Some(batch) = &self.wave.batches[port] else { continue };
            if input == MAIN_INPUT && self.running.awaits_sides(self.step) {
                self.engine.context.pool.alone(|| lock(&self.running.early_rows).push(batch))?;
            } else {
                due_rows.push(self.make_due(input, batch.clone())?);
            }
        }
        Ok(due_rows)
    }

    /// Does all that needs the wave's turn, if the step needs any order.
    fn make_due(&mut self, input: usize, batch: Batch) -> Result<DueRows<'a>> {
        let running = self.running;
        if input == MAIN_INPUT
            && let Some(concurrent) = &running.concurrent
        {
            // Only rows that have waited for a side input were not submitted when their wave was parked.
            let submit = || concurrent.submit(running.number(input, batch), self.step);
            let calls = self.wave.submitted_calls.take().unwrap_or_else(submit);
            return Ok(DueRows::Submitted(concurrent, calls));
        }
        if input == MAIN_INPUT {
            running.unsaved.note_rows();
        }
        // Taken in the same turn as the positions, so that each instance gets its own rows in order.
        self.instance = Some(self.take_instance()?);
        Ok(DueRows::ForThisThread(running.number(input, batch)))
    }

    fn take_instance(&mut self) -> Result<Instance<'p>> {
        match self.instance.take() {
            Some(instance) => Ok(instance),
            None => self.running.idle_or_new_instance(self.step, &self.engine.context.control),
        }
    }

    fn give_back_instance(&mut self) {
        if let Some(instance) = self.instance.take() {
            self.running.idle.leave(instance);
        }
    }

    fn outlet(&mut self) -> Outlet<'_, 'p> {
        Outlet::new(self.engine, self.node, self.step, self.wave)
    }

    fn process(&mut self, rows: DueRows) -> Result<()> {
        match rows {
            DueRows::Submitted(concurrent, calls) => self.fetch_results(concurrent, calls),
            DueRows::ForThisThread(rows) => match self.step.call_rules.rows_per_call {
                // Side rows are only stored, so they always come in batches.
                Some(rows_per_call) if rows.input == MAIN_INPUT => self.process_in_parts(rows, rows_per_call),
                _ => self.process_whole(rows),
            },
        }
    }

    fn process_whole(&mut self, rows: NumberedRows) -> Result<()> {
        if self.turn == TurnNeeded::AfterLooking {
            self.look_ahead(&rows.batch)?;
            self.engine.wait_turn(self.wave, self.node)?;
        }
        let control = &self.engine.context.control;
        let retries = self.step.call_rules.retries;
        self.call(|instance, downstream| attempts::process(instance, rows, downstream, retries, control))
    }

    fn process_in_parts(&mut self, rows: NumberedRows, rows_per_call: usize) -> Result<()> {
        let step = self.step;
        let control = &self.engine.context.control;
        let mut start = 0;
        while start < rows.batch.rows() {
            // The next call may take long, and the rows so far need not wait for it.
            self.send_returned_ahead()?;
            let mut count = rows_per_call.min(rows.batch.rows() - start);
            if step.is_rationed {
                count = self.wait_for_ration(count)?;
            }
            let end = start + count;
            let part = rows.part(start..end);
            start = end;

            let mut instance = self.take_instance()?;
            let call =
                || attempts::process_holding_back(&mut *instance, part, step.call_rules.retries, control);
            let held = calls::inside(&step.label, call);
            self.instance = Some(instance);
            self.release(held?)?;
        }
        Ok(())
    }

    /// Gives how many of these rows the step may have. It fails if the rows so far have ended the run.
    fn wait_for_ration(&self, rows: usize) -> Result<usize> {
        self.engine.line.wait_until_first(self.wave.ticket)?;
        let rows_had = self.running.rationed_rows.load(Ordering::Relaxed);
        let ration =
            if rows_had < SINGLY_RATIONED_ROWS { 1 } else { rows.min(rows_had / ROWS_HAD_PER_RATION) };
        self.running.rationed_rows.store(rows_had + ration, Ordering::Relaxed);
        Ok(ration)
    }

    fn fetch_results(&mut self, concurrent: &ConcurrentCalls, calls: Range<u64>) -> Result<()> {
        for call in calls {
            self.send_returned_ahead()?;
            let held = concurrent.fetch(call, &self.engine.context.control)?;
            self.release(held)?;
        }
        Ok(())
    }

    fn release(&mut self, held: HeldRows) -> Result<()> {
        let returned = held.release(|rows| self.outlet().send_ahead(Ok(rows)))?;
        self.returned = Some(returned);
        Ok(())
    }

    fn look_ahead(&mut self, batch: &Batch) -> Result<()> {
        let step = self.step;
        let mut instance = self.take_instance()?;
        let looked = calls::inside(&step.label, || instance.look_ahead(batch));
        self.instance = Some(instance);
        looked.map_err(|error| step.failure(error, None))
    }

    /// Makes one call that may give rows.
    fn call(
        &mut self,
        call: impl FnOnce(&mut dyn Worker, &mut dyn Downstream) -> jsonmill_sdk::Result<Assembled>,
    ) -> Result<()> {
        self.send_returned_ahead()?;
        let pool = &self.engine.context.pool;
        let is_serial = self.turn.is_serial();
        let mut instance = self.take_instance()?;
        let work = || self.outlet().serve(|downstream| call(&mut *instance, downstream));
        let returned = if is_serial { pool.alone(work) } else { work() };
        self.instance = Some(instance);
        self.returned = Some(returned?);
        Ok(())
    }

    /// Makes way for further rows, which must come after these.
    fn send_returned_ahead(&mut self) -> Result<()> {
        match self.returned.take() {
            Some(returned) => self.outlet().send_ahead(Ok(returned)),
            None => Ok(()),
        }
    }

    /// Puts the last rows into the wave. The instance is idle again before the next wave can have its turn.
    fn leave(mut self) -> Result<()> {
        self.give_back_instance();
        match self.returned.take() {
            Some(returned) => self.engine.deliver(self.node, self.step, returned, self.wave),
            None => Ok(()),
        }
    }

    /// Makes the calls that are due when one of the job's inputs has ended.
    fn end_input(&mut self, ended: InputId) -> Result<()> {
        if self.running.awaits_sides(self.step) {
            self.end_sides(ended)?;
        }
        let node = &self.engine.nodes[self.node];
        if ended == node.last_input && !node.is_skipped.load(Ordering::Relaxed) {
            self.call(|instance, downstream| instance.finish(downstream))?;
            self.running.unsaved.note_finish();
        }
        Ok(())
    }

    fn end_sides(&mut self, ended: InputId) -> Result<()> {
        let plan = self.engine.plan;
        let mut last_inputs = Vec::new();
        for (input, &port) in self.step.sources.iter().enumerate().skip(MAIN_INPUT + 1) {
            let last_input = plan.ports[port].last_input;
            last_inputs.push(last_input);
            if last_input == ended {
                self.call(|instance, downstream| instance.end_input(input, downstream))?;
            }
        }
        if plan.last_read(last_inputs.into_iter()) == Some(ended) {
            self.running.have_sides_ended.store(true, Ordering::Relaxed);
            self.process_early_rows()?;
        }
        Ok(())
    }

    /// Gives the step the main rows that have waited for its side inputs, each batch in a child wave.
    fn process_early_rows(&mut self) -> Result<()> {
        self.send_returned_ahead()?;
        // The children need it, since it has seen the side rows.
        self.give_back_instance();

        let StepVisit { engine, node, step, running, .. } = *self;
        let early_rows = std::mem::take(&mut *lock(&running.early_rows));
        let most_threads = if self.turn.is_serial() { 1 } else { usize::MAX };
        self.outlet().send_children(early_rows.batches() as u64, most_threads, |number, child| {
            let batch = early_rows.peek(number as usize)?;
            let mut visit = StepVisit::new(engine, node, step, child);
            engine.wait_turn(visit.wave, node)?;
            let rows = visit.make_due(MAIN_INPUT, batch)?;
            engine.pass_turn(visit.wave, node);
            visit.process(rows)?;
            visit.leave()
        })
    }
}
