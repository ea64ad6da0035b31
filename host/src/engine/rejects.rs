//! Rejected rows: how they are shown, and the file that keeps them.

use std::io::Write;
use std::path::PathBuf;

use jsonmill_abi::{DocumentRef, Origin};
use jsonmill_json::text::{inside_quotes, quote, write_compact};
use jsonmill_sdk::host::{Array, Batch, Builder, Raw, Schema, failure, with_scanner};
use jsonmill_sdk::{Settings, Type, Value};

use crate::input::{Refusal, SHOWN_BYTES, show_bytes};
use crate::output::Sink;
use crate::plan::{Node, Plan};
use crate::spool::Spool;
use crate::{Error, Result};

/// Who rejected a row. They order as they stand in the job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rejecter {
    Input(usize),
    Node(usize),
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

    pub fn of_input(input: usize, refusal: Refusal) -> Reject {
        Reject::new(refusal.origin, Rejecter::Input(input), refusal.error, refusal.row)
    }

    pub fn of_row(
        plan: &Plan,
        node: usize,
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
    /// Its name in the rejects file, and in messages.
    pub fn names(self, plan: &Plan) -> (&str, String) {
        match self {
            Rejecter::Input(number) => {
                (&plan.inputs[number].0.name, format!("input `{}`", plan.inputs[number].0.name))
            }
            Rejecter::Node(index) => match &plan.nodes[index] {
                Node::Step(step) => (&step.name, step.label.to_string()),
                Node::Output(output) => ("output", format!("output {}", output.label)),
                Node::Merge(merge) => ("merge", format!("the merge of {}", plan.ports[merge.port].label)),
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

/// Written as the job runs. Rows that a step held back come late, so it may need sorting at the end.
pub struct RejectsFile {
    pub name: String,
    pub rows: u64,
    path: Option<PathBuf>,
    sink: Sink,
    /// For each line: its input, its record, its rejecter and its length.
    index: Spool,
    blocks: Vec<(u64, usize)>,
    last: Option<(Origin, Rejecter)>,
    is_sorted: bool,
}

impl RejectsFile {
    pub fn create(name: &str, plan: &Plan) -> Result<RejectsFile> {
        let path = (name != "-").then(|| plan.settings.job_folder().join(name));
        let (sink, (index, blocks)) = (Sink::live(name, path.as_deref())?, Default::default());
        Ok(RejectsFile {
            name: name.to_owned(),
            rows: 0,
            path,
            sink,
            index,
            blocks,
            last: None,
            is_sorted: true,
        })
    }

    pub fn write(&mut self, rejects: &[Reject], plan: &Plan) -> Result<()> {
        let (mut text, mut index) = (String::new(), Vec::new());
        for reject @ Reject { origin, by, code, message, row, .. } in rejects {
            let file = plan
                .inputs
                .get(origin.input as usize)
                .and_then(|(input, _)| input.files.get(origin.file as usize));
            let file = file.filter(|_| origin.record > 0).map_or("null".to_owned(), |file| quote(&file.name));
            let line = if origin.line > 0 { origin.line.to_string() } else { "null".to_owned() };
            let value_line =
                reject.value_line().map(|line| format!(r#","value_line":{line}"#)).unwrap_or_default();
            let (step, code, message, start) =
                (quote(by.names(plan).0), quote(code), quote(message), text.len());
            text += &format!(
                r#"{{"step":{step},"file":{file},"line":{line}{value_line},"error_code":{code},"error_message":{message},"row":{row}}}"#
            );
            text.push('\n');
            let rank = if let Rejecter::Node(node) = by { *node as u64 + 1 } else { 0 };
            index.extend(
                [origin.input.into(), origin.record, rank, (text.len() - start) as u64]
                    .map(u64::to_le_bytes)
                    .concat(),
            );
            self.is_sorted &= self.last.replace((*origin, *by)) <= Some((*origin, *by));
        }
        self.rows += rejects.len() as u64;
        let offset = self.index.append(&[&index])?;
        self.blocks.push((offset, index.len()));
        self.sink
            .write_all(text.as_bytes())
            .and_then(|()| self.sink.flush())
            .map_err(|error| Error::writing(&self.name, error))
    }

    pub fn close(self) -> Result<()> {
        let Some(path) = self
            .path
            .filter(|path| !self.is_sorted && path.is_file() && crate::store::descriptor(path).is_none())
        else {
            return Ok(());
        };
        let (mut lines, mut start) = (Vec::new(), 0);
        for (offset, length) in self.blocks {
            for entry in self.index.read(offset, length)?.as_chunks::<32>().0 {
                let [input, record, rank, length] =
                    std::array::from_fn(|at| u64::from_le_bytes(entry.as_chunks().0[at]));
                lines.push((input, record, rank, start, length));
                start += length;
            }
        }
        lines.sort_unstable();
        let (mut sorted, failed) =
            (Sink::staged(&self.name, Some(&path), None)?, |error| Error::writing(&self.name, error));
        let (unsorted, mut line) = (std::fs::File::open(&path).map_err(failed)?, Vec::new());
        for (.., start, length) in lines {
            line.resize(length as usize, 0);
            crate::spool::read_at(&unsorted, start, &mut line)
                .and_then(|()| sorted.write_all(&line))
                .map_err(failed)?;
        }
        sorted.finish().map_err(failed)?.map_or(Ok(()), |staged| staged.publish())
    }
}
