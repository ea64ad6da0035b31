//! Makes a table ready that stays, with or without its rows.

use std::collections::HashSet;

use jsonmill_sdk::Type;

use super::columns::{index_link, list_writer};
use super::existing::ExistingTable;
use super::{growth, retyping};
use crate::job::load_options::IfExists;
use crate::load::database::{LoadColumn, StoredTable, TableSession};
use crate::load::deleted::forget_deletions;
use crate::load::ledger::{Filling, ListedColumn, ListedTable};
use crate::load::prepared::PreparedTable;
use crate::load::target::Target;
use crate::output::Writing;
use crate::{Error, Result};

/// Gives its entry in the ledger.
pub fn keep(
    table: &mut PreparedTable,
    existing: ExistingTable,
    session: &mut TableSession,
    writing: &Writing,
) -> Result<ListedTable> {
    let target = table.target;
    let ExistingTable { stored, facts, listed, .. } = existing;
    table.facts = facts;
    check_partitions(target, session)?;
    let mut listed = listed.unwrap_or_else(|| list_for_first_time(table, &stored, session));
    table.is_made = listed.is_made;
    if listed.is_made && listed.filling == Filling::Replaced && target.if_exists == IfExists::Merge {
        index_link(table, session)?;
    }
    table.is_newly_defined = target.revision.is_some() && listed.defined.is_none();
    take_over(target, &mut listed, session);

    if target.if_exists == IfExists::Truncate {
        table.outcome.changes.deleted = session.empty_table(&target.table)?;
        forget_deletions(session, &target.table)?;
    }
    growth::add_columns(table, &stored, &mut listed, session)?;
    growth::grow_types(table, &mut listed, session, writing)?;
    retyping::unify_spelling(table, &mut listed, session, writing)?;
    list_writer(table, &mut listed, session);
    growth::add_vanished_columns(table, &listed, session)?;

    let written: HashSet<&String> = table.stored.iter().map(|column| &column.name).collect();
    table.other_columns = stored.all_names.iter().filter(|name| !written.contains(name)).cloned().collect();
    if table.is_newly_defined {
        listed.unclaimed.clone_from(&table.other_columns);
    }
    Ok(listed)
}

/// A job that names no partitions takes the table as it is.
fn check_partitions(target: &Target, session: &mut TableSession) -> Result<()> {
    let naming = session.naming();
    let TableSession::Lake(lake) = session else { return Ok(()) };
    let stored = lake.partition_by(&target.table)?;
    let folded = |names: &[String]| Vec::from_iter(names.iter().map(|name| naming.folded(name)));
    if target.partition_by.is_empty() || folded(&stored) == folded(&target.partition_by) {
        return Ok(());
    }
    let found = if stored.is_empty() { "nothing".to_owned() } else { format!("`{}`", stored.join("`, `")) };
    Err(Error::run(format!(
        "the table is partitioned by {found}, and only replacing it can change that\n  \
         to keep it, leave out `partition_by`"
    )))
}

/// The entry of a table that a person or release 1.1 has made.
fn list_for_first_time(table: &PreparedTable, stored: &StoredTable, session: &TableSession) -> ListedTable {
    let target = table.target;
    let mut listed = ListedTable {
        name: target.table.clone(),
        data_set: target.data_set.clone(),
        is_made: target.is_adopted(),
        key: table.facts.key.clone(),
        ..ListedTable::default()
    };
    if !listed.is_made {
        return listed;
    }
    for (at, found) in stored.found.iter().enumerate() {
        let Some(found) = found else { continue };
        let column = &table.columns()[at];
        let is_declared = |&column_type: &Type| {
            let declared = session.declared(&LoadColumn::plain("", column_type), table.is_key(at));
            declared.eq_ignore_ascii_case(&found.declared)
        };
        // Today's type, or one that grows into it. SQLite's TEXT tells neither, so today's comes first.
        let candidates = [column.stored_type(), Type::Integer, Type::String, Type::Date];
        let mut own = ListedColumn::named(column.name());
        if let Some(column_type) = candidates.into_iter().find(is_declared) {
            own.set_type(column_type.into());
            own.declared = Some(found.declared.clone());
        }
        listed.columns.push(own);
    }
    listed
}

/// Says in the table's entry that this load fills it.
fn take_over(target: &Target, listed: &mut ListedTable, session: &TableSession) {
    // A job may write a child table by itself, which leaves it the child that it is.
    if target.link.is_some() || (listed.link.is_none() && target.revision.is_some()) {
        if !session.is_same_name(&listed.data_set, &target.data_set) {
            listed.defined = None;
        }
        listed.data_set.clone_from(&target.data_set);
        listed.link.clone_from(&target.link);
    }
    if target.revision.is_some() {
        listed.defined = target.defined();
    }
    // An append leaves the merged rows, which no run could rebuild.
    if listed.filling != Filling::Merged || target.if_exists == IfExists::Truncate {
        listed.filling = target.filling();
    }
}
