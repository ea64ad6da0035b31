//! The rows of one chunk of input, on their way through the plan.

use std::ops::Range;

use jsonmill_runtime::batch::Batch;

use super::payload::{InputMarks, Payload};
use crate::id::{ById, Id, InputId, NodeId, PortId};
use crate::parallel::Ticket;
use crate::plan::Plan;

/// The first stage of the engine's line, where waves take turns to be counted towards a commit.
pub const GATE_STAGE: usize = 0;

/// The stage at which waves take turns to be parked before this node, if it is a concurrent step.
pub fn entrance_of(node: NodeId) -> usize {
    const STAGES_PER_NODE: usize = 2;
    GATE_STAGE + 1 + STAGES_PER_NODE * node.index()
}

/// The stage at which waves take turns for the node itself.
pub fn stage_of(node: NodeId) -> usize {
    entrance_of(node) + 1
}

pub struct Wave {
    pub ticket: Ticket,
    /// The rows at each port that the wave has reached. A batch is never empty.
    pub batches: ById<PortId, Option<Batch>>,
    /// For the ports of a step that keeps records whole: the rows at which a new record starts.
    pub record_starts: ById<PortId, Vec<u32>>,
    /// While it is parked at a concurrent step: the numbers of the calls that have its rows.
    pub submitted_calls: Option<Range<u64>>,
    /// More rows of the same input records follow in a later wave.
    pub is_child: bool,
    /// The wave starts without rows, and tells each node that this input has ended.
    pub ends_input: Option<InputId>,
    /// The job commits after this wave.
    pub ends_commit: bool,
    /// Where the input stands after this wave.
    pub marks: Option<InputMarks>,
    /// It may be handed in a part at a time. `ends_commit` and `marks` stay out of it until the last part, since
    /// they hold only once all of the wave's rows are written.
    pub payload: Payload,
}

impl Wave {
    pub fn new(ticket: Ticket, plan: &Plan) -> Wave {
        Wave {
            ticket,
            batches: plan.ports.map(|_| None),
            record_starts: plan.ports.map(|_| Vec::new()),
            submitted_calls: None,
            is_child: false,
            ends_input: None,
            ends_commit: false,
            marks: None,
            payload: Payload::default(),
        }
    }

    /// The last part of the payload. This frees the rows.
    pub fn into_payload(self) -> Payload {
        Payload { marks: self.marks, ends_commit: self.ends_commit, ..self.payload }
    }
}
