//! The tables of a data set that a load doesn't write: an array that today's data lacks, or one that another job fills.

use std::collections::BTreeSet;

use super::super::site::Family;
use super::{Existing, ownership};
use crate::Result;
use crate::load::IfExists;
use crate::load::database::SqlSession;
use crate::load::ledger::Ledger;

pub fn settle_descendants(family: &mut Family, ledger: &mut Ledger, session: &mut SqlSession) -> Result<()> {
    let target = family.tables[0].target;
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
fn drop_old_children(family: &mut Family, ledger: &mut Ledger, session: &mut SqlSession) -> Result<()> {
    let target = family.tables[0].target;
    let members = ledger.members(session, &target.data_set);
    let mut old =
        Vec::from_iter(members.into_iter().filter(|table| table.defined.is_some()).map(|table| table.name));
    let listed_count = old.len();
    let mut unlisted_parents = Vec::new();
    for table in family.tables.iter().filter(|table| table.was_unlisted) {
        unlisted_parents.push(table.target.table.clone());
    }
    while let Some(parent) = unlisted_parents.pop() {
        for child in session.unlisted_children(&parent)? {
            if ledger.get(session, &child).is_none() && !old.contains(&child) {
                old.push(child.clone());
                unlisted_parents.push(child);
            }
        }
    }

    for (number, name) in old.iter().enumerate().rev() {
        if target.siblings.iter().any(|sibling| session.is_same_name(sibling, name)) {
            continue;
        }
        let notes = &mut family.tables[0].outcome.notes;
        match Existing::find(name, &[], ledger, session)? {
            // A person has dropped it, and may have given its name to another.
            None => {}
            Some(existing) if number < listed_count && existing.listed.is_none() => {}
            Some(mut existing) => {
                if existing.listed.is_none() {
                    // Its definition has shown it to be ours, foreign key and all.
                    existing.facts.referred.clear();
                }
                let columns = Vec::from_iter(existing.stored.all_names.iter().map(String::as_str));
                let mut losses = ownership::losses(&existing, &columns, &existing.facts.key, target, session);
                let is_foreign = |other: &&String| {
                    !old.iter().chain(&target.siblings).any(|own| session.is_same_name(own, other))
                };
                for referrer in existing.facts.referrers.iter().filter(is_foreign) {
                    losses.push(format!("the rows that `{referrer}` refers to"));
                }
                notes.extend(ownership::allow_replacing(name, losses, target)?);
                session.execute(&format!("DROP TABLE {}", session.table(name)), &[])?;
                notes.push(format!("dropped its old child table `{name}`, for which this data has no rows"));
            }
        }
        ledger.remove(session, name)?;
    }
    Ok(())
}

fn note_referrers(family: &mut Family, session: &mut SqlSession) -> Result<()> {
    for table in &mut family.tables {
        for referrer in &table.facts.referrers {
            let is_written =
                table.target.siblings.iter().any(|sibling| session.is_same_name(sibling, referrer));
            if !is_written && session.has_table(referrer)? {
                table
                    .outcome
                    .notes
                    .push(format!("the table `{referrer}` refers to it, and keeps its old rows"));
            }
        }
    }
    Ok(())
}

fn find_unwritten(family: &mut Family, ledger: &Ledger, session: &mut SqlSession) -> Result<()> {
    let root = &mut family.tables[0];
    let target = root.target;
    for listed in ledger.members(session, &target.data_set) {
        let Some(link) = listed.link else { continue };
        if link.own.is_empty()
            || target.siblings.iter().any(|sibling| session.is_same_name(sibling, &listed.name))
        {
            continue;
        }
        if let Some(stored) = session.columns(&listed.name, &[])?
            && ledger.confirmed(session, &listed.name, &stored).is_some()
        {
            family.unwritten.push((listed.name, link));
        }
    }

    // Nothing says which fields the other columns of such a table come from, so they can't be brought up to date.
    if root.is_newly_defined && target.revision.as_ref().is_some_and(|revision| !revision.retypes) {
        let mut unknown = root.other_columns.clone();
        let mut children = BTreeSet::from_iter(session.unlisted_children(&target.table)?);
        children.extend(family.unwritten.iter().map(|(name, _)| name.clone()));
        unknown.extend(children.into_iter().filter(|child| !target.siblings.contains(child)));
        if !unknown.is_empty() {
            root.outcome.warnings.push(format!(
                "today's records have no values for `{}`, and the table has no stored definitions, so what these hold stays",
                unknown.join("`, `")
            ));
        }
    }
    Ok(())
}
