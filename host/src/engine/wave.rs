//! One piece of the input on its way through the plan.

use std::sync::atomic::Ordering;

use jsonmill_sdk::host::Batch;

use super::Engine;
use super::commit::Payload;
use super::order::Ticket;
use super::rejects::Reject;
use crate::output::{Output, Prepared};
use crate::parallel::lock;
use crate::plan::{Node, Plan};
use crate::{Error, Result};

pub struct Wave {
    pub ticket: Ticket,
    /// By port.
    pub batches: Vec<Option<Batch>>,
    /// More rows of the same source records follow in a later wave.
    pub is_child: bool,
    /// It holds no source rows, and tells that this input has ended.
    pub ends: Option<usize>,
    pub payload: Payload,
}

impl Wave {
    pub fn new(ticket: Ticket, plan: &Plan) -> Wave {
        Wave {
            ticket,
            batches: vec![None; plan.ports.len()],
            is_child: false,
            ends: None,
            payload: Payload::default(),
        }
    }
}

impl Engine<'_> {
    pub(super) fn child_of(&self, parent: Ticket) -> Wave {
        Wave { is_child: true, ..Wave::new(self.order.insert_before(parent), self.plan) }
    }

    pub(super) fn put(&self, wave: &mut Wave, port: usize, batch: Batch) {
        self.rows[port].fetch_add(batch.rows() as u64, Ordering::Relaxed);
        wave.batches[port] = Some(batch);
    }

    /// Takes the wave through the nodes from `first` on, unless it has already failed, and hands it
    /// in. An error only says to stop: its cause is reported when the wave is committed.
    pub(super) fn carry(&self, mut wave: Wave, first: usize, so_far: Result<()>) -> Result<()> {
        let mut needed = (first..self.plan.nodes.len()).filter(|&node| self.states[node].is_needed);
        let result =
            so_far.and_then(|()| Error::catch(|| needed.try_for_each(|node| self.visit(node, &mut wave))));
        let Wave { ticket, mut payload, batches, .. } = wave;
        drop(batches);
        payload.failure = result.clone().err();
        self.order.finish(ticket, payload, |payload| self.commit(payload))?;
        result.map_err(|_| Error::cancelled())
    }

    fn commit(&self, payload: Payload) {
        if !lock(&self.committer).commit(payload, self.plan) {
            self.context.control.cancel();
        }
    }

    fn visit(&self, index: usize, wave: &mut Wave) -> Result<()> {
        let (node, state) = (&self.plan.nodes[index], &self.states[index]);
        let is_ending = wave.ends == Some(state.last_input);
        if is_ending {
            // A side input gives no rows of its own, so it keeps no branch alive.
            let sources = if let Node::Step(step) = node { vec![step.sources[0]] } else { node.sources() };
            state.skipped.store(sources.iter().all(|&port| self.is_skipped(port)), Ordering::Relaxed);
        }
        match node {
            Node::Merge(merge) => self.merge(index, merge, wave)?,
            Node::Step(step) => self.step(index, step, wave)?,
            Node::Output(output) => self.output(index, output, wave)?,
        }
        for port in node.ports().filter(|_| is_ending) {
            let is_empty = self.plan.ports[port].skippable && self.rows[port].load(Ordering::Relaxed) == 0;
            self.skipped[port].store(is_empty || state.skipped.load(Ordering::Relaxed), Ordering::Relaxed);
        }
        Ok(())
    }

    fn output(&self, index: usize, output: &Output, wave: &mut Wave) -> Result<()> {
        let Wave { ticket, batches, payload, .. } = wave;
        let Some(batch) = &batches[output.port] else { return Ok(()) };
        output.prepare(batch, &self.plan.settings, &mut |prepared| match prepared {
            Prepared::Refused(row, error) => {
                let reject =
                    Reject::of_row(self.plan, index, &self.plan.ports[output.port].schema, batch, row, error);
                payload.rejects.push(reject);
                Ok(())
            }
            Prepared::Piece(piece) => {
                payload.pieces.push((index, *piece));
                Ok(())
            }
            Prepared::Pause => {
                let ticket = self.order.insert_before(*ticket);
                self.order.finish(ticket, std::mem::take(payload), |payload| self.commit(payload))
            }
        })
    }
}
