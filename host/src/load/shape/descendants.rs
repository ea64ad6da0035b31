//! The tables of a data set that a load doesn't write: an array that today's data lacks, or one that another job fills.

use std::collections::BTreeSet;

use super::existing::ExistingTable;
use super::ownership;
use crate::Result;
use crate::job::load_options::IfExists;
use crate::load::database::TableSession;
use crate::load::family::{Family, UnwrittenTable};
use crate::load::ledger::Ledger;
use crate::load::target::Target;

pub fn settle_descendants(
    family: &mut Family,
    ledger: &mut Ledger,
    session: &mut TableSession,
) -> Result<()> {
    let target = family.root().target;
    if !session.is_same_name(&target.table, &target.data_set) {
        return Ok(());
    }
    match target.if_exists {
        IfExists::Replace => {
            if target.revision.is_some() {
                drop_old_children(family, ledger, session)?;
            }
            note_referrers(family, session)
        }
        IfExists::Merge => find_unwritten(family, ledger, session),
        IfExists::Append | IfExists::Truncate => Ok(()),
    }
}

/// Their rows would join the new parents.
fn drop_old_children(family: &mut Family, ledger: &mut Ledger, session: &mut TableSession) -> Result<()> {
    let target = family.root().target;
    let mut old = Vec::new();
    for table in ledger.members(&target.data_set) {
        if table.defined.is_some() {
            old.push(table.name);
        }
    }
    let listed_count = old.len();
    add_unlisted_children(&mut old, family, ledger, session)?;

    for (number, name) in old.iter().enumerate().rev() {
        if session.is_among(name, &target.siblings) {
            continue;
        }
        match ExistingTable::find(name, &[], ledger, session)? {
            // A person has dropped it, and may have given its name to another.
            None => {}
            Some(existing) if number < listed_count && existing.listed.is_none() => {}
            Some(existing) => {
                let losses = losses_of_child(existing, &old, target, session);
                let notes = &mut family.outcome().notes;
                notes.extend(ownership::allow_replacing(name, &losses, target)?);
                session.drop_table(name)?;
                notes.push(format!("dropped its old child table `{name}`, for which this data has no rows"));
            }
        }
        ledger.forget(session, name)?;
    }
    Ok(())
}

/// Adds the descendants that release 1.1 has made, each after its parent.
fn add_unlisted_children(
    old: &mut Vec<String>,
    family: &Family,
    ledger: &Ledger,
    session: &mut TableSession,
) -> Result<()> {
    let unlisted = family.tables.iter().filter(|table| table.was_unlisted);
    let mut parents = Vec::from_iter(unlisted.map(|table| table.target.table.clone()));
    while let Some(parent) = parents.pop() {
        for child in session.unlisted_children(&parent)? {
            if ledger.get(&child).is_none() && !old.contains(&child) {
                old.push(child.clone());
                parents.push(child);
            }
        }
    }
    Ok(())
}

/// What dropping it would lose beside its rows. `old` are the tables that go too.
fn losses_of_child(
    mut child: ExistingTable,
    old: &[String],
    target: &Target,
    session: &TableSession,
) -> Vec<String> {
    if child.listed.is_none() {
        // Its definition has shown it to be ours, foreign key and all.
        child.facts.referred.clear();
    }
    let columns = Vec::from_iter(child.stored.all_names.iter().map(String::as_str));
    let mut losses = ownership::losses(&child, &columns, &child.facts.key, target, session);
    for referrer in &child.facts.referrers {
        if !session.is_among(referrer, old) && !session.is_among(referrer, &target.siblings) {
            losses.push(format!("the rows that `{referrer}` refers to"));
        }
    }
    losses
}

fn note_referrers(family: &mut Family, session: &mut TableSession) -> Result<()> {
    for table in &mut family.tables {
        for referrer in &table.facts.referrers {
            if !session.is_among(referrer, &table.target.siblings) && session.has_table(referrer)? {
                let note = format!("the table `{referrer}` refers to it, and keeps its old rows");
                table.outcome.notes.push(note);
            }
        }
    }
    Ok(())
}

fn find_unwritten(family: &mut Family, ledger: &Ledger, session: &mut TableSession) -> Result<()> {
    let target = family.root().target;
    for listed in ledger.members(&target.data_set) {
        let Some(link) = listed.link else { continue };
        if link.own.is_empty() || session.is_among(&listed.name, &target.siblings) {
            continue;
        }
        if let Some(stored) = session.columns(&listed.name, &[])?
            && ledger.confirmed(&listed.name, &stored).is_some()
        {
            family.unwritten.push(UnwrittenTable { name: listed.name, link });
        }
    }
    if family.root().is_newly_defined && !target.retypes() {
        warn_of_unknown_fields(family, session)?;
    }
    Ok(())
}

/// A table had no stored definitions, so nothing says which fields its other columns and children come from, and they
/// can't be brought up to date.
fn warn_of_unknown_fields(family: &mut Family, session: &mut TableSession) -> Result<()> {
    let target = family.root().target;
    let mut unknown = family.root().other_columns.clone();
    let mut children = BTreeSet::from_iter(session.unlisted_children(&target.table)?);
    children.extend(family.unwritten.iter().map(|table| table.name.clone()));
    unknown.extend(children.into_iter().filter(|child| !target.siblings.contains(child)));
    if !unknown.is_empty() {
        family.outcome().warnings.push(format!(
            "today's records have no values for `{}`, and the table has no stored definitions, so what these hold stays",
            unknown.join("`, `")
        ));
    }
    Ok(())
}
