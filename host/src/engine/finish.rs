//! After the last row: closes the steps, commits the outputs, tells the sources, and reports.

use std::sync::atomic::Ordering;

use jsonmill_sdk::protocol::Warning;

use super::Engine;
use super::commit::Committer;
use super::outlet::failure_of;
use super::publish::warner;
use super::rejects::Rejecter;
use crate::id::{ById, NodeId, PortId};
use crate::output::{Output, Writing};
use crate::parallel::unlock;
use crate::plan::{Node, Plan, Step};
use crate::plugins::calls;
use crate::report::{FileReport, InputReport, OutputReport, StepReport, WarningReport};
use crate::{Report, Result};

/// What is left of the engine once its threads are done.
pub struct Tally {
    committer: Committer,
    rows: ById<PortId, u64>,
    skipped: ById<NodeId, bool>,
    /// Whether all rows flowed, so that there is something to commit.
    is_complete: bool,
}

impl Engine<'_> {
    pub(super) fn stop(self, flowed: Result<()>) -> (Tally, Result<()>) {
        let mut committer = unlock(self.committer);
        let is_complete = committer.outcome.is_none() && flowed.is_ok();
        let mut outcome = committer.outcome.take().unwrap_or(flowed);
        let skipped = self.states.map(|state| state.skipped.load(Ordering::Relaxed));
        for (node, state) in self.plan.nodes.values().zip(self.states.into_values()) {
            let Node::Step(step) = node else { continue };
            for mut worker in state.step.idle.take_all() {
                let closed = calls::inside(&step.label, || worker.close());
                outcome = outcome.and(closed.map_err(|error| failure_of(step, error, None)));
            }
        }
        let rows = self.rows.map(|rows| rows.load(Ordering::Relaxed));
        (Tally { committer, rows, skipped, is_complete }, outcome)
    }
}

/// Dropping the plan drops its sinks, which aborts whatever they have not committed.
pub fn finish(mut plan: Plan, mut tally: Tally, mut outcome: Result<()>, writing: &Writing) -> Report {
    for id in plan.nodes.ids() {
        let unseen = match &mut plan.nodes[id] {
            Node::Step(step) => {
                let closed = calls::inside(&step.label, || step.planned.close());
                outcome = outcome.and(closed.map_err(|error| failure_of(step, error, None)));
                step.planned.warnings()
            }
            Node::Output(output) => output.warnings(),
            Node::Merge(_) => Vec::new(),
        };
        for message in unseen.into_iter().filter(|_| tally.is_complete) {
            tally.committer.warn_once(Rejecter::Node(id), message, &plan);
        }
    }
    for (id, input) in plan.inputs.iter() {
        for message in input.warnings() {
            tally.committer.warn_once(Rejecter::Input(id), message, &plan);
        }
    }
    outcome = outcome.and(tally.committer.check_warnings(&plan));
    if tally.is_complete {
        outcome = outcome.and_then(|()| writing.pool.with_helpers(|| commit(&plan, &mut tally, writing)));
    }
    writing.pool.abandon();
    let mut report = tally.report(&plan);
    if let Some(replay) = &plan.replay {
        report.files.push(tally.committer.keeper.file_report(replay));
        report.notes.extend(tally.committer.keeper.notes(replay, outcome.is_ok()));
    }
    if let Some(file) = tally.committer.rejects_file.take() {
        report.files.push(file.report());
        // Outputs refuse rows up to the commit, so the file can be sorted only when nothing may fail any more.
        if let Err(error) = file.close() {
            report.notes.push(format!("the rejected rows are not in the input's order: {error}"));
        }
    }
    if outcome.is_ok() && tally.is_complete {
        for (_, output) in plan.outputs().filter(|&(node, _)| !tally.skipped[node]) {
            report.notes.extend(output.note_strays(
                &report.files,
                &writing.reserved,
                plan.settings.job_folder(),
            ));
        }
    }
    report.status = if outcome.is_ok() { "ok" } else { "failed" };
    report.error = outcome.err();
    report
}

fn commit(plan: &Plan, tally: &mut Tally, writing: &Writing) -> Result<()> {
    tally.committer.gap_in_input = tally.gap_in_input(plan);
    for (node, output) in plan.outputs() {
        if tally.skipped[node] && output.screen.as_ref().is_some_and(|screen| screen.is_snapshot) {
            let message = "no absent record was deleted, since the output was skipped".to_owned();
            tally.committer.warn(
                Rejecter::Node(node),
                Warning { message, count: 1, ..Warning::default() },
                plan,
            );
        }
    }
    let accounts = &tally.committer.accounts;
    let due = || plan.outputs().filter(|&(node, _)| !tally.skipped[node] && !accounts[node].is_closed);
    tally.committer.check_min_rows(&Vec::from_iter(due()), writing)?;
    tally.committer.check_heard(plan)?;
    let is_wanted = |&(node, output): &(NodeId, &Output)| {
        !output.destination.path.has_commit() || tally.committer.has_news(plan, node, output)
    };
    let due = Vec::from_iter(due().filter(is_wanted));
    tally.committer.publish(&due, true, plan, writing)
}

