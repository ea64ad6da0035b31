//! A rejected row: where it comes from, who has rejected it, and why.

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Array, Batch, Raw, Schema};
use jsonmill_runtime::driver::{error, failure};
use jsonmill_sdk::Code;

use super::shown_row::{LongValues, cut_values, show_row};
use crate::id::{InputId, NodeId};
use crate::input::{self, SHOWN_BYTES};
use crate::output::{self, MOST_IN_A_ROW};
use crate::plan::{Node, Plan};
use crate::{Error, Result};

pub const REJECTS_ADVICE: &str = "to set such rows aside and go on, add a [rejects] section to the job";

/// Who has rejected a row, or given a warning. They sort as they stand in the job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rejecter {
    Input(InputId),
    Node(NodeId),
}

pub struct Reject {
    pub origin: Origin,
    /// How far below the record's first line the rejected value starts.
    pub lines_down: u64,
    pub by: Rejecter,
    pub code: String,
    pub message: String,
    /// A JSON object. It is empty if no file will take it.
    pub row: String,
    is_in_wrong_format: bool,
}

impl Reject {
    fn new(origin: Origin, by: Rejecter, error: jsonmill_sdk::Error, row: String) -> Reject {
        let failure = failure(error);
        let code = failure.code.unwrap_or_else(|| Code::BAD_ROW.as_str().to_owned());
        Reject { origin, lines_down: 0, by, code, message: failure.message, row, is_in_wrong_format: false }
    }

    /// A record that its input couldn't make a row of. It stays whole here, since a replay file may need it.
    pub fn of_input(input: InputId, refusal: input::Refusal) -> Reject {
        Reject::new(refusal.origin, Rejecter::Input(input), refusal.error, refusal.row)
    }

    /// A row that a step or an output has rejected while its wave was under way.
    pub fn of_row(
        plan: &Plan,
        node: NodeId,
        schema: &Schema,
        batch: &Batch,
        row: usize,
        error: jsonmill_sdk::Error,
    ) -> Reject {
        tell_input(plan, batch, row);
        let origin = batch.origins[row];
        let mut shown = String::new();
        if plan.shows_rejected_rows() {
            // A record from a pipe or a connector has no other copy. But one that is rejected for each of its
            // many parts needs only one.
            let has_other_copy = plan.is_in_a_file(origin) || repeats_previous(batch, row);
            let long_values = if has_other_copy { LongValues::Cut } else { LongValues::Whole };
            shown = show_row(schema, batch, row, long_values, &plan.settings);
        }
        let mut reject = Reject::new(origin, Rejecter::Node(node), error, shown);
        reject.is_in_wrong_format = input::is_in_wrong_format(batch, row);
        reject
    }

    /// A row that an output's destination has refused.
    pub fn of_refusal(plan: &Plan, refusal: output::Refusal) -> Result<Reject> {
        let Some(node) = plan.node_of_output(refusal.output) else {
            return Err(Error::run("internal error: a row was refused by no output"));
        };
        let origin = refusal.origin();
        let row = if plan.is_in_a_file(origin) { cut_values(&refusal.data) } else { refusal.data };
        Ok(Reject::new(origin, Rejecter::Node(node), error(refusal.failure), row))
    }

    /// The line of the rejected value, if it differs from the record's.
    pub fn value_line(&self, plan: &Plan) -> Option<u64> {
        if self.lines_down == 0 {
            return None;
        }
        let record_line = plan.line_of(self.origin)?;
        Some(record_line.saturating_add(self.lines_down))
    }

    /// The message, unless the job keeps data out. Any part of a plugin's or a server's text may be data.
    pub fn shown_message(&self, plan: &Plan) -> &str {
        if plan.keeps_rejected_data() {
            &self.message
        } else {
            "the reason is left out, as `keep_data` is false"
        }
    }

    /// The job's failure, if this is the first reject that it doesn't allow.
    pub fn as_one_too_many(&self, plan: &Plan) -> Error {
        let advice = match plan.rejects.as_ref().and_then(|rejects| rejects.max) {
            Some(max) => format!("\n  that passes `max = {max}` under [rejects]"),
            // Every line would be set aside.
            None if self.is_in_wrong_format => String::new(),
            None => format!("\n  {REJECTS_ADVICE}"),
        };
        Error::run(format!("{} rejected a row{}{advice}", self.by.label(plan), self.circumstances(plan)))
    }

    /// The job's failure, if this is one of too many that a destination has refused in a row.
    pub fn as_one_of_a_streak(&self, plan: &Plan) -> Error {
        Error::run(format!(
            "{} refused {MOST_IN_A_ROW} records in a row, such as this one{}\n  \
             that points to a wrong setting; if the records are at fault, set `max` under [rejects] to go on",
            self.by.label(plan),
            self.circumstances(plan)
        ))
    }

    /// Where the row comes from, and why it was rejected.
    fn circumstances(&self, plan: &Plan) -> String {
        let mut text = String::new();
        if let Some(place) = plan.place(self.origin) {
            text += &format!(" from {place}");
        }
        if let Some(line) = self.value_line(plan) {
            text += &format!(" (the value is on line {line})");
        }
        text + &format!(": {} [{}]", self.shown_message(plan), self.code)
    }
}

impl Rejecter {
    /// How the rejects file and the metrics name it.
    pub fn name(self, plan: &Plan) -> &str {
        match self {
            Rejecter::Input(input) => &plan.inputs[input].name,
            Rejecter::Node(node) => match &plan.nodes[node] {
                Node::Step(step) => &step.name,
                Node::Output(_) => "output",
                Node::Merge(_) => "merge",
            },
        }
    }

    /// How messages name it.
    pub fn label(self, plan: &Plan) -> String {
        match self {
            Rejecter::Input(input) => format!("input `{}`", plan.inputs[input].name),
            Rejecter::Node(node) => match &plan.nodes[node] {
                Node::Step(step) => step.label.to_string(),
                Node::Output(output) => format!("output {}", output.label()),
                Node::Merge(merge) => format!("the merge of {}", plan.ports[merge.port].label),
            },
        }
    }

    /// A step by its bare name, and any other by its label.
    pub fn name_in_warnings(self, plan: &Plan) -> String {
        if let Rejecter::Node(node) = self
            && let Node::Step(step) = &plan.nodes[node]
        {
            return step.name.clone();
        }
        self.label(plan)
    }
}

/// Shows a rejected row to its input, which may learn from it that the whole file is broken.
pub fn tell_input(plan: &Plan, batch: &Batch, row: usize) {
    if let Some(input) = plan.input_of(batch.origins[row]) {
        input.note_rejected(batch, row, plan.settings.depth);
    }
}

/// Whether a row comes from the same record as the one before it, and has the same long values.
fn repeats_previous(batch: &Batch, row: usize) -> bool {
    if row == 0 || batch.origins[row - 1] != batch.origins[row] {
        return false;
    }
    // Comparing the bytes would take as long as the copying that this is to spare.
    let would_lose_nothing = |column: &Array| match (column.raw(row - 1), column.raw(row)) {
        (Raw::Text(before), Raw::Text(text)) => text.len() <= SHOWN_BYTES || std::ptr::eq(before, text),
        (Raw::Document(before), Raw::Document(document)) => before.extent().bytes == document.extent().bytes,
        _ => true,
    };
    batch.columns.iter().all(would_lose_nothing)
}
