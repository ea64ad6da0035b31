//! An input record as a line of the replay file.

use jsonmill_abi::Origin;
use jsonmill_json::text::{quote, write_compact};
use jsonmill_runtime::batch::{Array, Batch, Raw};
use jsonmill_runtime::driver::with_scanner;
use jsonmill_sdk::Type;

use super::rejects::Reject;
use super::rejects_file::place_of;
use crate::id::InputId;
use crate::input::show_whole;
use crate::plan::Plan;
use crate::replay::Line;
use crate::{Error, Result};

fn new_line(input: InputId, origin: Origin, row: &str, plan: &Plan) -> Result<Line> {
    let input = &plan.inputs[input];
    let place = format!("{{{}}}", place_of(origin, plan));
    let mut line = Line::new(&input.name, &place, input.own_fields(), row)
        .map_err(|problem| cannot_keep(origin, problem, plan))?;
    if let Some(name) = &plan.state_name {
        line.set_state(name);
    }
    Ok(line)
}

fn cannot_keep(origin: Origin, problem: impl std::fmt::Display, plan: &Plan) -> Error {
    Error::run(format!(
        "can't keep the record at {} for a replay: {problem}",
        plan.place(origin).unwrap_or_default()
    ))
}

/// A record that its input has rejected. Its text has not been converted.
pub fn line_of_refusal(input: InputId, reject: &Reject, is_damaged: bool, plan: &Plan) -> Result<Line> {
    let mut line = new_line(input, reject.origin, &reject.row, plan)?;
    let mut unparsed = Vec::new();
    for (name, json) in line.row() {
        if json.starts_with('"') {
            unparsed.push(name);
        }
    }
    line.set_unparsed(&unparsed);
    if is_damaged {
        line.mark_as_damaged();
    }
    Ok(line)
}

/// A record that its input has made a row of.
pub fn line_of_row(input: InputId, rows: &Batch, row: usize, plan: &Plan) -> Result<Line> {
    let origin = rows.origins[row];
    let mut members = Vec::new();
    let mut unparsed = Vec::new();
    for (field, column) in plan.inputs[input].own_fields().iter().zip(&rows.columns) {
        let mut member = quote(field.name()) + ":";
        match json_text(column, row, plan).map_err(|problem| cannot_keep(origin, problem, plan))? {
            None => column.get(row).write_json(&mut member),
            Some(text) if with_scanner(plan.settings.depth, |scanner| scanner.validate(&text).is_ok()) => {
                write_compact(&mut member, &text);
            }
            // Broken JSON is kept as a string, so that the line stays valid and a person can mend it.
            Some(text) => {
                member += &quote(&text);
                unparsed.push(field.name().to_owned());
            }
        }
        members.push(member);
    }
    let mut line = new_line(input, origin, &format!("{{{}}}", members.join(",")), plan)?;
    line.set_unparsed(&unparsed);
    Ok(line)
}

/// What a JSON column has, which may not be valid.
fn json_text(column: &Array, row: usize, plan: &Plan) -> Result<Option<String>, String> {
    match column.raw(row) {
        Raw::Text(text) if column.column_type() == Type::Json => Ok(Some(text.to_owned())),
        Raw::Document(document) if document.extent().bytes > plan.settings.record_bytes as u64 => {
            Err(plan.settings.too_large().to_string())
        }
        Raw::Document(document) => {
            let mut bytes = vec![0; document.extent().bytes as usize];
            document.read_at(0, bytes.as_mut_slice().into()).into_result().map_err(String::from)?;
            Ok(Some(show_whole(&bytes)))
        }
        _ => Ok(None),
    }
}
