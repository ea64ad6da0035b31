//! Takes the payloads of the waves, one at a time and in the input's order, and writes them.
//!
//! The committer has no thread of its own: whichever thread finds a payload due runs it under a lock. So it must be
//! quick, and leaves compressing and storing to the pool. What it writes is hidden until `publish` commits it.
//!
//! After the first failure it takes nothing more. Since payloads come in order, that failure and all that was
//! written before it are the same on any number of threads.

use std::collections::BTreeMap;

use jsonmill_abi::Origin;
use jsonmill_runtime::protocol::{Notes, Warning};

use super::RunOptions;
use super::accounts::{NodeAccount, Published, Remarks};
use super::keeper::ReplayKeeper;
use super::payload::{InputMarks, Payload};
use super::rejects::{Reject, Rejecter};
use super::rejects_file::RejectsFile;
use super::watch::Watch;
use crate::id::{ById, InputId, NodeId};
use crate::load::state::Progress;
use crate::output::{Piece, Writing};
use crate::parallel::lock;
use crate::plan::{Node, Plan};
use crate::{Error, Result};

pub struct Committer {
    /// The inputs' positions and the steps' states that have changed since the last commit.
    pub moved: Progress,
    pub published: Published,
    pub denies_warnings: bool,
    /// Set before the last commit: why the input may lack records that exist, if it may.
    pub gap_in_input: Option<String>,
    pub accounts: ById<NodeId, NodeAccount>,
    pub remarks: Remarks,
    /// The rejected rows that no port has taken, by who has rejected them.
    pub rejected: BTreeMap<Rejecter, u64>,
    pub rejects_file: Option<RejectsFile>,
    pub keeper: ReplayKeeper,
    pub watch: Watch,
    /// Set once the run ends early. That is a success if no one wants any more rows.
    pub early_end: Option<Result<()>>,
}

impl Committer {
    pub fn new(plan: &Plan, options: &RunOptions) -> Committer {
        Committer {
            moved: Progress::new(),
            published: Published::default(),
            denies_warnings: options.deny_warnings,
            gap_in_input: None,
            accounts: plan.nodes.map(|_| NodeAccount::default()),
            remarks: Remarks::default(),
            rejected: BTreeMap::new(),
            rejects_file: None,
            keeper: ReplayKeeper::default(),
            watch: Watch::new(options.watching.clone(), plan),
            early_end: None,
        }
    }

    /// Gets the outputs and the files of rejects ready, before any row is read.
    pub fn open(&mut self, plan: &Plan, writing: &Writing) -> Result<()> {
        writing.follow(&lock(&plan.state));
        for message in &plan.warnings {
            self.warn(Rejecter::Input(InputId::default()), message.clone(), plan);
        }
        for (id, node) in plan.nodes.iter() {
            match node {
                Node::Output(output) => output.recipient.open(writing),
                Node::Step(step) if plan.forgets(step) => {
                    self.warn_of_forgetting(id, plan);
                }
                Node::Step(_) | Node::Merge(_) => {}
            }
        }
        if let Some(path) = plan.rejects_path() {
            self.rejects_file = Some(RejectsFile::create(plan.address(path), plan)?);
        }
        if let Some(replay) = &plan.replay {
            replay.file.create()?;
        }
        Ok(())
    }

    /// Takes the payload that is next in order, and gives whether the run goes on.
    pub fn take(&mut self, payload: Payload, plan: &Plan, writing: &Writing) -> bool {
        if self.early_end.is_some() {
            return false;
        }
        let written = Error::catch(|| self.write(payload, plan, writing));
        if let Err(failed_chore) = writing.pool.check() {
            self.early_end = Some(Err(failed_chore));
        } else if plan.outputs().all(|(node, _)| self.accounts[node].is_closed) {
            // Even if this payload has a failure: the rows before it were all that anyone wanted.
            self.early_end = Some(Ok(()));
        } else if written.is_err() {
            self.early_end = Some(written);
        }
        self.early_end.is_none()
    }

    fn write(&mut self, mut payload: Payload, plan: &Plan, writing: &Writing) -> Result<()> {
        self.take_counts(&mut payload, plan)?;
        let rejects = self.rejects_up_to_failure(&mut payload, plan);
        self.set_aside(&rejects, plan)?;
        self.share_tolerance(plan, writing);

        if let Some(failure) = payload.failure {
            // An output that is seen as the job runs gets every record before the failure, and none after. If no
            // record is to blame, this origin stands before all.
            let failed_at = payload.failed_at.unwrap_or_default();
            for (node, piece) in payload.pieces {
                self.write_piece(node, piece, Some(failed_at), plan, writing)?;
            }
            return Err(failure);
        }
        for (node, piece) in payload.pieces {
            self.write_piece(node, piece, None, plan, writing)?;
        }
        if let Some(InputMarks { input, marks }) = payload.marks {
            let positions = self.moved.entry(plan.inputs[input].name.clone()).or_default();
            positions.extend(marks.into_iter().map(|mark| (mark.part, mark.position)));
        }
        self.take_states(payload.states, plan)?;
        if payload.ends_commit {
            self.publish_so_far(plan, writing)?;
        }
        Ok(())
    }

