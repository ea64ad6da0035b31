//! Calls a plugin for a wave, and is its host while it works.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::RStr;
use jsonmill_abi::{self as abi, Delivery, HostMut, PartsRef, WorkerBox};
use jsonmill_sdk::Code;
use jsonmill_sdk::host::Batch;
use jsonmill_sdk::host::protocol::Source;

use super::rejects::{Reject, readable};
use super::{Engine, Wave};
use crate::output::bounded_slices;
use crate::parallel::{lock, on_threads};
use crate::plan::Step;
use crate::plugins::calls;
use crate::spool::Queue;
use crate::{Error, Result};

#[derive(Default)]
pub struct Workers {
    /// An ordered step never has more than one.
    pub idle: Mutex<Vec<WorkerBox>>,
    /// Main rows that came before the side inputs had ended.
    early: Mutex<Queue>,
    sides_ended: AtomicBool,
}

impl Engine<'_> {
    pub(super) fn step(&self, index: usize, step: &Step, wave: &mut Wave) -> Result<()> {
        let (state, ends) = (&self.states[index], wave.ends);
        let has_rows = step.sources.iter().any(|&port| wave.batches[port].is_some());
        if ends.is_some() || (has_rows && step.is_ordered()) {
            self.order.wait_turn(wave.ticket, index)?;
        }
        let mut call = Call { engine: self, index, step, wave, held: None };
        let sides =
            || step.sources.iter().map(|&port| (port, self.plan.ports[port].last_input)).enumerate().skip(1);
        for (input, (port, last_input)) in sides() {
            call.wave.batches[port].clone().map_or(Ok(()), |batch| call.process(input, batch))?;
            if ends == Some(last_input) {
                call.call(None, |worker, host| worker.end_input(input as u32, host))?;
            }
        }
        let early = &state.step.early;
        let turn = |input: &usize| self.plan.reading_order.iter().position(|own| own == input);
        if ends.is_some() && ends == sides().map(|(_, (_, last_input))| last_input).max_by_key(turn) {
            state.step.sides_ended.store(true, Ordering::Relaxed);
            let pop = || lock(early).pop();
            while let Some(batch) = pop()? {
                call.process(0, batch)?;
            }
        }
        match call.wave.batches[step.sources[0]].clone() {
            Some(batch) if step.sources.len() > 1 && !state.step.sides_ended.load(Ordering::Relaxed) => {
                lock(early).push(&batch)?
            }
            Some(batch) => call.process(0, batch)?,
            None => {}
        }
        if ends == Some(state.last_input) && !state.skipped.load(Ordering::Relaxed) {
            call.call(None, |worker, host| worker.finish(host))?;
        }
        if let Some((delivery, from)) = call.held.take() {
            self.deliver(index, step, delivery, from.as_ref(), wave)?;
        }
        if step.is_ordered() {
            self.order.pass(wave.ticket, index);
        }
        Ok(())
    }

    /// Puts what a plugin gave into a wave.
    fn deliver(
        &self,
        index: usize,
        step: &Step,
        delivery: Delivery,
        from: Option<&Subject>,
        wave: &mut Wave,
    ) -> Result<()> {
        let failed = |message: &dyn std::fmt::Display, place: Option<String>| {
            let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
            Error::run(format!("{} failed{place}: {message}", step.label))
        };
        let assembled = step
            .plan
            .assemble(delivery, from.map(|(input, batch)| (*input, batch)))
            .map_err(|error| failed(&error, None))?;
        assembled.ports.into_iter().for_each(|(port, batch)| self.put(wave, step.ports.start + port, batch));
        if let (Some(mut rejected), Some(&(input, ref batch))) = (assembled.rejected, from) {
            // JSON that a step has written has lost its lines.
            let is_as_read = matches!(step.plan.layout.document, Some(Source::Column(at)) if input == 0 && !batch.columns[at].is_checked());
            let lines_down = if is_as_read { &assembled.notes.lines_down[..] } else { &[] };
            let schema = &step.plan.inputs[input];
            if input == 0 && self.plan.ports[step.rejected_port()].is_read {
                rejected.rows = readable(rejected.rows, &self.plan.settings);
                self.put(wave, step.rejected_port(), rejected.into_batch(schema));
            } else {
                wave.payload.rejects.extend((0..rejected.rows.rows()).map(|row| {
                    let [code, message] = [&rejected.codes, &rejected.messages]
                        .map(|column| column.get(row).text().unwrap_or_default());
                    let error = jsonmill_sdk::Error::reject(Code::BAD_ROW, message);
                    Reject {
                        code: code.into_owned(),
                        lines_down: lines_down.get(row).copied().unwrap_or(0),
                        ..Reject::of_row(self.plan, index, schema, &rejected.rows, row, error)
                    }
                }));
            }
        }
        let notes = assembled.notes;
        wave.payload.notes.extend(notes.remarks.into_iter().map(|note| (index, note)));
        if notes.dropped > 0 || !notes.warnings.is_empty() {
            wave.payload.remarks.push((index, notes.dropped, notes.warnings));
        }
        match notes.failure {
            None => Ok(()),
            Some(failure) if failure.stopped => Err(Error::cancelled()),
            Some(failure) => {
                wave.payload.failed_at = failure.origin.map(Into::into);
                Err(failed(
                    &failure.message,
                    wave.payload.failed_at.and_then(|origin| super::place(self.plan, origin)),
                ))
            }
        }
    }
}

