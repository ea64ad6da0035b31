//! One commit: the outputs' rows appear, the state moves on, and the sources are told.

use super::commit::Committer;
use super::rejects::Rejecter;
use crate::id::NodeId;
use crate::output::{Advance, Commit, Output, Writing};
use crate::parallel::lock;
use crate::plan::{Node, Plan};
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

    pub fn publish(&mut self, due: &[&Output], is_last: bool, plan: &Plan, writing: &Writing) -> Result<()> {
        self.check_warnings(plan)?;
        let mut commit = Commit::new(is_last);
        due.iter().try_for_each(|output| output.sink.prepare(&mut commit, writing))?;

        writing.pool.settle()?;
        if let Some(rejects) = self.rejects_file.as_mut().filter(|_| plan.has_state) {
            rejects.sync()?;
        }
        let (state, moved) = (&mut *lock(&plan.state), std::mem::take(&mut self.moved));
        let has_rows = self.accounts.values().any(|account| account.uncommitted > 0);
        commit.carry_out(Advance { state, moved: moved.clone(), has_rows }, writing)?;
        writing.follow(state);

        self.accounts.values_mut().iter_mut().for_each(|account| account.uncommitted = 0);
        self.published.commits += u64::from(has_rows);
        self.published.notes.extend(commit.notes);
        for file in commit.files {
            *self.published.files.entry((file.path, file.table)).or_default() += file.rows;
        }
        for (label, changes) in commit.changes {
            self.published.changes.entry(label).or_default().add(changes);
        }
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
