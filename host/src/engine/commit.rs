//! Makes the results of waves count, one wave at a time and in source order.

use std::collections::{BTreeMap, BTreeSet};

use jsonmill_abi::Origin;
use jsonmill_sdk::host::protocol::Warning;

use super::rejects::{Reject, Rejecter, RejectsFile};
use crate::output::{Piece, Writer};
use crate::plan::{Node, Plan};
use crate::{Error, Result};

/// A plugin that puts values into its warnings must not fill the memory with them.
const MOST_WARNINGS: usize = 20_000;

pub const REJECTS_ADVICE: &str = "to set such rows aside and go on, add a [rejects] section to the job";

/// What a wave leaves behind.
#[derive(Default)]
pub struct Payload {
    /// By output node.
    pub pieces: Vec<(usize, Piece)>,
    pub rejects: Vec<Reject>,
    /// A node, the rows that it dropped, and its warnings.
    pub remarks: Vec<(usize, u64, Vec<Warning>)>,
    /// By node.
    pub notes: Vec<(usize, String)>,
    pub failure: Option<Error>,
    pub failed_at: Option<Origin>,
}

impl Payload {
    pub fn bytes(&self) -> usize {
        let rejects = self.rejects.iter().map(|reject| 256 + reject.row.len());
        // Even an empty wave takes a place in line.
        (32 << 10) + self.pieces.iter().map(|(_, piece)| piece.bytes()).chain(rejects).sum::<usize>()
    }
}

pub struct Committer {
    /// By output node.
    pub writers: BTreeMap<usize, Writer>,
    pub rejects_file: Option<RejectsFile>,
    /// Only the rows that no port took.
    pub rejected: BTreeMap<Rejecter, u64>,
    pub dropped: BTreeMap<usize, u64>,
    /// By node and message: the count, and the first row's origin.
    pub warnings: BTreeMap<(usize, String), (u64, Origin)>,
    /// By node.
    pub notes: BTreeSet<(usize, String)>,
    /// Set once nothing more is committed. It is a success if no one reads on.
    pub outcome: Option<Result<()>>,
}

impl Committer {
    pub fn new(plan: &Plan) -> Committer {
        let outputs = plan.nodes.iter().enumerate().filter(|(_, node)| matches!(node, Node::Output(_)));
        let (rejected, dropped, warnings) = Default::default();
        let writers = outputs.map(|(index, _)| (index, Writer::default())).collect();
        Committer {
            writers,
            rejects_file: None,
            rejected,
            dropped,
            warnings,
            notes: BTreeSet::new(),
            outcome: None,
        }
    }

    pub fn open(&mut self, plan: &Plan) -> Result<()> {
        let path = plan.rejects.as_ref().and_then(|rejects| rejects.path.as_ref());
        self.rejects_file = path.map(|path| RejectsFile::create(path, plan)).transpose()?;
        Ok(())
    }

    /// Gives whether the run goes on.
    pub fn commit(&mut self, payload: Payload, plan: &Plan) -> bool {
        if self.outcome.is_none() {
            let result = Error::catch(|| self.take(payload, plan));
            // Rows before a failure may have been all that the reader wanted.
            let is_unheard = self.writers.values().all(|writer| writer.is_closed);
            self.outcome = if is_unheard { Some(Ok(())) } else { result.err().map(Err) };
        }
        self.outcome.is_none()
    }

    fn take(&mut self, payload: Payload, plan: &Plan) -> Result<()> {
        let Payload { pieces, mut rejects, remarks, notes, mut failure, mut failed_at } = payload;
        self.notes.extend(notes.into_iter().take(MOST_WARNINGS.saturating_sub(self.notes.len())));
        for (node, dropped, warnings) in remarks {
            *self.dropped.entry(node).or_default() += dropped;
            warnings.into_iter().for_each(|warning| self.warn(node, warning));
        }
        rejects.sort_by_key(|reject| (reject.origin, reject.by));
        rejects.retain(|reject| failed_at.is_none_or(|failed_at| reject.origin <= failed_at));
        let most = plan.rejects.as_ref().map_or(0, |rejects| rejects.max.unwrap_or(u64::MAX));
        let room = most.saturating_sub(self.rejected.values().sum());
        if let Some(fatal) = usize::try_from(room).ok().and_then(|room| rejects.get(room)) {
            (failure, failed_at) = (Some(too_many(fatal, plan)), Some(fatal.origin));
            rejects.truncate(room as usize + 1);
        }
        rejects.iter().for_each(|reject| *self.rejected.entry(reject.by).or_default() += 1);
        if let Some(file) = self.rejects_file.as_mut().filter(|_| !rejects.is_empty()) {
            file.write(&rejects, plan)?;
        }
        for (node, piece) in pieces {
            if let (Node::Output(output), Some(writer)) = (&plan.nodes[node], self.writers.get_mut(&node)) {
                // What is seen as the job runs gets every record before the failure, and none after.
                let piece =
                    if failure.is_some() { piece.before(failed_at.unwrap_or_default()) } else { Some(piece) };
                piece.map_or(Ok(()), |piece| writer.write(output, piece, plan))?;
            }
        }
        failure.map_or(Ok(()), Err)
    }

    pub fn warn(&mut self, node: usize, warning: Warning) {
        let mut key = (node, warning.message);
        if self.warnings.len() >= MOST_WARNINGS && !self.warnings.contains_key(&key) {
            key.1 = "further warnings, too varied to list".to_owned();
        }
        self.warnings.entry(key).or_insert((0, warning.origin.into())).0 += warning.count;
    }
}

fn too_many(reject: &Reject, plan: &Plan) -> Error {
    let place = super::place(plan, reject.origin).map(|place| format!(" from {place}")).unwrap_or_default();
    let value = reject.value_line().map(|line| format!(" (the value is on line {line})")).unwrap_or_default();
    let advice = match plan.rejects.as_ref().and_then(|rejects| rejects.max) {
        Some(max) => format!("\n  that passes `max = {max}` under [rejects]"),
        // Every line would be set aside.
        None if reject.message.ends_with(jsonmill_sdk::host::SEVERAL_LINES) => String::new(),
        None => format!("\n  {REJECTS_ADVICE}"),
    };
    let (rejecter, Reject { message, code, .. }) = (reject.by.names(plan).1, reject);
    Error::run(format!("{rejecter} rejected a row{place}{value}: {message} [{code}]{advice}"))
}
