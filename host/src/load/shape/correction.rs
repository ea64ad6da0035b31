//! Renames tables and columns as a person's definitions ask. `growth` changes their types.

use super::existing::ExistingTable;
use crate::load::database::{Renamings, TableSession};
use crate::load::ledger::Ledger;
use crate::load::prepared::PreparedTable;
use crate::{Error, Result};

pub fn rename(table: &mut PreparedTable, ledger: &mut Ledger, session: &mut TableSession) -> Result<()> {
    let target = table.target;
    let Some(revision) = &target.revision else { return Ok(()) };
    let Some(correction) = target.correction() else { return Ok(()) };
    let old_name = match &correction.old_name {
        Some(port) => target.table_of(port),
        None => target.table.clone(),
    };
    let old_columns = Vec::from_iter(correction.renamed.iter().map(|(old, _)| old.as_str()));
    let Some(existing) = ExistingTable::find(&old_name, &old_columns, ledger, session)? else {
        return Ok(());
    };
    let Some(mut listed) = existing.listed else { return Ok(()) };
    // It has become another's table since these definitions were stored.
    if listed.defined.as_ref().is_none_or(|defined| defined.under != revision.name) {
        return Ok(());
    }

    if old_name != target.table {
        if session.has_table(&target.table)? {
            return Err(Error::run(format!("`{old_name}` can't get this name, which another table has")));
        }
        session.rename_table(&old_name, &target.table)?;
        ledger.forget(session, &old_name)?;
        listed.name.clone_from(&target.table);
        table.outcome.notes.push(format!("the table `{old_name}` now has this name"));
    }
    let mut renamings = Vec::new();
    for (names, found) in correction.renamed.iter().zip(&existing.stored.found) {
        if found.is_some() {
            renamings.push(names);
        }
    }
    session.rename_columns(&target.table, &renamings)?;
    table
        .outcome
        .changes
        .columns_renamed
        .extend(renamings.iter().map(|(old, new)| format!("{old} to {new}")));

    rename_in(listed.columns.iter_mut().map(|column| &mut column.name), &renamings);
    rename_in(&mut listed.key, &renamings);
    if let Some(link) = &mut listed.link {
        rename_in(&mut link.own, &renamings);
    }
    for mut child in ledger.members(&listed.data_set) {
        if let Some(link) = &mut child.link
            && link.parent == old_name
        {
            link.parent.clone_from(&target.table);
            rename_in(&mut link.parents, &renamings);
            ledger.put(child);
        }
    }
    ledger.put(listed);
    Ok(())
}

fn rename_in<'n>(names: impl IntoIterator<Item = &'n mut String>, renamings: Renamings) {
    for name in names {
        if let Some((_, new)) = renamings.iter().find(|(old, _)| old == name) {
            name.clone_from(new);
        }
    }
}
