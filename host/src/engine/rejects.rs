//! Rejected rows, and how they are shown.

use jsonmill_abi::{DocumentRef, Origin};
use jsonmill_json::text::{inside_quotes, quote, write_compact};
use jsonmill_sdk::batch::{Array, Batch, Builder, Raw, Schema};
use jsonmill_sdk::driver::{failure, with_scanner};
use jsonmill_sdk::{Settings, Type, Value};

use crate::id::{InputId, NodeId};
use crate::input::{Refusal, SHOWN_BYTES, show_bytes};
use crate::plan::{Node, Plan};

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
        let is_kept = plan.rejects.as_ref().is_some_and(|rejects| rejects.path.is_some());
        let shown = if is_kept { show_row(schema, batch, row, &plan.settings) } else { String::new() };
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

fn head(document: &DocumentRef) -> Vec<u8> {
    let mut bytes = vec![0; document.extent().bytes.min(SHOWN_BYTES as u64 + 4) as usize];
    document
        .read_at(0, bytes.as_mut_slice().into())
        .into_result()
        .map_or_else(|problem| problem.into_bytes().into(), |()| bytes)
}

/// Valid JSON compact, and any other text as a string.
fn write_text(out: &mut String, text: &str, settings: &Settings) {
    let is_valid = with_scanner(settings.depth, |scanner| scanner.validate(text).is_ok());
    if is_valid { write_compact(out, text) } else { out.push_str(&quote(text)) }
}

fn show_value(column: &Array, row: usize, settings: &Settings) -> String {
    let (mut json, bytes) = (String::new(), &mut Vec::new());
    let text = match column.raw(row) {
        Raw::Text(text) => text.as_bytes(),
        Raw::Document(document) => {
            *bytes = head(document);
            bytes
        }
        Raw::Null => &[],
    };
    match column.raw(row) {
        _ if text.len() > SHOWN_BYTES => json = quote(&show_bytes(text)),
        Raw::Document(document) if !document.failure().is_empty() => json = quote(&show_bytes(text)),
        Raw::Text(_) | Raw::Document(_) if column.column_type() == Type::Json => {
            write_text(&mut json, &show_bytes(text), settings)
        }
        _ => column.get(row).write_json(&mut json),
    }
    json
}

fn show_row(schema: &Schema, batch: &Batch, row: usize, settings: &Settings) -> String {
    let fixed = schema.fields.iter().zip(&batch.columns);
    let mut members: Vec<_> = fixed
        .map(|(field, column)| format!("{}:{}", quote(field.name()), show_value(column, row, settings)))
        .collect();
    match batch.columns.last().filter(|_| schema.open).map(|column| column.raw(row)) {
        Some(Raw::Text(object)) if object.len() <= SHOWN_BYTES => {
            members.extend(Some(inside_quotes(object).to_owned()).filter(|all| !all.is_empty()))
        }
        Some(Raw::Text(object)) => with_scanner(usize::MAX, |scanner| {
            members.extend(scanner.scan(object).into_iter().flat_map(|object| object.children()).map(
                |member| {
                    let value = if member.source().len() > SHOWN_BYTES {
                        quote(&show_bytes(member.source().as_bytes()))
                    } else {
                        member.source().to_owned()
                    };
                    format!("{}:{value}", quote(&member.name().unwrap_or_default()))
                },
            ));
        }),
        _ => {}
    }
    format!("{{{}}}", members.join(","))
}

/// The rows with their broken JSON as strings, so that whoever reads a `rejected` port can take them.
pub fn readable(batch: Batch, settings: &Settings) -> Batch {
    let mend = |column: Array| {
        if column.is_checked() {
            return column;
        }
        let (mut builder, mut json) = (Builder::new(Type::Json), String::new());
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
