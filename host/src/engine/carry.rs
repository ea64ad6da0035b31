//! Takes a wave from node to node, and hands its payload to the committer.
//!
//! Every ticket that is drawn must be handed in, also after a failure, or all later waves would wait for ever. So
//! whoever makes a wave ends by calling [`Engine::carry`], and passes its error along in place of returning it.

use std::sync::atomic::Ordering;

use jsonmill_runtime::batch::Batch;

use super::Engine;
use super::concurrent::ConcurrentCalls;
use super::keeper::DeliveredRows;
use super::payload::Payload;
use super::rejects::Reject;
use super::wave::{Wave, stage_of};
use crate::id::{NodeId, PortId};
use crate::output::{Encoded, Output};
use crate::parallel::{Ticket, lock};
use crate::plan::Node;
use crate::{Error, Result};

/// How far one thread has carried a wave.
enum Reached<'e> {
    EndOfPlan,
    /// Another thread takes the wave on from here.
    ConcurrentStep(NodeId, &'e ConcurrentCalls),
}

impl Engine<'_> {
    /// A wave that comes after all that are under way.
    pub(super) fn next_wave(&self) -> Wave {
        Wave::new(self.line.append(), self.plan)
    }

    /// A wave that comes just before the one with this ticket.
    pub(super) fn wave_before(&self, ticket: Ticket) -> Wave {
        Wave::new(self.line.insert_before(ticket), self.plan)
    }

    pub(super) fn child_of(&self, parent: Ticket) -> Wave {
        Wave { is_child: true, ..self.wave_before(parent) }
    }

    pub(super) fn put(&self, wave: &mut Wave, port: PortId, batch: Batch) {
        self.ports[port].rows.fetch_add(batch.rows() as u64, Ordering::Relaxed);
        wave.batches[port] = Some(batch);
    }

    /// Waits until all earlier waves have passed the node.
    pub(super) fn wait_turn(&self, wave: &Wave, node: NodeId) -> Result<()> {
        self.line.wait_turn(wave.ticket, stage_of(node))
    }

    /// Lets the next wave have its turn at the node.
    pub(super) fn pass_turn(&self, wave: &Wave, node: NodeId) {
        self.line.pass(wave.ticket, stage_of(node));
    }

    /// Takes the wave through the nodes after `last_visited`, and hands it in. If `so_far` is an error, it only
    /// hands the wave in, with that as its failure.
    ///
    /// The error that it returns only tells the caller to stop. The cause is in the payload.
    pub(super) fn carry(
        &self,
        mut wave: Wave,
        last_visited: Option<NodeId>,
        so_far: Result<()>,
    ) -> Result<()> {
        let reached = so_far.and_then(|()| Error::catch(|| self.visit_nodes_after(last_visited, &mut wave)));
        match reached {
            Ok(Reached::ConcurrentStep(node, concurrent)) => return self.park(node, concurrent, wave),
            Ok(Reached::EndOfPlan) => {}
            Err(failure) => wave.payload.failure = Some(failure),
        }
        let has_failed = wave.payload.failure.is_some();
        self.hand_in(wave.ticket, wave.into_payload())?;
        if has_failed { Err(Error::halted()) } else { Ok(()) }
    }

    /// Hands in what a wave has left so far, ahead of the rest. This bounds the memory of a wave whose rows take
    /// far more room once they are encoded.
    pub(super) fn hand_in_early(&self, ticket: Ticket, payload: &mut Payload) -> Result<()> {
        self.hand_in(self.line.insert_before(ticket), std::mem::take(payload))
    }

    fn hand_in(&self, ticket: Ticket, payload: Payload) -> Result<()> {
        if payload.failure.is_some() {
            // The wave has left out rows, so no later wave may overtake it at a node that needs order.
            self.line.block(ticket);
        }
        let pool = &self.context.pool;
        let bytes = payload.bytes();
        self.line.hand_in(ticket, payload, bytes, |due| {
            let goes_on = pool.alone(|| lock(&self.committer).take(due, self.plan, self.writing));
            if !goes_on {
                self.context.control.cancel();
            }
        });
        // Writing leaves chores, such as compressing, which come before further reading.
        pool.help();
        self.line.hold_back(ticket)
    }

    fn visit_nodes_after(&self, last_visited: Option<NodeId>, wave: &mut Wave) -> Result<Reached<'_>> {
        for (id, running) in self.nodes.iter() {
            let is_visited = last_visited.is_some_and(|last| id <= last);
            if is_visited || !running.is_needed {
                continue;
            }
            if let Some(concurrent) = &running.step.concurrent {
                self.prepare_to_park(id, concurrent, wave)?;
                return Ok(Reached::ConcurrentStep(id, concurrent));
            }
            self.visit(id, wave)?;
        }
        Ok(Reached::EndOfPlan)
    }

    pub(super) fn visit(&self, id: NodeId, wave: &mut Wave) -> Result<()> {
        let node = &self.plan.nodes[id];
        let is_ending = wave.ends_input == Some(self.nodes[id].last_input);
        if is_ending {
            self.decide_if_node_is_skipped(id);
        }
        match node {
            Node::Merge(merge) => self.visit_merge(id, merge, wave)?,
            Node::Step(step) => self.visit_step(id, step, wave)?,
            Node::Output(output) => self.visit_output(id, output, wave)?,
        }
        if is_ending {
            self.decide_if_ports_are_skipped(id);
        }
        Ok(())
    }

    fn decide_if_node_is_skipped(&self, id: NodeId) {
        let sources = match &self.plan.nodes[id] {
            // A side input gives no rows of its own, so it keeps no branch alive.
            Node::Step(step) => vec![step.main()],
            other => other.sources(),
        };
        let is_skipped = sources.iter().all(|&port| self.ports[port].is_skipped.load(Ordering::Relaxed));
        self.nodes[id].is_skipped.store(is_skipped, Ordering::Relaxed);
    }

    fn decide_if_ports_are_skipped(&self, id: NodeId) {
        let is_node_skipped = self.nodes[id].is_skipped.load(Ordering::Relaxed);
        for &port in self.plan.nodes[id].ports() {
            let is_empty = self.ports[port].rows.load(Ordering::Relaxed) == 0;
            let is_skipped = is_node_skipped || (is_empty && self.plan.ports[port].is_skippable);
            self.ports[port].is_skipped.store(is_skipped, Ordering::Relaxed);
        }
    }

    fn visit_output(&self, id: NodeId, output: &Output, wave: &mut Wave) -> Result<()> {
        if self.plan.replay.is_some()
            && let Some(batch) = &wave.batches[output.port]
        {
            wave.payload.delivered.extend(DeliveredRows::of(&batch.origins));
        }
        if let Some(screen) = &output.screen {
            return self.admit_records(id, screen, wave);
        }

        let Wave { ticket, batches, payload, .. } = wave;
        let Some(batch) = &batches[output.port] else { return Ok(()) };
        let schema = &self.plan.ports[output.port].schema;
        output.encode(batch, self.writing, &mut |encoded| {
            match encoded {
                Encoded::Piece(piece) => payload.pieces.push((id, piece)),
                Encoded::Refused(row, error) => {
                    payload.rejects.push(Reject::of_row(self.plan, id, schema, batch, row, error));
                }
                Encoded::Pause => self.hand_in_early(*ticket, payload)?,
            }
            Ok(())
        })
    }
}
