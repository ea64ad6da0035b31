//! Gives a wave's rows to a step, in the order and on as many instances as the step allows.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_sdk::batch::Batch;
use jsonmill_sdk::driver::{Assembled, Downstream, Rows, Worker};
use jsonmill_sdk::protocol::Flow;

use super::outlet::{Outlet, failure_of};
use super::{Engine, Wave};
use crate::Result;
use crate::id::NodeId;
use crate::parallel::{Idle, lock};
use crate::plan::Step;
use crate::plugins::calls;
use crate::spool::Queue;

#[derive(Default)]
pub struct Workers<'p> {
    pub idle: Idle<Box<dyn Worker + 'p>>,
    /// Main rows that came before the side inputs had ended.
    early: Mutex<Queue>,
    sides_ended: AtomicBool,
    /// By input of the step: the rows so far.
    positions: Mutex<Vec<u64>>,
}

/// When a wave needs its turn at a step.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Never,
    /// Only to number its rows, or to queue them.
    ToNumber,
    /// From when an instance has looked at the rows.
    AfterLooking,
    Throughout,
}

impl Turn {
    fn at(step: &Step) -> Turn {
        let layout = step.layout();
        let has_sides = step.sources.len() > 1;
        match layout.flow {
            Flow::EachRow | Flow::EachRowSharingSides if !has_sides => Turn::Never,
            Flow::EachRowSharingSides | Flow::Merging { .. } => Turn::ToNumber,
            Flow::LookingAhead { .. } if !has_sides => Turn::AfterLooking,
            Flow::EachRow | Flow::InOrder { .. } | Flow::LookingAhead { .. } => Turn::Throughout,
        }
    }
}

/// Rows of one input of a step.
struct Numbered<'p> {
    input: usize,
    batch: Batch,
    position: u64,
    /// Taken in the same turn as the position, so that each instance gets its rows in order.
    worker: Result<Box<dyn Worker + 'p>>,
}

impl<'p> Engine<'p> {
    pub(super) fn step(&self, node: NodeId, step: &'p Step, wave: &mut Wave) -> Result<()> {
        let state = &self.states[node];
        let ends = wave.ends;
        let turn = Turn::at(step);
        let is_queueing = step.sources.len() > 1 && !state.step.sides_ended.load(Ordering::Relaxed);
        let needs_turn = match turn {
            Turn::Never | Turn::AfterLooking => false,
            Turn::ToNumber => is_queueing || step.layout().flow.keeps_state(),
            Turn::Throughout => true,
        };
        if ends.is_some() || (needs_turn && step.sources.iter().any(|&port| wave.batches[port].is_some())) {
            self.wait_turn(wave, node)?;
        }
        let mut work = Vec::new();
        for (input, &port) in step.sources.iter().enumerate() {
            match &wave.batches[port] {
                Some(batch) if input == 0 && is_queueing => {
                    self.context.pool.alone(|| lock(&state.step.early).push(batch))?
                }
                Some(batch) => work.push(self.number(node, step, input, batch.clone())),
                None => {}
            }
        }
        if turn == Turn::ToNumber && ends.is_none() {
            self.pass(wave, node);
        }

        let mut call = Call { engine: self, node, step, wave, held: None };
        let mut so_far = Ok(());
        for rows in work {
            so_far = call.process(rows, so_far);
        }
        so_far?;
        if is_queueing && ends.is_some() {
            call.end_sides()?;
        }
        if ends == Some(state.last_input) && !state.skipped.load(Ordering::Relaxed) {
            call.call(|worker, downstream| worker.finish(downstream))?;
        }
        call.end()?;
        if turn != Turn::Never {
            self.pass(wave, node);
        }
        Ok(())
    }

