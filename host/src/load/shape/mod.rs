//! Gets each table into the shape that its rows need, and keeps the ledger in step.
//!
//! `ownership` says whether a table that exists may be changed. One that is missing or replaced goes to `making`, and
//! one that stays to `keeping`, whose columns then follow the rows by `growth` and `retyping`.

mod columns;
mod correction;
mod descendants;
mod existing;
mod growth;
mod keeping;
mod making;
mod ownership;
mod retyping;

pub use descendants::settle_descendants;
use existing::ExistingTable;

use super::database::TableSession;
use super::ledger::Ledger;
use super::merge::own_column_count;
use super::prepared::PreparedTable;
use crate::job::load_options::IfExists;
use crate::output::Writing;
use crate::{Error, Result};

/// `earlier` has the tables of its family that are ready, its parent among them.
pub fn prepare(
    table: &mut PreparedTable,
    earlier: &[PreparedTable],
    ledger: &mut Ledger,
    session: &mut TableSession,
    writing: &Writing,
) -> Result<()> {
    type_links_as_parent(table, earlier);
    check_width(table, session)?;
    correction::rename(table, ledger, session)?;

    let existing = ExistingTable::find(&table.target.table, &table.rows.names(), ledger, session)?;
    table.outcome.changes.table_added = existing.is_none();
    if let Some(existing) = &existing {
        table.was_unlisted = existing.listed.is_none();
        let note = ownership::check(table, existing, session)?;
        table.outcome.notes.extend(note);
    }
    let listed = match existing {
        Some(existing) if table.target.if_exists != IfExists::Replace => {
            keeping::keep(table, existing, session, writing)?
        }
        existing => making::make_anew(table, existing, ledger, session)?,
    };
    ledger.put(listed);
    Ok(())
}

/// The type of an untyped column goes by its values. A child may have none today, and must still join its parent.
fn type_links_as_parent(table: &mut PreparedTable, earlier: &[PreparedTable]) {
    let Some(link) = &table.target.link else { return };
    let Some(parent) = earlier.iter().find(|other| other.target.table == link.parent) else { return };
    let own_places = table.rows.places_of(&link.own);
    for (own, above) in own_places.into_iter().zip(parent.rows.places_of(&link.parents)) {
        if table.columns()[own].is_untyped() && parent.columns()[above].is_untyped() {
            table.rows.columns[own].storage = parent.columns()[above].storage;
            table.profiles[own] = parent.profiles[above];
        }
    }
}

/// A merge stages rows with some columns of its own. It must not work on the first day and fail on the second.
fn check_width(table: &PreparedTable, session: &TableSession) -> Result<()> {
    let Some(mut most) = session.abilities().most_columns else { return Ok(()) };
    let mut what = "a table";
    if table.target.if_exists == IfExists::Merge {
        most = most.saturating_sub(own_column_count(table.target));
        what = "a merge";
    }
    let count = table.columns().len();
    if count > most {
        return Err(Error::run(format!(
            "it has {count} columns, and {what} in this database takes at most {most}"
        )));
    }
    Ok(())
}
