//! Makes a table that is missing, or in place of the one that is there.

use super::columns::{find_columns, index_link, list_writer, listed_column};
use super::existing::ExistingTable;
use super::retyping::spelled_keys;
use crate::Result;
use crate::job::load_options::IfExists;
use crate::load::database::{ForeignKey, NewTable, TableSession};
use crate::load::ledger::{Defined, Ledger, ListedTable};
use crate::load::prepared::PreparedTable;

/// Gives its entry in the ledger.
pub fn make_anew(
    table: &mut PreparedTable,
    existing: Option<ExistingTable>,
    ledger: &mut Ledger,
    session: &mut TableSession,
) -> Result<ListedTable> {
    let target = table.target;
    if existing.is_some() {
        session.drop_table(&target.table)?;
    }
    let defined = settle_definition(table, existing.as_ref(), ledger)?;
    ledger.forget(session, &target.table)?;

    create(table, session)?;
    find_columns(table, session)?;
    table.facts = session.inspect(&target.table)?;
    table.is_new = true;
    table.outcome.changes.is_replaced = target.if_exists == IfExists::Replace;
    let mut listed = ListedTable {
        name: target.table.clone(),
        data_set: target.data_set.clone(),
        filling: target.filling(),
        is_made: true,
        key: target.key.clone(),
        link: target.link.clone(),
        columns: (0..table.columns().len()).map(|column| listed_column(table, column)).collect(),
        defined,
        born_with: table.facts.additions.clone(),
        unclaimed: Vec::new(),
    };
    list_writer(table, &mut listed, session);
    for column in spelled_keys(table, session) {
        listed.columns[column].has_fixed_spelling = Some(target.fixes_timestamps);
    }
    Ok(listed)
}

/// Where the new table is defined. A job that replaces a table of `tabulate` with another takes it out of the
/// stored definitions.
fn settle_definition(
    table: &PreparedTable,
    existing: Option<&ExistingTable>,
    ledger: &mut Ledger,
) -> Result<Option<Defined>> {
    let target = table.target;
    if target.revision.is_some() || target.if_exists != IfExists::Replace {
        return Ok(target.defined());
    }
    let Some(old) = ledger.get(&target.table).and_then(|old| old.defined.clone()) else { return Ok(None) };
    // A job that `tabulate` has printed makes the same table, which stays that command's to replace.
    if existing.is_some_and(|existing| existing.stored.all_names == table.rows.names()) {
        return Ok(Some(old));
    }
    ledger.undefine(&old)?;
    Ok(None)
}

fn create(table: &PreparedTable, session: &mut TableSession) -> Result<()> {
    let target = table.target;
    let mut foreign_key = None;
    if let Some(link) = &target.link
        && target.links_to_key
    {
        foreign_key = Some(ForeignKey { own: &link.own, parent: &link.parent, parents: &link.parents });
    }
    session.create_table(&NewTable {
        name: &target.table,
        columns: table.columns(),
        key: &target.key,
        foreign_key,
        partition_by: &target.partition_by,
    })?;
    // No load looks for rows in a table that each run replaces.
    if target.if_exists == IfExists::Replace { Ok(()) } else { index_link(table, session) }
}
