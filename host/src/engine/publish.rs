//! One commit: the outputs' rows appear, the state moves on, and the sources are told.
//!
//! The order is what keeps a crash from losing a row. The rejects reach the disk before the state moves past their
//! records, the state moves no earlier than the rows appear, and a source learns of a position only once that is
//! stored. A crash between two of these can at worst have a record be read again.

use super::commit::Committer;
use super::rejects::Rejecter;
use super::unfinished;
use crate::id::NodeId;
use crate::load::state::{Progress, State};
use crate::load::{self, Advance};
use crate::output::{Commit, Output, Writing};
use crate::parallel::lock;
use crate::plan::Plan;
use crate::report::rows;
use crate::{Error, Result};

/// An output that takes part in a commit.
#[derive(Clone, Copy)]
pub struct DueOutput<'p> {
    pub node: NodeId,
    pub output: &'p Output,
}

/// A commit whose outputs have done all that they can without showing a row.
struct PreparedCommit<'a> {
    commit: Commit,
    due: &'a [DueOutput<'a>],
    /// For each of the commit's files and tables, the output that writes it.
    writers: Vec<NodeId>,
    is_last: bool,
    has_rows: bool,
}

impl Committer {
    /// Commits before the end of the run. An output without new rows is left alone.
    pub fn publish_so_far(&mut self, plan: &Plan, writing: &Writing) -> Result<()> {
        self.check_readers(plan)?;
        let mut due = Vec::new();
        for (node, output) in plan.outputs() {
            let candidate = DueOutput { node, output };
            if self.has_news(candidate, plan) && !self.accounts[node].is_closed {
                due.push(candidate);
            }
        }
        self.publish(&due, false, plan, writing)
    }

    pub fn publish(
        &mut self,
        due: &[DueOutput],
        is_last: bool,
        plan: &Plan,
        writing: &Writing,
    ) -> Result<()> {
        self.hear_sources(plan);
        self.check_warnings(plan)?;
        let mut prepared = self.prepare(due, is_last, plan, writing)?;

        let moved = std::mem::take(&mut self.moved);
        let refused_before = self.accounts.map(|account| account.refused);
        self.carry_out(&mut prepared, &moved, plan, writing)?;

        let refused = self.accounts.iter().map(|(node, account)| account.refused - refused_before[node]);
        let files = std::mem::take(&mut prepared.commit.files);
        self.published.add_files(files, &prepared.writers, refused.collect(), is_last);
        self.take_remarks(prepared.commit, plan);
        self.close_accounts(prepared.has_rows, plan, writing);

        // A rehearsal commits to no server.
        if !plan.is_rehearsal {
            tell_sources(&moved, plan)?;
        }
        Ok(())
    }

