//! After the last row: closes the plugins, completes and publishes the outputs, and reports.

use std::sync::atomic::{AtomicBool, AtomicU64};

use jsonmill_abi::Delivery;
use jsonmill_sdk::host::protocol::{Notes, Warning};

use super::commit::Committer;
use super::rejects::Rejecter;
use super::{Engine, RunOptions};
use crate::output::Publisher;
use crate::parallel::unlock;
use crate::plan::{Node, Plan, Step};
use crate::plugins::calls;
use crate::report::{FileReport, InputReport, OutputReport, StepReport, WarningReport, rows};
use crate::{Error, Report, Result};

/// What is left of the engine once its threads are done.
pub struct Tally {
    committer: Committer,
    /// By port.
    rows: Vec<u64>,
    /// By node.
    skipped: Vec<bool>,
    /// Whether all rows flowed, so that there is something to publish.
    is_complete: bool,
}

fn closed(step: &std::sync::Arc<str>, close: impl FnOnce() -> Delivery) -> Result<()> {
    match Notes::decode(&calls::inside(step, close).notes).map(|notes| notes.failure) {
        Ok(Some(failure)) => Err(Error::run(format!("{step} failed: {}", failure.message))),
        _ => Ok(()),
    }
}

impl Engine<'_> {
    pub(super) fn stop(self, flowed: Result<()>) -> (Tally, Result<()>) {
        let mut committer = unlock(self.committer);
        let is_complete = committer.outcome.is_none() && flowed.is_ok();
        let mut outcome = committer.outcome.take().unwrap_or(flowed);
        let mut skipped = Vec::new();
        for (node, state) in self.plan.nodes.iter().zip(self.states) {
            skipped.push(AtomicBool::into_inner(state.skipped));
            if let Node::Step(Step { label, .. }) = node {
                for mut worker in unlock(state.step.idle) {
                    outcome = outcome.and(closed(label, || worker.close()));
                }
            }
        }
        (
            Tally {
                committer,
                rows: self.rows.into_iter().map(AtomicU64::into_inner).collect(),
                skipped,
                is_complete,
            },
            outcome,
        )
    }
}

pub fn finish(plan: &mut Plan, mut tally: Tally, mut outcome: Result<()>, options: &RunOptions) -> Report {
    for (index, node) in plan.nodes.iter_mut().enumerate() {
        let unseen = match node {
            Node::Step(step) => {
                outcome = outcome.and(closed(&step.label, || step.plan.close()));
                step.plan.warnings()
            }
            Node::Output(output) => output.warnings(),
            Node::Merge(_) => Vec::new(),
        };
        for message in unseen.into_iter().filter(|_| tally.is_complete) {
            tally.committer.warn(index, Warning { message, count: 1, ..Warning::default() });
        }
    }
    let mut report = tally.report(plan);
    if let Some(file) = tally.committer.rejects_file.take() {
        report.files.push(FileReport { path: file.name.clone(), table: None, rows: file.rows });
        outcome = outcome.and(file.close());
    }
    if options.deny_warnings
        && let Some(first) = report.warnings.first()
    {
        outcome = outcome.and(Err(Error::run(format!(
            "warnings are denied, and {} gave one: {}",
            first.step, first.message
        ))));
    }
    if tally.is_complete {
        outcome = outcome.and_then(|()| Error::catch(|| publish(plan, tally, options.threads, &mut report)));
    }
    report.status = if outcome.is_ok() { "ok" } else { "failed" };
    report.error = outcome.err();
    report
}

fn publish(plan: &Plan, tally: Tally, threads: usize, report: &mut Report) -> Result<()> {
    let writers = tally.committer.writers.into_iter().filter(|(node, _)| !tally.skipped[*node]);
    let outputs: Vec<_> =
        writers
            .filter_map(|(node, writer)| {
                if let Node::Output(output) = &plan.nodes[node] { Some((output, writer)) } else { None }
            })
            .collect();
    if let Some((output, writer)) =
        outputs.iter().find(|(output, writer)| writer.rows < output.min_rows && !writer.is_closed)
    {
        return Err(Error::run(format!(
            "output {} got {}, and `min_rows` is {}",
            output.label,
            rows(writer.rows),
            output.min_rows
        )));
    }
    let mut publisher = Publisher::new(plan, threads);
    outputs.into_iter().try_for_each(|(output, writer)| writer.finish(output, &mut publisher))?;
    plan.control.check()?;
    report.notes.append(&mut publisher.notes);
    report.files.splice(..0, publisher.publish()?);
    Ok(())
}

impl Tally {
    fn report(&self, plan: &Plan) -> Report {
        let unread = |by| self.committer.rejected.get(&by).copied().unwrap_or(0);
        let mut report = Report {
            plugins: plan.plugins.clone(),
            rejected: self.committer.rejected.values().sum(),
            ..Report::default()
        };
        for (number, (input, port)) in plan.inputs.iter().enumerate() {
            let (name, files) = (input.name.clone(), input.files.len());
            report.inputs.push(InputReport {
                name,
                files,
                rows: self.rows[*port],
                rejected: unread(Rejecter::Input(number)),
            });
            report.notes.extend(input.notes.iter().cloned());
        }
        for (index, node) in plan.nodes.iter().enumerate().filter(|(_, node)| plan.is_needed(node)) {
            let (skipped, rejected) = (self.skipped[index], unread(Rejecter::Node(index)));
            match node {
                Node::Merge(_) => {}
                Node::Step(step) => {
                    report.rejected += self.rows[step.rejected_port()];
                    let rejected = rejected + self.rows[step.rejected_port()];
                    let count = |port| if port == step.rejected_port() { rejected } else { self.rows[port] };
                    report.steps.push(StepReport {
                        name: step.name.clone(),
                        plugin: step.plugin.clone(),
                        rows_in: self.rows[step.sources[0]],
                        ports: step
                            .ports
                            .clone()
                            .map(|port| (plan.ports[port].name.clone(), count(port)))
                            .collect(),
                        rejected,
                        dropped: self.committer.dropped.get(&index).copied().unwrap_or(0),
                        skipped,
                    });
                }
                Node::Output(output) => report.outputs.push(OutputReport {
                    path: output.label.clone(),
                    from: plan.ports[output.port].label.clone(),
                    rows: self.committer.writers.get(&index).map_or(0, |writer| writer.rows),
                    rejected,
                    skipped,
                    left_in_place: if skipped { output.existing_files(plan) } else { Vec::new() },
                }),
            }
        }
        for (node, note) in &self.committer.notes {
            report.notes.push(format!("{}: {note}", Rejecter::Node(*node).names(plan).1));
        }
        for (index, node) in plan.nodes.iter().enumerate() {
            if let Node::Output(output) = node
                && output.min_rows > 0
                && self.skipped[index]
            {
                report.notes.push(format!(
                    "output {}: `min_rows` doesn't apply to a skipped branch; `skip = false` on the `run-if` step makes it",
                    output.label
                ));
            }
        }
        report.warnings.extend(self.committer.warnings.iter().map(|((node, message), (count, origin))| {
            let step = match &plan.nodes[*node] {
                Node::Step(step) => step.name.clone(),
                _ => Rejecter::Node(*node).names(plan).1,
            };
            WarningReport {
                step,
                message: message.clone(),
                count: *count,
                first: super::place(plan, *origin),
            }
        }));
        report
    }
}
