//! What a run did: the summary on standard error, and the JSON of `--report`.

use std::fmt::Write;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::Error;
use crate::parallel::Timing;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// `ok` or `failed`.
    pub status: &'static str,
    #[serde(serialize_with = "message")]
    pub error: Option<Error>,
    pub seconds: f64,
    /// If it was asked for.
    #[serde(skip)]
    pub timing: Option<Timing>,
    /// By all inputs, steps and outputs together.
    pub rejected: u64,
    /// How many had rows, in a job with `[state]` or `[commit]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commits: Option<u64>,
    pub inputs: Vec<InputReport>,
    pub steps: Vec<StepReport>,
    pub outputs: Vec<OutputReport>,
    pub warnings: Vec<WarningReport>,
    pub notes: Vec<String>,
    /// The files that were written.
    pub files: Vec<FileReport>,
    pub plugins: Vec<PluginReport>,
}

fn message<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(|error| &error.message).serialize(serializer)
}

#[derive(Clone, Debug, Serialize)]
pub struct InputReport {
    pub name: String,
    pub files: usize,
    /// The files that an incremental input has left unread, as an earlier run has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_over: Option<usize>,
    pub rows: u64,
    pub rejected: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct StepReport {
    pub name: String,
    pub plugin: String,
    pub rows_in: u64,
    /// Rows by port.
    pub ports: IndexMap<String, u64>,
    pub rejected: u64,
    pub dropped: u64,
    /// Rows by what the step itself counts.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub counts: IndexMap<String, u64>,
    pub skipped: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct OutputReport {
    pub path: String,
    pub from: String,
    pub rows: u64,
    pub rejected: u64,
    pub skipped: bool,
    /// The files of an earlier run that a skipped output left alone.
    pub left_in_place: Vec<String>,
    #[serde(flatten)]
    pub changes: Option<Changes>,
}

/// What a run has done to a table in a database.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Changes {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    /// Records that were older than the stored version of their key.
    pub stale: u64,
    pub columns_added: Vec<String>,
    /// Each as `old to new`.
    pub columns_renamed: Vec<String>,
    /// Each as `name (old type to new type)`.
    pub columns_retyped: Vec<String>,
    pub table_added: bool,
    #[serde(skip)]
    pub is_replaced: bool,
}

impl Changes {
    pub fn add(&mut self, later: Changes) {
        self.inserted += later.inserted;
        self.updated += later.updated;
        self.deleted += later.deleted;
        self.stale += later.stale;
        self.columns_added.extend(later.columns_added);
        self.columns_renamed.extend(later.columns_renamed);
        self.columns_retyped.extend(later.columns_retyped);
        self.table_added |= later.table_added;
        self.is_replaced |= later.is_replaced;
    }

    /// For a summary. A table that was replaced has nothing to tell beyond its rows.
    pub fn describe(&self) -> Option<String> {
        let mut text = format!("{} inserted", self.inserted);
        text += &counts(&[(self.updated, "updated"), (self.deleted, "deleted"), (self.stale, "stale")]);
        if self.table_added {
            text += "; new table";
        } else if !self.columns_added.is_empty() {
            text += &format!("; new columns: {}", self.columns_added.join(", "));
        }
        for (what, columns) in [("renamed", &self.columns_renamed), ("retyped", &self.columns_retyped)] {
            if !columns.is_empty() {
                text += &format!("; {what}: {}", columns.join(", "));
            }
        }
        if self.is_replaced { None } else { Some(text) }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct WarningReport {
    pub step: String,
    pub message: String,
    pub count: u64,
    /// The file and line of the first row that caused it.
    pub first: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FileReport {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PluginReport {
    pub name: String,
    pub version: String,
    /// `built-in`, or the library's path.
    pub origin: String,
}

pub fn rows(count: u64) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}

fn counts(pairs: &[(u64, &str)]) -> String {
    pairs.iter().filter(|pair| pair.0 > 0).map(|(count, what)| format!(", {count} {what}")).collect()
}

impl Report {
    /// The report of a job that never began to run.
    pub fn of_failure(error: Error) -> Report {
        Report { status: "failed", error: Some(error), ..Report::default() }
    }

    pub fn to_json(&self) -> String {
        let json = serde_json::to_string_pretty(self).unwrap_or_default() + "\n";
        crate::secrets::hide_in_json(&json).into_owned()
    }

    /// All but the error, for people.
    pub fn summary(&self) -> String {
        let mut lines = Vec::new();
        for input in &self.inputs {
            let old =
                input.passed_over.map(|old| format!(" (files: {} read, {old} passed over)", input.files));
            lines.push((
                &input.name,
                rows(input.rows) + &counts(&[(input.rejected, "rejected")]) + &old.unwrap_or_default(),
            ));
        }
        for step in &self.steps {
            let ports = step
                .ports
                .iter()
                .filter(|port| port.0 != "rejected")
                .map(|(port, rows)| format!("{port} {rows}"));
            let flow = format!("{} in; out: {}", step.rows_in, Vec::from_iter(ports).join(", "));
            let own =
                Vec::from_iter(step.counts.iter().map(|(name, rows)| format!("{name} {rows}"))).join(", ");
            let own = if own.is_empty() { own } else { format!(" ({own})") };
            let left_out = counts(&[(step.rejected, "rejected"), (step.dropped, "dropped")]);
            lines.push((
                &step.name,
                if step.skipped { "skipped".to_owned() } else { flow + &left_out + &own },
            ));
        }
        for output in &self.outputs {
            let state = if !output.skipped {
                rows(output.rows) + &counts(&[(output.rejected, "rejected")])
            } else if output.left_in_place.is_empty() {
                "skipped".to_owned()
            } else {
                format!("skipped; left in place from before: {}", output.left_in_place.join(", "))
            };
            let changes =
                output.changes.as_ref().and_then(Changes::describe).map(|changes| format!(" ({changes})"));
            lines.push((&output.path, state + &changes.unwrap_or_default()));
        }
        // One long path shouldn't push all the counts to the right.
        const WIDEST_NAME: usize = 40;
        let width = lines.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(WIDEST_NAME);
        let mut text = String::new();
        for (name, state) in &lines {
            _ = writeln!(text, "  {name:width$}  {state}");
        }
        text += &self.remarks();
        if let Some(Timing { serial, total }) = self.timing {
            let serial = serial.as_secs_f64();
            let total = total.as_secs_f64();
            let share = 100.0 * serial / total;
            _ = writeln!(
                text,
                "CPU time: {total:.3} s, of which {serial:.3} s ({share:.1}%) on one thread at a time"
            );
        }
        let verdict = if self.error.is_some() { "failed after" } else { "done in" };
        let commits = self.commits.map(|count| format!("; commits: {count}")).unwrap_or_default();
        format!("{text}{verdict} {:.2} s; {} rejected{commits}\n", self.seconds, rows(self.rejected))
    }

    /// The notes and warnings, a line each.
    pub fn remarks(&self) -> String {
        let mut text: String = self.notes.iter().map(|note| format!("note: {note}\n")).collect();
        for WarningReport { step, message, count, first } in &self.warnings {
            let place = match first {
                None => String::new(),
                Some(first) if *count == 1 => format!(" ({first})"),
                Some(first) => format!(" ({count} times; first at {first})"),
            };
            _ = writeln!(text, "warning: {step}: {message}{place}");
        }
        text
    }
}
