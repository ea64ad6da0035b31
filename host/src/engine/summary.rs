//! Puts the counts of a run that has ended into its report.

use indexmap::IndexMap;

use super::commit::Committer;
use super::rejects::Rejecter;
use crate::Report;
use crate::id::{ById, NodeId, PortId};
use crate::input::Input;
use crate::output::Output;
use crate::plan::{Node, Plan, Step};
use crate::report::{FileReport, InputReport, OutputReport, StepReport, WarningReport};

pub struct Summary<'a> {
    pub plan: &'a Plan,
    pub committer: &'a Committer,
    pub port_rows: &'a ById<PortId, u64>,
    pub is_skipped: &'a ById<NodeId, bool>,
}

impl Summary<'_> {
    pub fn report(&self) -> Report {
        let plan = self.plan;
        let published = &self.committer.published;
        let mut report = Report {
            plugins: plan.plugins.clone(),
            rejected: self.committer.rejected.values().sum(),
            inputs: plan.inputs.values().map(|input| self.of_input(input)).collect(),
            warnings: self.warnings(),
            notes: self.notes(),
            ..Report::default()
        };
        if plan.has_state || plan.pace.is_some() {
            report.commits = Some(published.commits);
        }
        for ((path, table), &rows) in &published.files {
            report.files.push(FileReport { path: path.clone(), table: table.clone(), rows });
        }
        for (id, node) in plan.nodes.iter().filter(|(_, node)| plan.is_needed(node)) {
            match node {
                Node::Merge(_) => {}
                Node::Step(step) => {
                    report.rejected += self.port_rows[step.rejected_port()];
                    report.steps.push(self.of_step(id, step));
                }
                Node::Output(output) => report.outputs.push(self.of_output(id, output)),
            }
        }
        report
    }

    /// The rejected rows that no port has taken.
    fn set_aside_by(&self, by: Rejecter) -> u64 {
        self.committer.rejected.get(&by).copied().unwrap_or(0)
    }

    fn of_input(&self, input: &Input) -> InputReport {
        InputReport {
            name: input.name.clone(),
            files: input.files.len(),
            passed_over: input.passed_over,
            rows: self.port_rows[self.plan.input_ports[input.id]],
            rejected: self.set_aside_by(Rejecter::Input(input.id)),
        }
    }

    fn of_step(&self, id: NodeId, step: &Step) -> StepReport {
        let account = &self.committer.accounts[id];
        let rejected = self.set_aside_by(Rejecter::Node(id)) + self.port_rows[step.rejected_port()];
        let mut ports = IndexMap::new();
        for &port in &step.ports {
            let rows = if port == step.rejected_port() { rejected } else { self.port_rows[port] };
            ports.insert(self.plan.ports[port].name.clone(), rows);
        }
        StepReport {
            name: step.name.clone(),
            plugin: step.plugin.clone(),
            rows_in: self.port_rows[step.main()],
            ports,
            rejected,
            dropped: account.dropped,
            counts: account.counts.clone(),
            skipped: self.is_skipped[id],
        }
    }

    fn of_output(&self, id: NodeId, output: &Output) -> OutputReport {
        let skipped = self.is_skipped[id];
        let mut left_in_place = Vec::new();
        // An earlier run's files could pass for this run's. A job that adds to its outputs always has such files.
        if skipped && !self.plan.is_recurring() {
            left_in_place = output.existing_files(self.plan.settings.job_folder());
        }
        OutputReport {
            path: output.label().to_owned(),
            from: self.plan.ports[output.port].label.clone(),
            rows: self.committer.accounts[id].written(),
            rejected: self.set_aside_by(Rejecter::Node(id)),
            skipped,
            changes: self.committer.published.changes.get(output.label()).cloned(),
            left_in_place,
        }
    }

    fn warnings(&self) -> Vec<WarningReport> {
        let mut reports = Vec::new();
        for ((by, message), warning) in &self.committer.remarks.warnings {
            reports.push(WarningReport {
                step: by.name_in_warnings(self.plan),
                message: message.clone(),
                count: warning.count,
                first: self.plan.place(warning.origin.into()),
            });
        }
        reports
    }

    fn notes(&self) -> Vec<String> {
        let plan = self.plan;
        let mut notes = plan.notes.clone();
        if plan.control.is_draining() {
            let note = "the run was asked to stop, and ended after the last whole record that it had read";
            notes.push(note.to_owned());
        }
        notes.extend(plan.inputs.values().flat_map(Input::remarks));
        for (node, note) in &self.committer.remarks.notes {
            notes.push(format!("{}: {note}", Rejecter::Node(*node).label(plan)));
        }
        for (node, output) in plan.outputs() {
            if output.min_rows > 0 && self.is_skipped[node] {
                notes.push(format!(
                    "output {}: `min_rows` doesn't apply to a skipped branch; `skip = false` on the `run-if` step makes it",
                    output.label()
                ));
            }
        }
        notes.extend(self.committer.published.notes.iter().cloned());
        notes
    }
}
