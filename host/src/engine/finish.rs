//! After the last row: closes the steps, makes the last commit, and gives the report.
//!
//! Steps are closed before the commit, since closing may fail, and a job that fails must leave its outputs as they
//! were. Every step is closed even after a failure, and the first failure is the one that is reported.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Engine;
use super::commit::Committer;
use super::publish::DueOutput;
use super::rejects::Rejecter;
use super::summary::Summary;
use crate::id::{ById, NodeId, PortId};
use crate::output::Writing;
use crate::parallel::unlock;
use crate::plan::{Node, Plan};
use crate::plugins::calls;
use crate::{Report, Result};

/// What is left of the engine once its threads are done.
pub struct Ending {
    committer: Committer,
    port_rows: ById<PortId, u64>,
    is_skipped: ById<NodeId, bool>,
    /// Whether all rows have flowed, so that there is something to commit.
    is_complete: bool,
    outcome: Result<()>,
}

impl Engine<'_> {
    /// Closes all instances of steps. `flowed` is what [`flow`](Self::flow) has returned.
    pub(super) fn stop(self, flowed: Result<()>) -> Ending {
        let mut committer = unlock(self.committer);
        let early_end = committer.early_end.take();
        let mut ending = Ending {
            committer,
            port_rows: self.ports.map(|port| port.rows.load(Ordering::Relaxed)),
            is_skipped: self.nodes.map(|node| node.is_skipped.load(Ordering::Relaxed)),
            is_complete: early_end.is_none() && flowed.is_ok(),
            // A thread only learns that it must stop. The committer knows why.
            outcome: early_end.unwrap_or(flowed),
        };
        for (id, node) in self.plan.nodes.iter() {
            let Node::Step(step) = node else { continue };
            for mut instance in self.nodes[id].step.idle.take_all() {
                let closed = calls::inside(&step.label, || instance.close());
                ending.keep_first_failure(closed.map_err(|error| step.failure(error, None)));
            }
        }
        ending
    }
}

impl Ending {
    /// Dropping the plan drops its outputs, which aborts whatever they have not committed.
    pub fn finish(mut self, mut plan: Plan, writing: &Writing) -> Report {
        self.close_nodes(&mut plan);
        for (id, input) in plan.inputs.iter() {
            for message in input.warnings() {
                self.committer.warn_once(Rejecter::Input(id), message, &plan);
            }
        }
        self.keep_first_failure(self.committer.check_warnings(&plan));
        if self.has_succeeded() {
            self.outcome = writing.pool.with_helpers(|| self.commit(&plan, writing));
        }
        writing.pool.abandon();
        self.into_report(&plan, writing)
    }

    fn keep_first_failure(&mut self, result: Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = result;
        }
    }

    fn has_succeeded(&self) -> bool {
        self.is_complete && self.outcome.is_ok()
    }

    fn close_nodes(&mut self, plan: &mut Plan) {
        for id in plan.nodes.ids() {
            let warnings = match &mut plan.nodes[id] {
                Node::Step(step) => {
                    // A thread that hangs past its time-out still shares the plugin, which then stays open.
                    if let Some(planned) = Arc::get_mut(&mut step.planned) {
                        let closed = calls::inside(&step.label, || planned.close());
                        self.keep_first_failure(closed.map_err(|error| step.failure(error, None)));
                    }
                    step.planned.warnings()
                }
                Node::Output(output) => output.warnings(),
                Node::Merge(_) => Vec::new(),
            };
            // They tell of columns that no row has had, which says nothing unless all rows have come.
            if self.is_complete {
                for message in warnings {
                    self.committer.warn_once(Rejecter::Node(id), message, plan);
                }
            }
        }
    }

    fn commit(&mut self, plan: &Plan, writing: &Writing) -> Result<()> {
        self.committer.gap_in_input = self.gap_in_input(plan);
        let mut due = Vec::new();
        for (node, output) in plan.outputs() {
            if self.is_skipped[node] {
                if output.screen.as_ref().is_some_and(|screen| screen.is_snapshot) {
                    let message = "no absent record was deleted, since the output was skipped";
                    self.committer.warn(Rejecter::Node(node), message.to_owned(), plan);
                }
            } else if !self.committer.accounts[node].is_closed {
                due.push(DueOutput { node, output });
            }
        }
        self.committer.check_min_rows(&due, writing)?;
        self.committer.check_readers(plan)?;
        // Any other output is written even if it is empty, as it replaces that of an earlier run.
        due.retain(|due| !due.output.destination.path.has_commit() || self.committer.has_news(*due, plan));
        self.committer.publish(&due, true, plan, writing)
    }

    /// Why the rows that have flowed may not be all that there are, if they may not. A merge then deletes no absent
    /// records. The commit itself knows of the rejected rows that no port has taken.
    fn gap_in_input(&self, plan: &Plan) -> Option<String> {
        if plan.steps().any(|step| self.port_rows[step.rejected_port()] > 0) {
            return Some("a row was rejected".to_owned());
        }
        if plan.control.is_draining() {
            return Some("the run was asked to stop".to_owned());
        }
        for (id, input) in plan.inputs.iter() {
            if input.is_skipped {
                return Some(format!("the input `{}` was skipped", input.name));
            }
            for file in &input.files {
                if file.stamp.is_some_and(|stamp| stamp.bytes == 0) {
                    return Some(format!("{} has no bytes", file.address.name));
                }
            }
            if self.committer.remarks.has_any_warning_by(Rejecter::Input(id)) {
                return Some(format!("the input `{}` gave a warning", input.name));
            }
        }
        None
    }

    fn into_report(mut self, plan: &Plan, writing: &Writing) -> Report {
        let summary = Summary {
            plan,
            committer: &self.committer,
            port_rows: &self.port_rows,
            is_skipped: &self.is_skipped,
        };
        let mut report = summary.report();
        if let Some(replay) = &plan.replay {
            report.files.push(self.committer.keeper.file_report(replay));
            report.notes.extend(self.committer.keeper.notes(replay, plan, self.outcome.is_ok()));
        }
        if let Some(file) = self.committer.rejects_file.take() {
            report.files.push(file.report());
            // Outputs refuse rows up to the commit, so the file can be sorted only when nothing may fail any more.
            if let Err(error) = file.close() {
                report.notes.push(format!("the rejected rows are not in the input's order: {error}"));
            }
        }
        if self.has_succeeded() {
            for (node, output) in plan.outputs() {
                if !self.is_skipped[node] {
                    let strays =
                        output.note_strays(&report.files, &writing.reserved, plan.settings.job_folder());
                    report.notes.extend(strays);
                }
            }
        }
        report.status = if self.outcome.is_ok() { "ok" } else { "failed" };
        report.error = self.outcome.err();
        report
    }
}