    fn worker(&self, node: NodeId, step: &'p Step) -> Result<Box<dyn Worker + 'p>> {
        let idle = self.states[node].step.idle.take();
        let start = || calls::inside(&step.label, || step.planned.start());
        idle.map_or_else(start, Ok).map_err(|error| failure_of(step, error, None))
    }

    fn number(&self, node: NodeId, step: &'p Step, input: usize, batch: Batch) -> Numbered<'p> {
        let mut positions = lock(&self.states[node].step.positions);
        if positions.len() <= input {
            positions.resize(input + 1, 0);
        }
        let position = positions[input];
        positions[input] += batch.rows() as u64;
        drop(positions);
        Numbered { input, batch, position, worker: self.worker(node, step) }
    }
}

/// The calls that one wave makes to one step.
struct Call<'a, 'p> {
    engine: &'a Engine<'p>,
    node: NodeId,
    step: &'p Step,
    wave: &'a mut Wave,
    /// The latest rows. If no others follow, they go on in the wave itself.
    held: Option<Assembled>,
}

impl<'p> Call<'_, 'p> {
    fn outlet(&mut self) -> Outlet<'_, 'p> {
        Outlet::new(self.engine, self.node, self.step, self.wave)
    }

    fn process(&mut self, rows: Numbered<'p>, so_far: Result<()>) -> Result<()> {
        let engine = self.engine;
        let step = self.step;
        let mut worker = rows.worker?;
        let mut so_far = so_far.and_then(|()| self.send_held());
        if so_far.is_ok() && Turn::at(step) == Turn::AfterLooking {
            so_far = calls::inside(&step.label, || worker.look_ahead(&rows.batch))
                .map_err(|error| failure_of(step, error, None))
                .and_then(|()| engine.wait_turn(self.wave, self.node));
        }
        let rows = Rows { input: rows.input, batch: &rows.batch, position: rows.position };
        self.call_on(worker, so_far, |worker, downstream| worker.process(rows, downstream))
    }

    fn call(
        &mut self,
        call: impl FnOnce(&mut dyn Worker, &mut dyn Downstream) -> jsonmill_sdk::Result<Assembled>,
    ) -> Result<()> {
        self.send_held()?;
        self.call_on(self.engine.worker(self.node, self.step)?, Ok(()), call)
    }

    /// Calls the worker if all is well so far, and in any case leaves it among the idle ones.
    fn call_on(
        &mut self,
        mut worker: Box<dyn Worker + 'p>,
        so_far: Result<()>,
        call: impl FnOnce(&mut dyn Worker, &mut dyn Downstream) -> jsonmill_sdk::Result<Assembled>,
    ) -> Result<()> {
        let pool = &self.engine.context.pool;
        let is_serial = matches!(Turn::at(self.step), Turn::Throughout | Turn::AfterLooking);
        let work = || self.outlet().serve(|downstream| call(&mut *worker, downstream));
        let given = so_far.and_then(|()| if is_serial { pool.alone(work) } else { work() });
        self.engine.states[self.node].step.idle.leave(worker);
        self.held = Some(given?);
        Ok(())
    }

    fn send_held(&mut self) -> Result<()> {
        self.held.take().map_or(Ok(()), |given| self.outlet().send(Ok(given)))
    }

    fn end(mut self) -> Result<()> {
        self.held.take().map_or(Ok(()), |given| self.engine.deliver(self.node, self.step, given, self.wave))
    }

    /// Tells the step of each side input that ends with this wave, and after the last gives it the rows that have waited.
    fn end_sides(&mut self) -> Result<()> {
        let engine = self.engine;
        let node = self.node;
        let step = self.step;
        let ends = self.wave.ends;
        let last_inputs =
            || step.sources.iter().map(|&port| engine.plan.ports[port].last_input).enumerate().skip(1);
        for (input, _) in last_inputs().filter(|&(_, last_input)| Some(last_input) == ends) {
            self.call(|worker, downstream| worker.end_input(input, downstream))?;
        }
        if ends != engine.plan.last_read(last_inputs().map(|(_, last_input)| last_input)) {
            return Ok(());
        }
        let workers = &engine.states[node].step;
        workers.sides_ended.store(true, Ordering::Relaxed);
        self.send_held()?;
        let early = std::mem::take(&mut *lock(&workers.early));
        let threads = if Turn::at(step) == Turn::ToNumber { usize::MAX } else { 1 };
        self.outlet().spread(early.batches() as u64, threads, |place, child| {
            let batch = early.peek(place as usize)?;
            engine.wait_turn(child, node)?;
            let rows = engine.number(node, step, 0, batch);
            engine.pass(child, node);
            let mut call = Call { engine, node, step, wave: child, held: None };
            call.process(rows, Ok(())).and_then(|()| call.end())
        })
    }
}
