//! Has many rows in a slow step at once, for `host.concurrency`.
//!
//! Such a step mostly waits, so its calls are made by *callers*: threads of its own, one for each row in flight. A
//! wave that reaches the step submits its rows to them and is *parked*, and the thread that has carried it goes back
//! to reading. *Resumers* take the parked waves in order, fetch the results row by row, and carry them on.
//!
//! If the carrying thread waited for the results itself, no more waves could be in the step than there are threads.
//! A stream, or a filter before the step, may give waves of one row, and two cores would then make two calls at once.
//!
//! Waves submit and park in the order of their tickets, those without rows for the step too. So the earliest wave
//! always has a resumer, its calls start first, and it waits for no other.

use std::ops::Range;
use std::sync::Arc;
use std::thread::Scope;

use super::Engine;
use super::attempts::{NumberedRows, process_holding_back};
use super::held::HeldRows;
use super::parking::Parking;
use super::wave::{Wave, entrance_of};
use crate::id::NodeId;
use crate::parallel::{Errands, new_thread};
use crate::plan::{Node, Step};
use crate::plugins::calls;
use crate::{Control, Error, Result};

/// While one row is slow, each caller may finish about so many later ones, whose results wait in memory.
const RESULTS_AHEAD_PER_CALLER: usize = 4;

/// The rows of one call.
struct CallRows {
    of_wave: Arc<NumberedRows>,
    range: Range<usize>,
}

pub struct ConcurrentCalls {
    concurrency: usize,
    calls: Errands<CallRows, Result<HeldRows>>,
    parking: Parking,
}

impl ConcurrentCalls {
    pub fn new(concurrency: usize) -> ConcurrentCalls {
        ConcurrentCalls {
            concurrency,
            calls: Errands::new(concurrency * RESULTS_AHEAD_PER_CALLER),
            parking: Parking::new(concurrency),
        }
    }

    /// Has the callers take these rows, and gives the numbers of the calls. It needs the wave's turn.
    pub fn submit(&self, rows: NumberedRows, step: &Step) -> Range<u64> {
        let count = rows.batch.rows();
        let rows_per_call = step.call_rules.rows_per_call.unwrap_or(count);
        let of_wave = Arc::new(rows);
        let call_from = |start: usize| {
            let end = count.min(start.saturating_add(rows_per_call));
            CallRows { of_wave: of_wave.clone(), range: start..end }
        };
        self.calls.submit((0..count).step_by(rows_per_call).map(call_from))
    }

    /// Waits for all that a call gives.
    pub fn fetch(&self, call: u64, control: &Control) -> Result<HeldRows> {
        self.calls.fetch(call, control)?
    }
}

impl<'p> Engine<'p> {
    /// Runs `work` while the callers and resumers of all steps are there.
    pub(super) fn with_concurrent_steps(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        std::thread::scope(|scope| {
            // The scope waits for its threads, so they must be let go after a panic too.
            let outcome = Error::catch(|| {
                self.start_threads(scope)?;
                work()
            });
            for concurrent in self.nodes.values().filter_map(|node| node.step.concurrent.as_ref()) {
                concurrent.calls.close();
                concurrent.parking.close();
            }
            outcome
        })
    }

    fn start_threads<'s>(&'s self, scope: &'s Scope<'s, '_>) -> Result<()> {
        for (node, running) in self.nodes.iter() {
            let Some(concurrent) = &running.step.concurrent else { continue };
            let Node::Step(step) = &self.plan.nodes[node] else { continue };
            let refused =
                |error| step.failure(format!("can't start the threads for its `concurrency`: {error}"), None);
            for _ in 0..concurrent.concurrency {
                let caller = move || self.make_calls(node, step, concurrent);
                new_thread().spawn_scoped(scope, caller).map_err(refused)?;
            }
            // They do all work after this step, so they are as many as do that before it.
            for _ in 0..self.context.pool.threads() {
                let resumer = move || self.resume_waves(node, concurrent);
                new_thread().spawn_scoped(scope, resumer).map_err(refused)?;
            }
        }
        Ok(())
    }

    /// Waits for the wave's turn to be parked at a step, and submits its rows.
    pub(super) fn prepare_to_park(
        &self,
        node: NodeId,
        concurrent: &ConcurrentCalls,
        wave: &mut Wave,
    ) -> Result<()> {
        let Node::Step(step) = &self.plan.nodes[node] else { return Ok(()) };
        let running = &self.nodes[node].step;
        self.line.wait_turn(wave.ticket, entrance_of(node))?;
        if let Some(batch) = &wave.batches[step.main()]
            && !running.awaits_sides(step)
        {
            // With a row waiting for each caller, reading further ahead would only take memory.
            concurrent.calls.wait_for_fewer_than(concurrent.concurrency, &self.context.control)?;
            let rows = running.number_main_rows(batch.clone());
            wave.submitted_calls = Some(concurrent.submit(rows, step));
        }
        Ok(())
    }

    /// Leaves the wave to a resumer. This waits while too many are parked.
    pub(super) fn park(&self, node: NodeId, concurrent: &ConcurrentCalls, wave: Wave) -> Result<()> {
        let ticket = wave.ticket;
        if let Some(wave) = concurrent.parking.park(wave) {
            // The run has failed and is ending, but the ticket must still be handed in.
            return self.carry(wave, Some(node), Err(Error::halted()));
        }
        self.line.pass(ticket, entrance_of(node));
        self.context.control.check()
    }

    fn resume_waves(&self, node: NodeId, concurrent: &ConcurrentCalls) {
        while let Some(mut wave) = concurrent.parking.next_wave() {
            let visited = Error::catch(|| {
                // A step may finish only when all rows have left it, and other resumers may still have some.
                if wave.ends_input.is_some() {
                    self.line.wait_until_first(wave.ticket)?;
                }
                self.visit(node, &mut wave)
            });
            // After a failure the other parked waves must still be handed in, so the loop goes on.
            let _ = self.carry(wave, Some(node), visited);
        }
    }

    fn make_calls(&self, node: NodeId, step: &'p Step, concurrent: &ConcurrentCalls) {
        concurrent.calls.serve(|call| {
            let result = Error::catch(|| self.make_call(node, step, call));
            // The job will fail at this row or before it, so later rows are spared their effects.
            if !result.as_ref().is_ok_and(HeldRows::is_success) {
                concurrent.calls.close();
            }
            result
        });
    }

    fn make_call(&self, node: NodeId, step: &'p Step, call: CallRows) -> Result<HeldRows> {
        let control = &self.context.control;
        control.check()?;
        let running = &self.nodes[node].step;
        let rows = call.of_wave.part(call.range);
        let mut instance = running.idle_or_new_instance(step, control)?;
        let retries = step.call_rules.retries;
        let held =
            calls::inside(&step.label, || process_holding_back(&mut *instance, rows, retries, control));
        running.idle.leave(instance);
        held
    }
}