impl Tally {
    fn unread(&self, by: Rejecter) -> u64 {
        self.committer.rejected.get(&by).copied().unwrap_or(0)
    }

    /// Why the rows that have flowed may not be all that there are, if they may not. The commit
    /// itself knows of the rejected rows that no port has taken.
    fn gap_in_input(&self, plan: &Plan) -> Option<String> {
        if plan.steps().any(|step| self.rows[step.rejected_port()] > 0) {
            return Some("a row was rejected".to_owned());
        }
        if plan.control.is_draining() {
            return Some("the run was asked to stop".to_owned());
        }
        for (id, input) in plan.inputs.iter() {
            if input.is_skipped {
                return Some(format!("the input `{}` was skipped", input.name));
            }
            if let Some(empty) =
                input.files.iter().find(|file| file.stamp.is_some_and(|found| found.bytes == 0))
            {
                return Some(format!("{} has no bytes", empty.address.name));
            }
            if self.committer.warnings.keys().any(|(by, _)| *by == Rejecter::Input(id)) {
                return Some(format!("the input `{}` gave a warning", input.name));
            }
        }
        None
    }

    fn report(&self, plan: &Plan) -> Report {
        let rejected = self.committer.rejected.values().sum();
        let mut report = Report {
            plugins: plan.plugins.clone(),
            rejected,
            notes: plan.notes.clone(),
            ..Report::default()
        };
        let published = &self.committer.published;
        report.commits = Some(published.commits).filter(|_| plan.has_state || plan.pace.is_some());
        report.files.extend(published.files.iter().map(|((path, table), &rows)| FileReport {
            path: path.clone(),
            table: table.clone(),
            rows,
        }));
        if plan.control.is_draining() {
            report.notes.push(
                "the run was asked to stop, and ended after the last whole record that it had read"
                    .to_owned(),
            );
        }
        for (id, input) in plan.inputs.iter() {
            let rows = self.rows[plan.input_ports[id]];
            let rejected = self.unread(Rejecter::Input(id));
            report.inputs.push(InputReport {
                name: input.name.clone(),
                files: input.files.len(),
                passed_over: input.passed_over,
                rows,
                rejected,
            });
            report.notes.extend(input.remarks());
        }
        for (id, node) in plan.nodes.iter().filter(|(_, node)| plan.is_needed(node)) {
            match node {
                Node::Merge(_) => {}
                Node::Step(step) => {
                    report.rejected += self.rows[step.rejected_port()];
                    report.steps.push(self.of_step(id, step, plan));
                }
                Node::Output(output) => report.outputs.push(self.of_output(id, output, plan)),
            }
        }
        for (node, note) in &self.committer.notes {
            report.notes.push(format!("{}: {note}", Rejecter::Node(*node).label(plan)));
        }
        for (_, output) in plan.outputs().filter(|&(node, output)| output.min_rows > 0 && self.skipped[node])
        {
            report.notes.push(format!(
                "output {}: `min_rows` doesn't apply to a skipped branch; `skip = false` on the `run-if` step makes it",
                output.label()
            ));
        }
        for ((node, message), Warning { count, origin, .. }) in &self.committer.warnings {
            let step = warner(plan, *node);
            report.warnings.push(WarningReport {
                step,
                message: message.clone(),
                count: *count,
                first: plan.place((*origin).into()),
            });
        }
        report.notes.extend(published.notes.iter().cloned());
        report
    }

    fn of_step(&self, id: NodeId, step: &Step, plan: &Plan) -> StepReport {
        let account = &self.committer.accounts[id];
        let rejected = self.unread(Rejecter::Node(id)) + self.rows[step.rejected_port()];
        let count = |port| if port == step.rejected_port() { rejected } else { self.rows[port] };
        StepReport {
            name: step.name.clone(),
            plugin: step.plugin.clone(),
            rows_in: self.rows[step.main()],
            ports: step.ports.iter().map(|&port| (plan.ports[port].name.clone(), count(port))).collect(),
            rejected,
            dropped: account.dropped,
            counts: account.counts.clone(),
            skipped: self.skipped[id],
        }
    }

    fn of_output(&self, id: NodeId, output: &Output, plan: &Plan) -> OutputReport {
        let skipped = self.skipped[id];
        OutputReport {
            path: output.label().to_owned(),
            from: plan.ports[output.port].label.clone(),
            rows: self.committer.accounts[id].written(),
            rejected: self.unread(Rejecter::Node(id)),
            skipped,
            changes: self.committer.published.changes.get(output.label()).cloned(),
            left_in_place: if skipped && !plan.is_recurring() {
                output.existing_files(plan.settings.job_folder())
            } else {
                Vec::new()
            },
        }
    }
}
