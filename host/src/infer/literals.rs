//! Finds the columns of a CSV file that hold numbers or booleans.
//!
//! Dates and timestamps are strings in JSON too, so the inference of tables finds those by its own rule.

use jsonmill_runtime::batch::same_name;
use jsonmill_sdk::{Type, Value};

use crate::hen_file::{Definitions, paths_of, segments, type_of};
use crate::input::{Claim, Decoded, Literal, Reading, Taker};
use crate::{Plan, Result, RunOptions};

/// What the cells of one column have been so far, nulls aside.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CellsSeen {
    None,
    Only(Literal),
    Text,
}

impl CellsSeen {
    fn merge(&mut self, later: CellsSeen) {
        if *self == CellsSeen::None {
            *self = later;
        } else if later != CellsSeen::None && later != *self {
            *self = CellsSeen::Text;
        }
    }
}

/// By column.
struct CellSurvey(Vec<CellsSeen>);

impl Taker for CellSurvey {
    /// Refused records are left to the pass that follows, which tells of them.
    fn take(&mut self, decoded: Decoded, _is_last: bool) -> Result<()> {
        let Some(batch) = decoded.batch else { return Ok(()) };
        for (seen, column) in self.0.iter_mut().zip(&batch.columns) {
            for row in 0..batch.rows() {
                if *seen == CellsSeen::Text {
                    break;
                }
                if let Value::String(text) = column.get(row) {
                    seen.merge(Literal::of(text).map_or(CellsSeen::Text, CellsSeen::Only));
                }
            }
        }
        Ok(())
    }
}

/// Reads the plan's one input, and gives the columns for its key `unquoted`.
///
/// A column is among them if every cell is a number, or every cell a boolean. But one that `defined` has a type for
/// goes by that, whatever today's cells are: postcodes stay text on a day without a leading zero, and one `n/a` among
/// numbers rejects its own record and not all of them. The columns in `typed` have their type from the user.
pub fn unquoted_columns(
    plan: &Plan,
    options: &RunOptions,
    typed: &[String],
    defined: Option<&Definitions>,
) -> Result<Vec<String>> {
    let input = plan.first_input();
    let fields = input.own_fields();
    let context = options.context(plan);
    let reading = Reading::new(input, &context);
    let mut all = vec![CellsSeen::None; fields.len()];
    let survey = |claim: Claim| {
        let mut survey = CellSurvey(vec![CellsSeen::None; fields.len()]);
        claim.read(&mut survey)?;
        Ok(survey)
    };
    let merge = |CellSurvey(later)| {
        for (seen, later) in all.iter_mut().zip(later) {
            seen.merge(later);
        }
        Ok(())
    };
    context.pool.map_in_order(usize::MAX, || Ok(reading.claim()), survey, merge)?;

    let defined_types = defined.map(member_types).unwrap_or_default();
    let mut unquoted = Vec::new();
    for (field, seen) in fields.iter().zip(all) {
        let name = field.name();
        let is_unquoted = match defined_types.get(name) {
            Some(Type::Integer | Type::Number | Type::BigNumber | Type::Boolean) => true,
            Some(Type::String | Type::Date | Type::Timestamp) => false,
            _ => matches!(seen, CellsSeen::Only(_)),
        };
        if is_unquoted && !typed.iter().any(|typed| same_name(typed, name)) {
            unquoted.push(name.to_owned());
        }
    }
    Ok(unquoted)
}

/// The types that the definitions give to a record's own members.
fn member_types(defined: &Definitions) -> std::collections::HashMap<String, Type> {
    let mut types = std::collections::HashMap::new();
    for field in defined.tables.iter().filter(|table| table.parent.is_none()).flat_map(|table| &table.fields)
    {
        let Some(type_name) = type_of(field) else { continue };
        for path in paths_of(field) {
            if let [only] = &segments(path)[..]
                && let Some(member) = only.as_name()
            {
                types.insert(member.to_owned(), type_name.column_type);
            }
        }
    }
    types
}
