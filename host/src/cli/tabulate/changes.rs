//! `--unwrap debezium --merge`: what the job needs so that it applies change events.
//!
//! `unwrap` marks each row with two members. The records' tables get them as fields for this run alone: the merge
//! reads them and then drops them, and the stored definitions never have them.

use jsonmill_rows::debezium::{DELETED, TABLE, UNAVAILABLE};
use jsonmill_sdk::Type;
use serde_json::Value as Json;

use crate::hen_file::{Definitions, field, paths_of, segments};
use crate::infer::key_members;

pub const MARKS: [&str; 2] = [DELETED, TABLE];

pub fn keep_unavailable_values(output: &mut Json) {
    // A connector may have been given another placeholder.
    if output["unchanged"].is_null() {
        output["unchanged"] = UNAVAILABLE.into();
    }
}

pub fn add_marks(definitions: &mut Definitions) {
    for table in definitions.tables.iter_mut().filter(|table| table.parent.is_none()) {
        // Inference's drivers, `$[*]` and `$[?..]`, match the row itself. A person's may lead into it.
        let is_below_row = segments(&table.driver).iter().any(|segment| segment.as_name().is_some());
        let row = if is_below_row { "$" } else { "@" };
        for (name, field_type) in [(DELETED, Type::Boolean), (TABLE, Type::String)] {
            if table.field(name).is_none() {
                table.fields.push(field(name, &format!("{row}.{name}"), field_type));
            }
        }
    }
}

/// Completes a job whose first step is `unwrap`, and whose tables have the marks.
pub fn apply_deletes(definitions: &Definitions, job: &mut Json) {
    if let Some(members) = members_of_keys(definitions) {
        job["step"][0]["key"] = members.into();
    }
    let output = &mut job["output"][0];
    output["delete_where"] = match output["delete_where"].as_str() {
        Some(own) => format!("{DELETED} or ({own})").into(),
        None => DELETED.into(),
    };
    if output["drop"].is_null() {
        output["drop"] = Json::Array(Vec::new());
    }
    if let Some(dropped) = output["drop"].as_array_mut() {
        dropped.extend(MARKS.map(Json::from));
    }
}

/// `None` unless each key is known to come straight from some members. A delete then keeps all its values.
fn members_of_keys(definitions: &Definitions) -> Option<Vec<String>> {
    let mut paths = Vec::new();
    for table in definitions.tables.iter().filter(|table| table.parent.is_none()) {
        if table.key.is_empty() || segments(&table.driver).iter().any(|segment| segment.as_name().is_some()) {
            return None;
        }
        for name in &table.key {
            let own = paths_of(table.field(name)?);
            // It is computed.
            if own.is_empty() {
                return None;
            }
            paths.extend(own);
        }
    }
    Some(key_members(paths))
}
