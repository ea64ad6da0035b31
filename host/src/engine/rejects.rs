//! Rejected rows, and how they are shown.

use jsonmill_abi::{DocumentRef, Origin};
use jsonmill_json::text::{inside_quotes, quote, write_compact};
use jsonmill_sdk::batch::{Array, Batch, Builder, Raw, Schema};
use jsonmill_sdk::driver::{error, failure, with_scanner};
use jsonmill_sdk::{Settings, Type, Value};

use crate::id::{Id, InputId, NodeId};
use crate::input::{Refusal, SHOWN_BYTES, show_bytes, show_whole};
use crate::plan::{Node, Plan};
use crate::{Error, Result, output};

/// Who rejected a row. They order as they stand in the job.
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
    /// A JSON object; empty if no file will take it.
    pub row: String,
}

impl Reject {
    fn new(origin: Origin, by: Rejecter, error: jsonmill_sdk::Error, row: String) -> Reject {
        let failure = failure(error);
        Reject {
            origin,
            lines_down: 0,
            by,
            code: failure.code.unwrap_or_else(|| "bad_row".to_owned()),
            message: failure.message,
            row,
        }
    }

    /// The line of the rejected value, if it differs from the record's.
    pub fn value_line(&self) -> Option<u64> {
        (self.lines_down > 0 && self.origin.line > 0)
            .then(|| self.origin.line.saturating_add(self.lines_down))
    }

    /// The message, unless the job keeps data out. Any part of a plugin's or a server's text may be data.
    pub fn shown_message(&self, plan: &Plan) -> &str {
        if plan.keeps_rejected_data() {
            &self.message
        } else {
            "the reason is left out, as `keep_data` is false"
        }
    }

    /// A row that an output's destination has refused.
    pub fn of_refusal(plan: &Plan, refusal: output::Refusal) -> Result<Reject> {
        let refuser = plan.outputs().find(|(_, output)| output.destination.id == refusal.output);
        let (node, _) =
            refuser.ok_or_else(|| Error::run("internal error: a row was refused by no output"))?;
        let origin = refusal.origin();
        let row = if plan.is_in_a_file(origin) { cut_values(&refusal.data) } else { refusal.data };
        Ok(Reject::new(origin, Rejecter::Node(node), error(refusal.failure), row))
    }

    /// Its row is whole, as the input has given it.
    pub fn of_input(input: InputId, refusal: Refusal) -> Reject {
        Reject::new(refusal.origin, Rejecter::Input(input), refusal.error, refusal.row)
    }

    pub fn of_row(
        plan: &Plan,
        node: NodeId,
        schema: &Schema,
        batch: &Batch,
        row: usize,
        error: jsonmill_sdk::Error,
    ) -> Reject {
        tell_input(plan, batch, row);
        let mut shown = String::new();
        if plan.shows_rejected_rows() {
            // A record from a pipe or a connector has no other copy. But one that is rejected for each of its
            // many parts needs only one.
            let is_whole = !plan.is_in_a_file(batch.origins[row]) && !repeats_previous(batch, row);
            shown = show_row(schema, batch, row, is_whole, &plan.settings);
        }
        Reject::new(batch.origins[row], Rejecter::Node(node), error, shown)
    }
}

impl Rejecter {
    /// How the rejects file names it.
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
}

/// Lets the input of a rejected row see it.
pub fn tell_input(plan: &Plan, batch: &Batch, row: usize) {
    if let Some(input) = plan.inputs.get(InputId::at(batch.origins[row].input as usize)) {
        input.note_rejected(batch, row, plan.settings.depth);
    }
}

/// Whether a row is the very same as the one before it.
fn repeats_previous(batch: &Batch, row: usize) -> bool {
    let is_same = |column: &Array| match (column.raw(row - 1), column.raw(row)) {
        (Raw::Text(before), Raw::Text(text)) => text.len() <= SHOWN_BYTES || std::ptr::eq(before, text),
        (Raw::Document(before), Raw::Document(document)) => before.extent().bytes == document.extent().bytes,
        _ => true,
    };
    row > 0 && batch.origins[row - 1] == batch.origins[row] && batch.columns.iter().all(is_same)
}