/// The input and the rows that a call is about.
type Subject = (usize, Batch);

/// The calls that one wave makes to one step.
struct Call<'a, 'p> {
    engine: &'a Engine<'p>,
    index: usize,
    step: &'a Step,
    wave: &'a mut Wave,
    /// The latest delivery. If no other follows, it goes on in the wave itself.
    held: Option<(Delivery, Option<Subject>)>,
}

impl Call<'_, '_> {
    fn process(&mut self, input: usize, batch: Batch) -> Result<()> {
        let selected = self.step.plan.select(input, &batch);
        let Some(slices) = bounded_slices(selected.columns.iter()) else {
            return self
                .call(Some((input, batch)), |worker, host| worker.process(input as u32, &selected, host));
        };
        slices.iter().try_for_each(|rows| self.process(input, batch.take(rows)))
    }

    fn call(
        &mut self,
        from: Option<Subject>,
        call: impl FnOnce(&mut WorkerBox, HostMut<'_>) -> Delivery,
    ) -> Result<()> {
        let (engine, step) = (self.engine, self.step);
        if let Some((delivery, from)) = self.held.take() {
            Host { engine, index: self.index, step, wave: self.wave, from: from.as_ref(), stopped: false }
                .send(delivery)?;
        }
        let idle = &engine.states[self.index].step.idle;
        let started = || {
            calls::inside(&step.label, || step.plan.start())
                .map_err(|error| Error::run(format!("{} failed: {error}", step.label)))
        };
        let waiting = lock(idle).pop();
        let mut worker = waiting.map_or_else(started, Ok)?;
        let mut host =
            Host { engine, index: self.index, step, wave: self.wave, from: from.as_ref(), stopped: false };
        let delivery =
            calls::inside(&step.label, || call(&mut worker, HostMut::from_ptr(&mut host, TD_Opaque)));
        lock(idle).push(worker);
        if host.stopped {
            return Err(Error::cancelled());
        }
        self.held = Some((delivery, from));
        Ok(())
    }
}

struct Host<'a, 'p> {
    engine: &'a Engine<'p>,
    index: usize,
    step: &'a Step,
    wave: &'a mut Wave,
    from: Option<&'a Subject>,
    /// Holds even if the plugin goes on after being told to stop.
    stopped: bool,
}

impl Host<'_, '_> {
    /// Sends rows ahead of the wave, as a child.
    fn send(&mut self, delivery: Delivery) -> Result<()> {
        let mut child = self.engine.child_of(self.wave.ticket);
        let delivered =
            Error::catch(|| self.engine.deliver(self.index, self.step, delivery, self.from, &mut child));
        // What earlier steps rejected of these records must not come after what later ones do.
        let reached = child.batches.iter().flatten().filter_map(|batch| batch.origins.last().copied());
        let reached = reached
            .chain(child.payload.rejects.last().map(|reject| reject.origin))
            .chain(child.payload.failed_at)
            .max();
        child
            .payload
            .rejects
            .extend(self.wave.payload.rejects.extract_if(.., |reject| Some(reject.origin) <= reached));
        self.engine.carry(child, self.index + 1, delivered)
    }

    fn run_part(&self, parts: &PartsRef<'_>, part: u64, mut child: Wave) -> Result<()> {
        let (engine, index, step, from) = (self.engine, self.index, self.step, self.from);
        let mut host = Host { engine, index, step, wave: &mut child, from, stopped: false };
        let delivery =
            calls::inside(&step.label, || parts.run(part, HostMut::from_ptr(&mut host, TD_Opaque)));
        let delivered = match host.stopped {
            true => Err(Error::cancelled()),
            false => Error::catch(|| engine.deliver(index, step, delivery, from, &mut child)),
        };
        engine.carry(child, index + 1, delivered)
    }
}

impl abi::Host for Host<'_, '_> {
    fn level(&self) -> u32 {
        abi::LEVEL
    }

    fn settings(&self) -> RStr<'_> {
        self.step.plan.settings.as_rstr()
    }

    fn is_cancelled(&self) -> bool {
        self.engine.context.control.is_cancelled()
    }

    fn emit(&mut self, delivery: Delivery) -> bool {
        self.stopped = self.stopped || self.send(delivery).is_err();
        !self.stopped
    }

    fn run_parts(&mut self, count: u64, parts: PartsRef<'_>) -> bool {
        let (engine, parent) = (self.engine, self.wave.ticket);
        // Only the first wave in line spreads out. The threads of later ones wait for it meanwhile.
        let threads = engine.context.threads.min(count as usize);
        self.stopped =
            self.stopped || (threads > 1 && engine.order.wait_turn(parent, engine.plan.nodes.len()).is_err());
        let next = Mutex::new((!self.stopped).then_some(0..count));
        on_threads(threads, || {
            // The ticket is drawn under the same lock as the number, so the two orders agree.
            let take = || {
                let mut next = lock(&next);
                next.as_mut()?.next().map(|part| (part, engine.child_of(parent)))
            };
            while let Some((part, child)) = take() {
                if self.run_part(&parts, part, child).is_err() {
                    *lock(&next) = None;
                }
            }
        });
        self.stopped = lock(&next).is_none();
        !self.stopped
    }
}
