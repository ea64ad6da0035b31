//! One piece of the input on its way through the plan.

use std::sync::atomic::Ordering;

use jsonmill_sdk::batch::Batch;

use super::Engine;
use super::commit::Payload;
use super::keeper::Brought;
use super::rejects::Reject;
use crate::id::{ById, Id, InputId, NodeId, PortId};
use crate::input::Mark;
use crate::output::{Encoded, Output};
use crate::parallel::{Ticket, lock};
use crate::plan::{Node, Plan};
use crate::{Error, Result};

pub struct Wave {
    pub ticket: Ticket,
    pub batches: ById<PortId, Option<Batch>>,
    /// More rows of the same source records follow in a later wave.
    pub is_child: bool,
    /// It holds no source rows, and tells that this input has ended.
    pub ends: Option<InputId>,
    pub payload: Payload,
    /// By port of a step that keeps records whole: the rows at which one starts.
    pub record_starts: ById<PortId, Vec<u32>>,
    /// These two join the payload only when all of the wave's rows have.
    pub marks: Option<(InputId, Vec<Mark>)>,
    pub commits: bool,
}

/// A node's stage in the line.
pub fn stage(node: NodeId) -> usize {
    super::pace::GATE + 1 + node.index()
}

impl Wave {
    pub fn new(ticket: Ticket, plan: &Plan) -> Wave {
        let batches = plan.ports.map(|_| None);
        Wave {
            ticket,
            batches,
            is_child: false,
            ends: None,
            payload: Payload::default(),
            record_starts: plan.ports.map(|_| Vec::new()),
            marks: None,
            commits: false,
        }
    }
}

impl Engine<'_> {
    pub(super) fn child_of(&self, parent: Ticket) -> Wave {
        Wave { is_child: true, ..Wave::new(self.line.insert_before(parent), self.plan) }
    }

    pub(super) fn put(&self, wave: &mut Wave, port: PortId, batch: Batch) {
        self.rows[port].fetch_add(batch.rows() as u64, Ordering::Relaxed);
        wave.batches[port] = Some(batch);
    }

    /// Takes the wave through the nodes after `done`, unless it has already failed, and hands it in. An error
    /// only says to stop: its cause is reported when the wave is committed.
    pub(super) fn carry(&self, mut wave: Wave, done: Option<NodeId>, so_far: Result<()>) -> Result<()> {
        let mut due = self.states.ids().filter(|&node| Some(node) > done && self.states[node].is_needed);
        let result =
            so_far.and_then(|()| Error::catch(|| due.try_for_each(|node| self.visit(node, &mut wave))));
        let Wave { ticket, mut payload, batches, marks, commits, .. } = wave;
        drop(batches);
        (payload.failure, payload.marks, payload.commits) = (result.clone().err(), marks, commits);
        self.hand_in(ticket, payload)?;
        result.map_err(|_| Error::halted())
    }

    fn hand_in(&self, ticket: Ticket, payload: Payload) -> Result<()> {
        if payload.failure.is_some() {
            // It has left out rows, so no later wave may overtake it at an ordered node.
            self.line.block(ticket);
        }
        let bytes = payload.bytes();
        let pool = &self.context.pool;
        self.line.hand_in(ticket, payload, bytes, |payload| {
            if !pool.alone(|| lock(&self.committer).commit(payload, self.plan, self.writing)) {
                self.context.control.cancel();
            }
        });
        pool.help();
        self.line.hold_back(ticket)
    }

    /// Hands in what a wave has left so far, ahead of the rest.
    pub(super) fn pause(&self, ticket: Ticket, payload: &mut Payload) -> Result<()> {
        self.hand_in(self.line.insert_before(ticket), std::mem::take(payload))
    }

    pub(super) fn wait_turn(&self, wave: &Wave, node: NodeId) -> Result<()> {
        self.line.wait_turn(wave.ticket, stage(node))
    }

    pub(super) fn pass(&self, wave: &Wave, node: NodeId) {
        self.line.pass(wave.ticket, stage(node));
    }

    fn visit(&self, id: NodeId, wave: &mut Wave) -> Result<()> {
        let node = &self.plan.nodes[id];
        let state = &self.states[id];
        let is_ending = wave.ends == Some(state.last_input);
        if is_ending {
            // A side input gives no rows of its own, so it keeps no branch alive.
            let sources = if let Node::Step(step) = node { vec![step.main()] } else { node.sources() };
            state.skipped.store(sources.iter().all(|&port| self.is_skipped(port)), Ordering::Relaxed);
        }
        match node {
            Node::Merge(merge) => self.merge(id, merge, wave)?,
            Node::Step(step) => self.step(id, step, wave)?,
            Node::Output(output) => self.output(id, output, wave)?,
        }
        for &port in node.ports().iter().filter(|_| is_ending) {
            let is_empty = self.plan.ports[port].is_skippable && self.rows[port].load(Ordering::Relaxed) == 0;
            self.skipped[port].store(is_empty || state.skipped.load(Ordering::Relaxed), Ordering::Relaxed);
        }
        Ok(())
    }

    fn output(&self, id: NodeId, output: &Output, wave: &mut Wave) -> Result<()> {
        if self.plan.replay.is_some()
            && let Some(batch) = &wave.batches[output.port]
        {
            wave.payload.brought.extend(Brought::of(&batch.origins));
        }
        if let Some(screen) = &output.screen {
            return self.admit(id, screen, wave);
        }
        let Wave { ticket, batches, payload, .. } = wave;
        let Some(batch) = &batches[output.port] else { return Ok(()) };
        output.encode(batch, self.writing, &mut |encoded| {
            match encoded {
                Encoded::Piece(piece) => payload.pieces.push((id, piece)),
                Encoded::Refused(row, error) => {
                    let schema = &self.plan.ports[output.port].schema;
                    payload.rejects.push(Reject::of_row(self.plan, id, schema, batch, row, error));
                }
                Encoded::Pause => self.pause(*ticket, payload)?,
            }
            Ok(())
        })
    }
}
