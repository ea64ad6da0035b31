//! Shows a run to those who watch it: in the log, and in its metrics.

use std::sync::Arc;

use serde_json::json;

use super::payload::Intake;
use super::rejects::Rejecter;
use crate::clock;
use crate::log::{self, Level};
use crate::metrics::Metrics;
use crate::output::Output;
use crate::plan::Plan;
use crate::report::rows;

/// What a run makes known while it runs.
#[derive(Clone, Debug, Default)]
pub struct Watching {
    /// A line for each commit that has rows.
    pub logs_commits: bool,
    /// Each warning, and each note of a commit, when it first occurs.
    pub logs_remarks: bool,
    pub metrics: Option<Arc<Metrics>>,
}

/// Only the committer calls it, so its counts are those of the report.
#[derive(Default)]
pub struct Watch {
    watching: Watching,
    /// The records that have been read since the last commit.
    records: u64,
    /// The rows that have been rejected since then.
    rejected: u64,
}

impl Watch {
    /// Each series starts at 0, so that a rate can be taken of its first rows.
    pub fn new(watching: Watching, plan: &Plan) -> Watch {
        if let Some(metrics) = &watching.metrics {
            for input in plan.inputs.values() {
                metrics.count_input_rows(&input.name, 0);
                if let Some(spots) = input.spots.clone() {
                    metrics.watch_lag(&input.name, Box::new(move || spots.lag()));
                }
            }
            for (_, output) in plan.outputs() {
                metrics.count_output_rows(output.label(), 0);
            }
        }
        Watch { watching, ..Watch::default() }
    }

    pub fn read(&mut self, intake: &Intake, plan: &Plan) {
        // A lookup table is read anew by every run, and belongs to no commit.
        if !plan.lookup_tables.contains(&intake.input) {
            self.records += intake.records;
        }
        if let Some(metrics) = &self.watching.metrics {
            metrics.count_input_rows(&plan.inputs[intake.input].name, intake.rows);
        }
    }

    pub fn rejected(&mut self, by: Rejecter, code: &str, plan: &Plan) {
        self.rejected += 1;
        if let Some(metrics) = &self.watching.metrics {
            metrics.count_rejected_row(by.name(plan), code);
        }
    }

    /// For rows that can be seen, and that no refusal will take back.
    pub fn written(&self, output: &Output, rows: u64) {
        if let Some(metrics) = &self.watching.metrics {
            metrics.count_output_rows(output.label(), rows);
        }
    }

    pub fn warned(&self, warner: &str, message: &str, place: Option<String>) {
        if self.watching.logs_remarks {
            let place = place.map(|place| format!(" ({place})")).unwrap_or_default();
            log::warning(&format!("{warner}: {message}{place}"));
        }
    }

    pub fn noted(&self, note: &str) {
        if self.watching.logs_remarks {
            log::note(note);
        }
    }

    /// `has_written` says whether any output got a row.
    pub fn committed(&mut self, has_written: bool) {
        let records = std::mem::take(&mut self.records);
        let rejected = std::mem::take(&mut self.rejected);
        // An idle stream commits its positions, which is no news.
        if records == 0 && !has_written {
            return;
        }
        if let Some(metrics) = &self.watching.metrics {
            metrics.count_commit(has_written);
        }
        if self.watching.logs_commits {
            let mut message = format!("commit: {} read, {rejected} rejected", rows(records));
            // A JSON line has its time as a member.
            if !log::is_json() {
                message = format!("{} {message}", clock::now());
            }
            log::event(Level::Info, "commit", &message, json!({ "rows": records, "rejected": rejected }));
        }
    }
}
