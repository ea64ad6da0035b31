//! One commit: the outputs' rows appear, the state moves on, and the sources are told.

use jsonmill_sdk::protocol::Warning;

use super::commit::Committer;
use super::rejects::Rejecter;
use super::unfinished;
use crate::id::NodeId;
use crate::load::state::State;
use crate::output::{Advance, Commit, Output, Writing};
use crate::parallel::lock;
use crate::plan::{Node, Plan};
use crate::report::rows;
use crate::{Error, Result};

impl Committer {
    /// Whether an output, or a table that merges together with it, has got rows since the last commit.
    pub fn has_news(&self, plan: &Plan, node: NodeId, output: &Output) -> bool {
        let family = |output: &Output| output.screen.as_ref().map(|screen| screen.family);
        let is_kin = |other: &Output| family(output).is_some() && family(other) == family(output);
        plan.outputs().any(|(id, other)| (id == node || is_kin(other)) && self.accounts[id].uncommitted > 0)
    }

    pub fn check_warnings(&self, plan: &Plan) -> Result<()> {
        let Some((node, message)) = self.warnings.keys().next().filter(|_| self.denies_warnings) else {
            return Ok(());
        };
        Err(Error::run(format!("warnings are denied, and {} gave one: {message}", warner(plan, *node))))
    }

    /// Fails if an output has got fewer rows than it must, leaving out those that it has just refused.
    pub fn check_min_rows(&self, due: &[(NodeId, &Output)], writing: &Writing) -> Result<()> {
        for (node, output) in due.iter().filter(|(_, output)| output.min_rows > 0) {
            let mut written = self.accounts[*node].written();
            for refusal in lock(&writing.refusals).waiting().iter() {
                written = written.saturating_sub(u64::from(refusal?.output == output.destination.id));
            }
            if written < output.min_rows {
                let label = output.label();
                let least = output.min_rows;
                return Err(Error::run(format!(
                    "output {label} got {}, and `min_rows` is {least}",
                    rows(written)
                )));
            }
        }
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

    /// Has the outputs' counts start on the next commit.
    fn close_accounts(&mut self, plan: &Plan, writing: &Writing) {
        for (node, output) in plan.outputs() {
            let account = &mut self.accounts[node];
            lock(&writing.refusals)
                .end_commit(output.destination.id, std::mem::take(&mut account.uncommitted));
            if !output.destination.is_live {
                self.watch.written(output, account.written().saturating_sub(account.committed));
            }
            account.committed = account.written();
        }
    }

    pub fn publish(
        &mut self,
        due: &[(NodeId, &Output)],
        is_last: bool,
        plan: &Plan,
        writing: &Writing,
    ) -> Result<()> {
        self.hear_sources(plan);
        self.check_warnings(plan)?;
        self.share_tolerance(plan, writing);
        let mut commit = Commit::new(is_last);
        commit.denies_warnings = self.denies_warnings;
        // For each of the commit's files and tables, the output that writes it.
        let mut writers = Vec::new();
        for &(node, output) in due {
            let prepared = output.sink.prepare(&mut commit, writing);
            self.take_refusals(plan, writing)?;
            prepared?;
            writers.resize(commit.files.len(), node);
        }
        writing.pool.settle()?;
        commit.gap_in_input = self.gap_in_input.clone();
        // A sink may have rejected one just now.
        if self.rejected.values().any(|&count| count > 0) {
            commit.gap_in_input = Some("a row was rejected".to_owned());
        }

        let state = &mut *lock(&plan.state);
        let moved = std::mem::take(&mut self.moved);
        let has_rows = self.accounts.values().any(|account| account.uncommitted > 0);
        if has_rows {
            unfinished::remove_files(state, plan, writing)?;
        }
        let refused_before = self.accounts.map(|account| account.refused);
        let changes_replay_file = plan.replay.as_ref().is_some_and(|replay| self.keeper.has_work(replay));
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
        if let Err(error) = commit.carry_out(advance, writing) {
            if let Some(replay) = &plan.replay {
                self.keeper.give_up(replay, plan)?;
            }
            // If a refusal has stopped the commit, this knows the reason.
            self.take_refusals(plan, writing)?;
            return Err(error);
        }
        if let Some(replay) = &plan.replay {
            self.keeper.finish(replay)?;
        }
        self.count_refusals(plan, writing)?;
        writing.follow(state);

        for (id, message) in commit.warnings {
            if let Some((node, _)) = plan.outputs().find(|(_, output)| output.destination.id == id) {
                self.warn(Rejecter::Node(node), Warning { message, count: 1, ..Warning::default() }, plan);
            }
        }
        let refused = self.accounts.iter().map(|(node, account)| account.refused - refused_before[node]);
        self.published.add_files(commit.files, &writers, refused.collect(), is_last);
        for (label, changes) in commit.changes {
            self.published.changes.entry(label).or_default().add(changes);
        }
        for note in commit.notes {
            if !self.published.notes.contains(&note) {
                self.watch.noted(&note);
                self.published.notes.insert(note);
            }
        }
        self.close_accounts(plan, writing);
        self.published.commits += u64::from(has_rows);
        self.watch.committed(has_rows);
        for input in plan.inputs.values().filter(|_| !plan.is_rehearsal) {
            moved.get(&input.name).map_or(Ok(()), |positions| input.source.committed(positions))?;
        }
        Ok(())
    }
}

/// What a warning says it comes from.
pub fn warner(plan: &Plan, by: Rejecter) -> String {
    match by {
        Rejecter::Node(node) if matches!(plan.nodes[node], Node::Step(_)) => by.name(plan).to_owned(),
        _ => by.label(plan),
    }
}
