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
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    /// All but the error, for people.
    pub fn summary(&self) -> String {
        let mut lines = Vec::new();
        for input in &self.inputs {
            lines.push((&input.name, rows(input.rows) + &counts(&[(input.rejected, "rejected")])));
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
            let state = match (output.skipped, &output.left_in_place[..]) {
                (false, _) => rows(output.rows) + &counts(&[(output.rejected, "rejected")]),
                (true, []) => "skipped".to_owned(),
                (true, old) => format!("skipped; left in place from before: {}", old.join(", ")),
            };
            lines.push((&output.path, state));
        }
        let width = lines.iter().map(|line| line.0.chars().count()).max().unwrap_or(0).min(40);
        let mut text = String::new();
        lines.iter().for_each(|(name, state)| _ = writeln!(text, "  {name:width$}  {state}"));
        text += &self.remarks();
        if let Some(Timing { serial, total }) = self.timing {
            let (serial, total) = (serial.as_secs_f64(), total.as_secs_f64());
            let share = 100.0 * serial / total;
            _ = writeln!(
                text,
                "CPU time: {total:.3} s, of which {serial:.3} s ({share:.1}%) on one thread at a time"
            );
        }
        let verdict = if self.error.is_some() { "failed after" } else { "done in" };
        format!("{text}{verdict} {:.2} s; {} rejected\n", self.seconds, rows(self.rejected))
    }

    /// The notes and warnings, a line each.
    pub fn remarks(&self) -> String {
        let mut text: String = self.notes.iter().map(|note| format!("note: {note}\n")).collect();
        for WarningReport { step, message, count, first } in &self.warnings {
            let place = match (first, count) {
                (None, _) => String::new(),
                (Some(first), 1) => format!(" ({first})"),
                (Some(first), _) => format!(" ({count} times; first at {first})"),
            };
            _ = writeln!(text, "warning: {step}: {message}{place}");
        }
        text
    }
}
