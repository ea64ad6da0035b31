//! What a wave leaves behind for the committer.

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Array, Batch};
use jsonmill_runtime::protocol::Notes;

use super::keeper::DeliveredRows;
use super::rejects::Reject;
use crate::Error;
use crate::id::{InputId, NodeId};
use crate::input::Mark;
use crate::output::Piece;

/// What any payload counts for, so that only so many waves without rows can wait in the line.
const LEAST_PAYLOAD_BYTES: usize = 32 << 10;
/// About what a reject takes beside its row: its code, its message and its place.
const REJECT_BYTES: usize = 256;

#[derive(Default)]
pub struct Payload {
    /// Set in a wave that comes straight from an input.
    pub intake: Option<Intake>,
    /// Encoded rows, each with the output that writes them.
    pub pieces: Vec<(NodeId, Piece)>,
    pub rejects: Vec<Reject>,
    /// The codes of the rows that a step has rejected, and that have gone on through its `rejected` port.
    pub diverted_codes: Vec<(NodeId, String)>,
    pub notes: Vec<(NodeId, Notes)>,
    /// If the job has a replay file: the rows as the input has given them.
    pub input_rows: Option<(InputId, Batch)>,
    /// If the job has a replay file: how many rows of which records have reached an output.
    pub delivered: Vec<DeliveredRows>,
    /// Why the wave has not reached the end of the plan.
    pub failure: Option<Error>,
    /// The record that has caused the failure, if one has.
    pub failed_at: Option<Origin>,
    pub marks: Option<InputMarks>,
    /// What the steps that save know after this wave.
    pub states: Vec<StepState>,
    pub ends_commit: bool,
}

/// What an input has given in one wave.
pub struct Intake {
    pub input: InputId,
    pub rows: u64,
    /// The rows, and the records that the input has rejected.
    pub records: u64,
}

/// The places from which a later run can go on with an input.
pub struct InputMarks {
    pub input: InputId,
    pub marks: Vec<Mark>,
}

/// What a step has answered when it was asked for its state.
pub struct StepState {
    pub node: NodeId,
    /// `None` if it turns out to save nothing.
    pub json: Option<String>,
}

impl Payload {
    /// About how much memory it holds while it waits for earlier ones.
    pub fn bytes(&self) -> usize {
        let mut bytes = LEAST_PAYLOAD_BYTES;
        bytes += self.pieces.iter().map(|(_, piece)| piece.bytes).sum::<usize>();
        bytes += self.rejects.iter().map(|reject| REJECT_BYTES + reject.row.len()).sum::<usize>();
        bytes += self.states.iter().flat_map(|state| &state.json).map(String::len).sum::<usize>();
        if let Some((_, rows)) = &self.input_rows {
            // The columns are views into one buffer, so the longest text stands for all.
            let texts = rows.columns.iter().flat_map(Array::texts);
            bytes += texts.map(|text| text.as_ref().len()).max().unwrap_or(0);
        }
        bytes
    }
}