    fn prepare<'a>(
        &mut self,
        due: &'a [DueOutput<'a>],
        is_last: bool,
        plan: &Plan,
        writing: &Writing,
    ) -> Result<PreparedCommit<'a>> {
        self.share_tolerance(plan, writing);
        let mut commit = Commit::new(is_last);
        commit.denies_warnings = self.denies_warnings;
        let mut writers = Vec::new();
        for &DueOutput { node, output } in due {
            let prepared = output.recipient.prepare(&mut commit, writing);
            // If refusals have stopped the output, this gives the better reason.
            self.take_refusals(plan, writing)?;
            prepared?;
            writers.resize(commit.files.len(), node);
        }
        writing.pool.settle()?;

        // Only now, as an output may have rejected a row in its preparation.
        commit.gap_in_input = if self.rejected.values().any(|&count| count > 0) {
            Some("a row was rejected".to_owned())
        } else {
            self.gap_in_input.clone()
        };
        let has_rows = self.accounts.values().any(|account| account.uncommitted > 0);
        Ok(PreparedCommit { commit, due, writers, is_last, has_rows })
    }

    /// Makes the rows appear, and moves the state.
    fn carry_out(
        &mut self,
        prepared: &mut PreparedCommit,
        moved: &Progress,
        plan: &Plan,
        writing: &Writing,
    ) -> Result<()> {
        let PreparedCommit { due, is_last, has_rows, .. } = *prepared;
        let state = &mut *lock(&plan.state);
        if has_rows {
            unfinished::remove_files(state, plan, writing)?;
        }
        let changes_replay_file = plan.replay.as_ref().is_some_and(|replay| self.keeper.has_work(replay));
        // A database refuses rows while it loads them. So the commit calls this between loading and committing.
        let secure_rejects = &mut |state: &mut State| {
            if is_last {
                self.check_min_rows(due, writing)?;
            }
            self.secure_rejects(state, plan, writing)
        };
        let advance = Advance {
            state,
            moved: moved.clone(),
            has_rows,
            changes_replay_file,
            comes_again: plan.rereads(),
            secure_rejects,
        };
        if let Err(error) = load::carry_out(&mut prepared.commit, advance, writing) {
            if let Some(replay) = &plan.replay {
                self.keeper.give_up(replay, plan)?;
            }
            // If refusals have stopped the commit, this gives the better reason.
            self.take_refusals(plan, writing)?;
            return Err(error);
        }
        if let Some(replay) = &plan.replay {
            self.keeper.finish(replay)?;
        }
        self.count_refusals(plan, writing)?;
        writing.follow(state);
        Ok(())
    }

    /// Has the rejected rows in their files, and those on disk if a state is about to move past the rows.
    fn secure_rejects(&mut self, state: &mut State, plan: &Plan, writing: &Writing) -> Result<()> {
        let refusals = lock(&writing.refusals);
        self.write_refusals(refusals.waiting(), plan)?;
        if let Some(replay) = &plan.replay {
            self.keeper.secure(refusals.waiting(), state, replay, plan)?;
        }
        match &mut self.rejects_file {
            Some(file) if plan.is_recurring() => file.sync(),
            _ => Ok(()),
        }
    }

    fn take_remarks(&mut self, commit: Commit, plan: &Plan) {
        for (id, message) in commit.warnings {
            if let Some(node) = plan.node_of_output(id) {
                self.warn(Rejecter::Node(node), message, plan);
            }
        }
        for (label, changes) in commit.changes {
            self.published.changes.entry(label).or_default().add(changes);
        }
        for note in commit.notes {
            if !self.published.notes.contains(&note) {
                self.watch.noted(&note);
                self.published.notes.insert(note);
            }
        }
    }

    /// Has the counts start on the next commit.
    fn close_accounts(&mut self, has_rows: bool, plan: &Plan, writing: &Writing) {
        for (node, output) in plan.outputs() {
            let account = &mut self.accounts[node];
            let rows_of_commit = std::mem::take(&mut account.uncommitted);
            lock(&writing.refusals).end_commit(output.destination.id, rows_of_commit);
            // A live output's rows were counted as they were written.
            if !output.destination.is_live {
                self.watch.written(output, account.written().saturating_sub(account.committed));
            }
            account.committed = account.written();
        }
        if has_rows {
            self.published.commits += 1;
        }
        self.watch.committed(has_rows);
    }

    /// Whether an output, or a table that merges together with it, has got rows since the last commit.
    pub fn has_news(&self, due: DueOutput, plan: &Plan) -> bool {
        let Some(screen) = &due.output.screen else { return self.accounts[due.node].uncommitted > 0 };
        plan.outputs().any(|(node, other)| {
            let is_kin = other.screen.as_ref().is_some_and(|other| other.family == screen.family);
            is_kin && self.accounts[node].uncommitted > 0
        })
    }

    pub fn check_warnings(&self, plan: &Plan) -> Result<()> {
        if self.denies_warnings
            && let Some((by, message)) = self.remarks.warnings.keys().next()
        {
            let warner = by.name_in_warnings(plan);
            return Err(Error::run(format!("warnings are denied, and {warner} gave one: {message}")));
        }
        Ok(())
    }

    /// Fails if an input would move on past rows that no one has taken.
    pub fn check_readers(&self, plan: &Plan) -> Result<()> {
        if self.moved.is_empty() || plan.is_rehearsal {
            return Ok(());
        }
        for (node, output) in plan.outputs() {
            if self.accounts[node].is_closed {
                let problem = "its reader has gone, so the last rows aren't committed";
                return Err(Error::writing(output.label(), problem));
            }
        }
        Ok(())
    }

    /// Fails if an output has got fewer rows than it must, leaving out those that it has just refused.
    pub fn check_min_rows(&self, due: &[DueOutput], writing: &Writing) -> Result<()> {
        for &DueOutput { node, output } in due {
            let least = output.min_rows;
            if least == 0 {
                continue;
            }
            let mut written = self.accounts[node].written();
            for refusal in lock(&writing.refusals).waiting().iter() {
                if refusal?.output == output.destination.id {
                    written = written.saturating_sub(1);
                }
            }
            if written < least {
                let label = output.label();
                return Err(Error::run(format!(
                    "output {label} got {}, and `min_rows` is {least}",
                    rows(written)
                )));
            }
        }
        Ok(())
    }
}

fn tell_sources(moved: &Progress, plan: &Plan) -> Result<()> {
    for input in plan.inputs.values() {
        if let Some(positions) = moved.get(&input.name) {
            input.supply.committed(positions)?;
        }
    }
    Ok(())
}