    /// Takes all that only the report, the metrics and the replay file need.
    fn take_counts(&mut self, payload: &mut Payload, plan: &Plan) -> Result<()> {
        if let Some(intake) = &payload.intake {
            self.watch.read(intake, plan);
        }
        for (node, code) in &payload.diverted_codes {
            self.watch.rejected(Rejecter::Node(*node), code, plan);
        }
        if let Some((input, rows)) = &payload.input_rows {
            self.keeper.take_rows(*input, rows)?;
        }
        self.keeper.note_delivered(&payload.delivered)?;
        for (node, notes) in payload.notes.drain(..) {
            self.take_notes(node, notes, plan);
        }
        Ok(())
    }

    fn take_notes(&mut self, node: NodeId, notes: Notes, plan: &Plan) {
        let account = &mut self.accounts[node];
        account.dropped += notes.dropped;
        for count in notes.counts {
            account.add_count(count);
        }
        for note in notes.remarks {
            self.remarks.add_note(node, note);
        }
        for warning in notes.warnings {
            self.count_warning(Rejecter::Node(node), warning, plan);
        }
    }

    /// Takes the payload's rejects in the order of their records, as far as a run of one row at a time would have
    /// come. If one is more than the job allows, it becomes the payload's failure.
    fn rejects_up_to_failure(&self, payload: &mut Payload, plan: &Plan) -> Vec<Reject> {
        let mut rejects = std::mem::take(&mut payload.rejects);
        rejects.sort_by_key(|reject| (reject.origin, reject.by));
        if let Some(failed_at) = payload.failed_at {
            rejects.retain(|reject| reject.origin <= failed_at);
        }
        let room = usize::try_from(self.room_for_rejects(plan)).unwrap_or(usize::MAX);
        if let Some(one_too_many) = rejects.get(room) {
            payload.failure = Some(one_too_many.as_one_too_many(plan));
            payload.failed_at = Some(one_too_many.origin);
            rejects.truncate(room + 1);
        }
        rejects
    }

    /// With `until`, the run fails at that record.
    fn write_piece(
        &mut self,
        node: NodeId,
        piece: Piece,
        until: Option<Origin>,
        plan: &Plan,
        writing: &Writing,
    ) -> Result<()> {
        let Node::Output(output) = &plan.nodes[node] else { return Ok(()) };
        let account = &mut self.accounts[node];
        let is_live = output.destination.is_live;
        let will_be_thrown_away = until.is_some() && !is_live;
        if account.is_closed || will_be_thrown_away {
            return Ok(());
        }
        let written = output.recipient.write(piece, until, writing);
        if let Ok(written) = &written {
            account.taken += written.rows;
            account.uncommitted += written.rows;
            account.is_closed = written.is_closed;
            if is_live {
                self.watch.written(output, written.rows);
            }
        }
        // If refusals have stopped the output, this gives the better reason.
        self.take_refusals(plan, writing)?;
        written.map(drop)
    }

    /// Gives a warning that no row has caused.
    pub fn warn(&mut self, by: Rejecter, message: String, plan: &Plan) {
        self.count_warning(by, Warning { message, count: 1, ..Warning::default() }, plan);
    }

    /// As [`warn`](Self::warn), for a warning that may be heard any number of times.
    pub fn warn_once(&mut self, by: Rejecter, message: String, plan: &Plan) {
        if !self.remarks.has_warning(by, &message) {
            self.warn(by, message, plan);
        }
    }

    fn count_warning(&mut self, by: Rejecter, warning: Warning, plan: &Plan) {
        let origin = warning.origin.into();
        if let Some(new_message) = self.remarks.add_warning(by, warning) {
            self.watch.warned(&by.name_in_warnings(plan), &new_message, plan.place(origin));
        }
    }

    /// Takes in what source plugins have warned of so far, which they may do while they give no rows.
    pub fn hear_sources(&mut self, plan: &Plan) {
        for (id, input) in plan.inputs.iter() {
            let Some(spots) = &input.spots else { continue };
            for message in spots.warnings() {
                self.warn_once(Rejecter::Input(id), message, plan);
            }
        }
    }
}
