//! What making a table and keeping one both need: its columns in the database and in the ledger, and the index of its link.

use crate::load::database::TableSession;
use crate::load::ledger::{ListedColumn, ListedTable};
use crate::load::prepared::PreparedTable;
use crate::{Error, Result};

/// Reads where the columns go, after the table has changed.
pub fn find_columns(table: &mut PreparedTable, session: &mut TableSession) -> Result<()> {
    let stored = session.columns(&table.target.table, &table.rows.names())?;
    let found = stored.and_then(|stored| stored.found.into_iter().collect());
    table.stored = found.ok_or_else(|| Error::run("the table lacks a column that was just made"))?;
    Ok(())
}

/// The ledger's entry for a column that this load has made.
pub fn listed_column(table: &PreparedTable, at: usize) -> ListedColumn {
    let column = &table.columns()[at];
    let mut listed = ListedColumn::named(column.name());
    listed.is_untyped = column.is_untyped();
    listed.declared = Some(table.stored[at].declared.clone());
    listed.set_type(column.type_name());
    listed
}

/// Notes which of the columns this job's data has decided.
pub fn list_writer(table: &PreparedTable, listed: &mut ListedTable, session: &TableSession) {
    let Some(writer) = table.target.writer(&table.load.database.place()) else { return };
    let first_open = table.columns().len() - table.load.spooled.open_columns();
    for column in &table.columns()[first_open..] {
        if let Some(listed) = listed.column_mut(column.name(), session.naming())
            && !listed.writers.contains(&writer)
        {
            listed.writers.push(writer.clone());
        }
    }
}

/// Has a parent's rows be found without a look at all the others.
pub fn index_link(table: &PreparedTable, session: &mut TableSession) -> Result<()> {
    let Some(link) = &table.target.link else { return Ok(()) };
    // The index of the primary key does that already.
    if table.target.key.starts_with(&link.own) {
        return Ok(());
    }
    session.index_link(&table.target.table, &link.own)
}