/// The first bytes of a document, or in their place why they can't be read.
fn start_of(document: &DocumentRef, most: usize) -> Vec<u8> {
    let mut bytes = vec![0; document.extent().bytes.min(most as u64) as usize];
    document
        .read_at(0, bytes.as_mut_slice().into())
        .into_result()
        .map_or_else(|problem| problem.into_bytes().into(), |()| bytes)
}

/// Enough to be cut at the end of a character.
fn head(document: &DocumentRef) -> Vec<u8> {
    start_of(document, SHOWN_BYTES + 4)
}

/// Valid JSON compact, and any other text as a string.
fn write_text(out: &mut String, text: &str, settings: &Settings) {
    let is_valid = with_scanner(settings.depth, |scanner| scanner.validate(text).is_ok());
    if is_valid { write_compact(out, text) } else { out.push_str(&quote(text)) }
}

fn show_value(column: &Array, row: usize, is_whole: bool, settings: &Settings) -> String {
    let most = if is_whole { settings.record_bytes.max(SHOWN_BYTES) } else { SHOWN_BYTES };
    let mut json = String::new();
    match column.raw(row) {
        Raw::Text(text) if text.len() > most => json = quote(&show_bytes(text.as_bytes())),
        Raw::Text(text) if column.column_type() == Type::Json => write_text(&mut json, text, settings),
        Raw::Document(document) if document.extent().bytes > most as u64 => {
            json = quote(&show_bytes(&head(document)));
        }
        Raw::Document(document) => {
            let text = show_whole(&start_of(document, most));
            if document.failure().is_empty() {
                write_text(&mut json, &text, settings);
            } else {
                json = quote(&text);
            }
        }
        _ => column.get(row).write_json(&mut json),
    }
    json
}

fn show_row(schema: &Schema, batch: &Batch, row: usize, is_whole: bool, settings: &Settings) -> String {
    let mut members = Vec::new();
    for (field, column) in schema.fields.iter().zip(&batch.columns) {
        members.push(format!("{}:{}", quote(field.name()), show_value(column, row, is_whole, settings)));
    }
    if schema.open
        && let Some(Raw::Text(object)) = batch.columns.last().map(|column| column.raw(row))
        && object != "{}"
    {
        let object = if is_whole { object.to_owned() } else { cut_values(object) };
        members.push(inside_quotes(&object).to_owned());
    }
    format!("{{{}}}", members.join(","))
}

/// A JSON object with each long value as a string of its start.
pub fn cut_values(object: &str) -> String {
    if object.len() <= SHOWN_BYTES {
        return object.to_owned();
    }
    let mut members = Vec::new();
    with_scanner(usize::MAX, |scanner| {
        for member in scanner.scan(object).into_iter().flat_map(|object| object.children()) {
            let name = quote(&member.name().unwrap_or_default());
            if member.source().len() <= SHOWN_BYTES {
                members.push(format!("{name}:{}", member.source()));
            } else {
                let text = member.as_str().unwrap_or(member.source().into());
                members.push(format!("{name}:{}", quote(&show_bytes(text.as_bytes()))));
            }
        }
    });
    format!("{{{}}}", members.join(","))
}

/// The rows with their broken JSON as strings, so that whoever reads a `rejected` port can take them.
pub fn readable(batch: Batch, settings: &Settings) -> Batch {
    let mend = |column: Array| {
        if column.is_checked() {
            return column;
        }
        let mut builder = Builder::new(Type::Json);
        let mut json = String::new();
        for row in 0..column.0.rows {
            json.clear();
            match column.raw(row) {
                Raw::Text(text) => write_text(&mut json, text, settings),
                Raw::Document(document) if document.failure().is_empty() => {
                    builder.push_document(document.clone());
                    continue;
                }
                Raw::Document(document) => json = quote(&String::from_utf8_lossy(&head(document))),
                Raw::Null => json.push_str("null"),
            }
            builder.push(if json == "null" { Value::Null } else { Value::String(&json) });
        }
        builder.finish()
    };
    Batch { origins: batch.origins, columns: batch.columns.into_iter().map(mend).collect() }
}
