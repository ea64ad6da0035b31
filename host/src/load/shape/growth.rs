//! How the columns of a table that stays follow the rows that come: new ones, wider types, and those that vanish.

use std::collections::HashSet;

use jsonmill_sdk::{Digits, Type, TypeName, did_you_mean};

use super::columns::{find_columns, listed_column};
use super::retyping;
use crate::job::load_options::IfExists;
use crate::load::database::{LoadColumn, StoredTable, TableSession};
use crate::load::ledger::{ListedColumn, ListedTable};
use crate::load::prepared::PreparedTable;
use crate::output::Writing;
use crate::{Error, Result};

/// Adds the columns that the table lacks, and lists each that is written.
pub fn add_columns(
    table: &mut PreparedTable,
    stored: &StoredTable,
    listed: &mut ListedTable,
    session: &mut TableSession,
) -> Result<()> {
    for (column, found) in stored.found.iter().enumerate() {
        if found.is_none() {
            add_column(table, column, stored, session)?;
        }
    }
    match stored.found.iter().cloned().collect() {
        Some(all_found) => table.stored = all_found,
        None => find_columns(table, session)?,
    }

    for (at, column) in table.columns().iter().enumerate() {
        let own = match listed.column_mut(column.name(), session.naming()) {
            Some(own) => own,
            None => listed.columns.push_mut(ListedColumn::named(column.name())),
        };
        if stored.found[at].is_none() {
            *own = listed_column(table, at);
        } else if own.declared.as_ref().is_some_and(|declared| *declared != table.stored[at].declared) {
            // A person has given it another type, so it is theirs now.
            own.type_name = None;
            own.declared = None;
        }
    }
    Ok(())
}

fn add_column(
    table: &mut PreparedTable,
    column: usize,
    stored: &StoredTable,
    session: &mut TableSession,
) -> Result<()> {
    let name = table.columns()[column].name().to_owned();
    if table.target.if_exists == IfExists::Merge && table.is_key(column) {
        return Err(Error::run(format!(
            "the table has no column named `{name}`, so its rows can't be found by that key"
        )));
    }
    if !table.target.adds_columns {
        let near = did_you_mean(&name, &stored.all_names);
        return Err(Error::run(format!(
            "the table has no column named `{name}`{near}\n  to have it added, set `new_columns = \"add\"`"
        )));
    }
    session.add_column(&table.target.table, &table.columns()[column])?;
    table.outcome.changes.columns_added.push(name);
    Ok(())
}

pub fn grow_types(
    table: &mut PreparedTable,
    listed: &mut ListedTable,
    session: &mut TableSession,
    writing: &Writing,
) -> Result<()> {
    let is_made = listed.is_made;
    for at in 0..table.columns().len() {
        let column = table.columns()[at].clone();
        let Some(own) = listed.column_mut(column.name(), session.naming()) else { continue };
        // One without a type in the ledger is somebody else's.
        let Some(mut stored) = own.column_type() else { continue };

        if is_made && let Some(next) = next_type(table, at, stored, own.is_untyped, session)? {
            retyping::convert(table, at, stored, &next, session, writing)?;
            find_columns(table, session)?;
            stored = next.type_name();
            own.set_type(stored);
            own.is_untyped = next.is_untyped();
            own.declared = Some(table.stored[at].declared.clone());
            own.has_fixed_spelling = None;
        }
        // A column that has been widened still takes the narrower type.
        if column.field.declared_type() == Some(Type::Date) && stored.column_type == Type::Timestamp {
            table.rows.read_as_timestamps(at);
        }
    }
    Ok(())
}

/// What a column of our own must become, if it can't stay as it is stored.
fn next_type(
    table: &PreparedTable,
    at: usize,
    stored: TypeName,
    is_stored_untyped: bool,
    session: &mut TableSession,
) -> Result<Option<LoadColumn>> {
    let column = &table.columns()[at];
    if table.target.retypes() && !column.is_untyped() {
        return Ok(if column.type_name() == stored { None } else { Some(column.clone()) });
    }
    if !table.target.adds_columns {
        return Ok(None);
    }
    if let Some(declared) = column.field.declared_type() {
        let wider = wider_declared(stored, declared, column.field.digits());
        return Ok(wider.map(|to| LoadColumn::plain(column.name(), to)));
    }

    let profile = table.profiles[at];
    if profile.fits(stored.column_type) {
        return Ok(None);
    }
    if matches!(stored.column_type, Type::Integer | Type::Number) && profile.fits(Type::BigNumber) {
        return Ok(Some(LoadColumn::untyped(column.name(), Type::BigNumber)));
    }
    if !is_stored_untyped {
        return Ok(None);
    }
    if !session.has_values(&table.target.table, &table.stored[at].name)? {
        // Its type was a guess, made when it had only nulls.
        Ok(Some(column.clone()))
    } else if table.finds_rows(at) {
        // As JSON, `1` and `"1"` would become two keys.
        Ok(None)
    } else {
        Ok(Some(LoadColumn::untyped(column.name(), Type::Json)))
    }
}

/// An open port has a column only if some row of the run has it. What becomes of a stored value must not depend
/// on the other rows, so the columns that this job has written before are written too, as nulls.
pub fn add_vanished_columns(
    table: &mut PreparedTable,
    listed: &ListedTable,
    session: &mut TableSession,
) -> Result<()> {
    let Some(writer) = table.target.writer(&table.load.database.place()) else { return Ok(()) };
    let mut skipped = HashSet::new();
    skipped.extend(table.columns().iter().map(|column| session.folded(column.name())));
    skipped.extend(table.target.dropped_columns.iter().map(|name| session.folded(name)));
    let mut vanished = Vec::new();
    for column in &listed.columns {
        if column.writers.contains(&writer) && !skipped.contains(&session.folded(&column.name)) {
            vanished.push(column.name.as_str());
        }
    }
    if vanished.is_empty() {
        return Ok(());
    }
    let Some(stored) = session.columns(&table.target.table, &vanished)? else { return Ok(()) };
    for (name, found) in vanished.into_iter().zip(stored.found) {
        // A person may have dropped it.
        let Some(found) = found else { continue };
        table.rows.add_null_column(name);
        table.stored.push(found);
    }
    Ok(())
}

/// The type that a column needs for values of a declared type, if that is wider than the one that it has.
fn wider_declared(stored: TypeName, declared: Type, digits: Option<Digits>) -> Option<Type> {
    let is_wider = match stored.column_type {
        Type::Date if declared == Type::Timestamp => return Some(Type::Timestamp),
        Type::Integer => matches!(declared, Type::Number | Type::BigNumber),
        Type::Number => declared == Type::BigNumber,
        Type::BigNumber if let Some(own) = stored.digits => {
            declared == Type::BigNumber && !digits.is_some_and(|given| holds(own, given))
        }
        _ => false,
    };
    // Only this holds every integer and every float.
    if is_wider { Some(Type::BigNumber) } else { None }
}

/// Whether one `decimal(p,s)` has room for another, both before and after the point.
fn holds(stored: Digits, given: Digits) -> bool {
    stored.scale >= given.scale && stored.precision - stored.scale >= given.precision - given.scale
}
